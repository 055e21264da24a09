//! `weft check`.

use super::io::{note, say};
use crate::LoadOptions;
use crate::check::{self, Outcome, Variant};
use crate::engine::load::choose_gpu;
use crate::error::{Result, ensure};
use clap::Args;

#[derive(Args)]
pub struct Check {
    /// Instead of the kernels, compare these models' logits, also after their state is saved and loaded
    #[arg(value_name = "MODEL", conflicts_with_all = ["support", "only"])]
    models: Vec<String>,
    /// Print the op table as CSV
    #[arg(long)]
    support: bool,
    /// Run only the cases whose op or name contains this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
}

impl Check {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        if !self.models.is_empty() {
            return super::check_models::run(&self.models, &options).await;
        }
        let cases = check::matching(&self.only)?;
        let gpu = choose_gpu(&options).await?;
        let device = gpu.as_ref().map_or("CPU".into(), |gpu| gpu.name());
        note(format_args!("checking {} cases on {device}", cases.len()));
        self.row("op", "case", Variant::ALL.map(|variant| variant.name().into()).into())?;
        let mut failures = 0;
        for case in &cases {
            let outcomes = check::run(case, gpu.as_ref()).await?;
            self.row(case.op, &case.name, outcomes.iter().map(|outcome| self.cell(outcome)).collect())?;
            for (variant, outcome) in Variant::ALL.iter().zip(outcomes) {
                if let Outcome::Failed(cause) = outcome {
                    note(format_args!("  {} failed: {cause}", variant.name()));
                    failures += 1;
                }
            }
        }
        ensure!(failures == 0, Device, "{failures} checks failed on {device}");
        if self.support { Ok(()) } else { say!("all {} cases passed on {device}", cases.len()) }
    }

    fn cell(&self, outcome: &Outcome) -> String {
        match outcome {
            Outcome::Passed(_) if self.support => "pass".into(),
            Outcome::Passed(nmse) => format!("ok {nmse:.0e}"),
            Outcome::Failed(_) => "FAIL".into(),
            Outcome::Unavailable => "unavailable".into(),
        }
    }

    fn row(&self, op: &str, name: &str, cells: Vec<String>) -> Result<()> {
        if self.support {
            return say!("{op},{name},{}", cells.join(","));
        }
        say!("{op:12} {name:54} {}", cells.iter().map(|cell| format!("{cell:14}")).collect::<String>().trim_end())
    }
}
