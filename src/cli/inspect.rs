//! `weft inspect`.

use super::io::{mebibytes, say};
use crate::LoadOptions;
use crate::engine::load::memory::Memory;
use crate::engine::load::{self, Opened};
use crate::error::Result;
use crate::format::Container;
use crate::gpu::StepSize;
use crate::gpu::recipe::{PlanKey, Recipe};
use crate::graph::Output;
use crate::locate::locate;
use crate::text::ChatTemplate;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Args)]
pub struct Inspect {
    model: String,
    /// List the dispatches of a decoding step and of a prompt step
    #[arg(long)]
    plan: bool,
    /// Instead, write the WGSL of every kernel that those steps use into this folder; it needs no adapter
    #[arg(long, value_name = "DIR", conflicts_with = "plan")]
    shaders: Option<PathBuf>,
    /// The narrowest subgroup of the device that the shaders are for; 1 means none
    #[arg(long, value_name = "N", default_value = "32", requires = "shaders", value_parser = subgroup_width())]
    subgroup: u32,
}

fn subgroup_width() -> impl TypedValueParser<Value = u32> {
    PossibleValuesParser::new(["1", "4", "8", "16", "32", "64", "128"]).try_map(|width| width.parse::<u32>())
}

impl Inspect {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        if let Some(folder) = &self.shaders {
            let opened = locate(&self.model, &options)?.open(&options).await?;
            return super::shaders::write(&opened, &options, folder, self.subgroup);
        }
        let gpu = load::choose_gpu(&options).await?;
        // A model that does not run is described, and then not downloaded.
        let describe = |opened: &Opened| {
            describe_file(&opened.container)?;
            opened.check(&options).map_err(|cause| cause.about("it does not run here"))
        };
        let opened = locate(&self.model, &options)?.open_checked(&options, describe).await?;

        let memory = opened.memory(gpu.as_ref().map(|gpu| gpu.capabilities), &options);
        let memory @ Memory { layout, context, prompt_rows, activations } =
            &memory.map_err(|cause| cause.about("it does not run here"))?;
        say!("\nMemory for a context of {context} tokens")?;
        let slots = format!("{} state slots", layout.config.state_slots);
        let mut parts = vec![
            ("weights", layout.weight_bytes()),
            ("attention cache", layout.cache_bytes()),
            (&slots, layout.slot_bytes()),
            ("activations", *activations),
            ("total", memory.total()),
        ];
        parts.retain(|part| part.1 > 0);
        for (name, bytes) in parts {
            say!("  {name:16} {:>12}", mebibytes(bytes))?;
        }
        say!("\nRuns here: yes, on {}, if that much memory is free", gpu.map_or("the CPU".into(), |gpu| gpu.name()))?;
        describe_text(&opened)?;

        if self.plan {
            for (title, rows) in [("Decoding step", 1), ("Prompt step", *prompt_rows)] {
                // An encoder-decoder runs only its decoder for text, and the host draws its tokens.
                let output = layout.graph.decoder_start.map(|_| Output::Logits);
                let key = PlanKey { output, ..PlanKey::new(rows as usize, 1, output.is_none()) };
                list(title, &Recipe::new(layout, key, true), &StepSize::of_sequence(rows, *context))?;
            }
        }
        Ok(())
    }
}

fn describe_file(container: &Container) -> Result<()> {
    say!("Metadata")?;
    for (key, value) in &container.metadata.0 {
        say!("  {} = {value}", key.escape_debug())?;
    }
    let mut by_type = BTreeMap::new();
    for tensor in container.tensors.values() {
        let (count, values, bytes) = by_type.entry(tensor.dtype).or_insert((0, 0, 0));
        *count += 1;
        *values += u64::from(tensor.rows()) * u64::from(tensor.columns());
        *bytes += tensor.bytes();
    }
    say!("\nTensors")?;
    by_type.iter().try_for_each(|(dtype, (count, values, bytes))| {
        say!("  {dtype:7} {count:5} tensors {values:12} values {:>12}", mebibytes(*bytes))
    })
}

fn describe_text(opened: &Opened) -> Result<()> {
    let verdict = |result: Result<()>| result.map_or_else(|cause| format!("no ({cause})"), |()| "yes".into());
    say!("Reads text: {}", verdict(opened.tokenizer().map(drop)))?;
    say!("Chats: {}", verdict(opened.tokenizer().and(ChatTemplate::of_model(&opened.container.metadata)).map(drop)))
}

fn list(title: &str, recipe: &Recipe, step: &StepSize) -> Result<()> {
    let needed: Vec<_> =
        recipe.dispatches.iter().filter_map(|dispatch| Some((dispatch, dispatch.workgroups(step)?))).collect();
    say!("\n{title}: {} rows at depth {}, {} dispatches", step.rows, step.depth, needed.len())?;
    for (index, (dispatch, [x, y, z])) in needed.into_iter().enumerate() {
        say!("  {index:4} {:32} {:14} {}", dispatch.label, format!("{x}x{y}x{z}"), dispatch.shader.settings)?;
    }
    Ok(())
}
