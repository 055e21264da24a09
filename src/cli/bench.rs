//! `weft bench`.

use super::flags::{Lora, positive};
use super::io::{mebibytes, say};
use super::sampling::Sampling;
use crate::engine::bench::{self, Run, Workload};
use crate::engine::load::{choose_gpu, default_context};
use crate::error::{Result, ensure};
use crate::gpu::layout::Layout;
use crate::gpu::{Counts, Profile, bandwidth, needs};
use crate::locate::locate;
use crate::{GenerateOptions, LoadOptions, models};
use clap::{ArgGroup, Args};
use serde_json::{Value as Json, json};

#[derive(Args)]
#[command(after_help = "Decoding is greedy, unless --temperature, --top-k, --top-p or --min-p is given.")]
#[command(group(ArgGroup::new("part").conflicts_with_all(["model", "p", "n", "d", "requests", "profile", "bandwidth", "start_up"])))]
pub struct Bench {
    #[arg(required_unless_present = "part")]
    model: Option<String>,
    /// Instead of a model, time the chunked and sequential kernels of the recurrences
    #[arg(long, group = "part")]
    recurrence: bool,
    /// Instead of a model, time the matvec of each weight type
    #[arg(long, group = "part")]
    weight_types: bool,
    /// Instead of a model, time the dense and sparse paths of attention over 2,048 chosen keys
    #[arg(long, group = "part")]
    sparse: bool,
    /// Instead of a model, time decoding with 2 of more and more experts
    #[arg(long, group = "part")]
    experts: bool,
    /// Prompt rows; 0 skips the prompt
    #[arg(short, value_name = "N", default_value_t = 512)]
    p: u32,
    /// New tokens; 0 skips decoding
    #[arg(short, value_name = "N", default_value_t = 128)]
    n: u32,
    /// Depth: rows of seeded cache that both start after
    #[arg(short, value_name = "N", default_value_t = 0)]
    d: u32,
    /// Repeats; the median is reported, or with --weight-types and --sparse the least
    #[arg(short, value_name = "N", default_value_t = 3, value_parser = positive())]
    r: u32,
    /// Also time this many requests that decode at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=32), conflicts_with = "d")]
    requests: Option<u32>,
    /// Instead of the speeds, time the way from the file to the first token after the prompt
    #[arg(long, conflicts_with_all = ["n", "d", "r", "requests", "profile", "bandwidth", "lora"])]
    start_up: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also give time by kernel
    #[arg(long)]
    profile: bool,
    /// Also measure the GPU's copy bandwidth, and the share of it that decoding reaches
    #[arg(long)]
    bandwidth: bool,
    #[command(flatten)]
    sampling: Sampling,
}

impl Bench {
    pub async fn run(self, options: LoadOptions, lora: &Lora) -> Result<()> {
        let Some(model) = &self.model else {
            return match self {
                Self { weight_types: true, .. } => super::bench_types::run(&options, self.r, self.json).await,
                Self { sparse: true, .. } => super::bench_sparse::run(&options, self.r, self.json).await,
                Self { experts: true, .. } => super::bench_experts::run(&options, self.r, self.json).await,
                _ => super::bench_recurrence::run(&options, self.r, self.json).await,
            };
        };
        if self.start_up {
            return super::bench_start::run(model, &options, self.p, self.json).await;
        }
        let report = self.measure(model, options, lora).await?;
        if self.json { say!("{report}") } else { print_report(&report) }
    }

    async fn measure(&self, name: &str, mut options: LoadOptions, lora: &Lora) -> Result<Json> {
        let sampling =
            self.sampling.over(if self.sampling.has_cutoff() { GenerateOptions::default() } else { bench::greedy() });
        sampling.rule()?;
        let gpu = choose_gpu(&options).await?;
        ensure!(
            gpu.is_some() || !(self.profile || self.bandwidth),
            InvalidInput,
            "--profile and --bandwidth need the GPU"
        );
        let opened = locate(name, &options)?.open(&options).await?;
        let workloads = [("prefill", Workload::prefill(self.p, self.d)), ("decode", Workload::decode(self.n, self.d))];
        let needed = workloads[0].1.context().max(workloads[1].1.context());
        options.concurrency = self.requests.or(options.concurrency);
        let context = *options.context.get_or_insert(default_context(&models::build(&opened.container)?).max(needed));
        ensure!(needed <= context, ContextFull, "this benchmark needs a context of {needed} tokens, not {context}");
        let copy_rate = match &gpu {
            Some(gpu) if self.bandwidth => Some(bandwidth::measure(gpu).await?),
            _ => None,
        };
        let mut model = lora.apply(opened.load(gpu.clone(), &options).await?).await?;

        let mut report = json!({
            "adapter": model.device_name(),
            "model": name,
            "prompt_tokens": self.p,
            "new_tokens": self.n,
            "depth": self.d,
            "repeats": self.r,
            "prefill_tok_s": null,
            "decode_tok_s": null,
            "dispatches_per_token": null,
        });
        for (phase, workload) in workloads.into_iter().filter(|(_, workload)| workload.rows() > 0) {
            let run = bench::measure(&mut model, workload, &sampling, self.r).await?;
            report[format!("{phase}_tok_s")] = json!(run.tokens_per_second);
            let layout = model.runner.graphs.language.gpu().map(|gpu| &gpu.layout);
            if phase == "decode" {
                self.add_decode_counts(&mut report, &run, layout, copy_rate);
            } else {
                report["prefill_multiply_adds"] =
                    json!(layout.map(|layout| needs::multiply_adds(layout, self.p, self.d)));
            }
        }
        report["gpu_bytes"] = json!(gpu.map_or(0, |gpu| gpu.counts().live_bytes));
        if let Some(layout) = model.runner.graphs.language.gpu().map(|gpu| &gpu.layout) {
            report["weight_bytes"] = json!(layout.graph.weight_bytes());
            report["cache_bytes"] = json!(layout.cache_bytes());
            report["state_slot_bytes"] = json!(layout.slot_bytes());
        }
        report["bandwidth_bytes_s"] = json!(copy_rate);
        // A few tokens are enough to rank the kernels.
        let profiled =
            [workloads[0], ("decode", Workload::decode(self.n.min(16), self.d + self.n.saturating_sub(16) / 2))];
        for (phase, workload) in profiled.into_iter().filter(|(_, workload)| self.profile && workload.rows() > 0) {
            report["profile"][phase] =
                bench::profile(&mut model, workload, &sampling).await?.map_or(Json::Null, Profile::table);
        }
        if let Some(requests) = self.requests.filter(|_| self.n > 0) {
            report["requests"] = json!(requests);
            report["requests_at_once"] = json!(model.runner.max_running);
            report["requests_tok_s"] =
                json!(bench::measure_together(&model.share(), requests, self.n, &sampling, self.r).await?);
        }
        Ok(report)
    }

    fn add_decode_counts(&self, report: &mut Json, run: &Run, layout: Option<&Layout>, copy_rate: Option<f64>) {
        let per_token = |count: fn(&Counts) -> u64| json!(run.added(count) as f64 / f64::from(self.n));
        report["dispatches_per_token"] = per_token(|counts| counts.dispatches);
        report["submissions_per_token"] = per_token(|counts| counts.submissions);
        report["buffer_writes_per_token"] = per_token(|counts| counts.writes);
        report["new_bind_groups_per_token"] = per_token(|counts| counts.bind_groups);
        report["new_buffers_per_token"] = per_token(|counts| counts.buffers);
        let depth = self.d + self.n.div_ceil(2);
        let bytes = layout.map(|layout| needs::bytes_needed(layout, depth));
        report["bytes_per_token"] = json!(layout.map(|layout| needs::bytes_read(layout, depth)));
        report["needed_bytes_per_token"] = json!(bytes);
        report["bandwidth_share"] =
            json!(bytes.zip(copy_rate).map(|(bytes, rate)| bytes as f64 * run.tokens_per_second / rate));
    }
}

fn print_report(report: &Json) -> Result<()> {
    let number = |value: &Json| value.as_f64().unwrap_or_default();
    say!("adapter     {}", report["adapter"].as_str().unwrap_or_default())?;
    for (phase, tokens) in [("prefill", "prompt_tokens"), ("decode", "new_tokens")] {
        if let Some(speed) = report[format!("{phase}_tok_s")].as_f64() {
            say!("{phase:11} {speed:.1} tokens/s ({} tokens at depth {})", report[tokens], report["depth"])?;
        }
    }
    if let Some(speed) = report["requests_tok_s"].as_f64() {
        let requests = &report["requests"];
        let at_once = &report["requests_at_once"];
        let ratio = speed / number(&report["decode_tok_s"]);
        say!("requests    {speed:.1} tokens/s for {requests}, {at_once} at a time ({ratio:.2} times one)")?;
    }
    if let Some(bytes) = report["bytes_per_token"].as_u64() {
        let [dispatches, writes, groups, buffers] = ["dispatches", "buffer_writes", "new_bind_groups", "new_buffers"]
            .map(|count| (number(&report[format!("{count}_per_token")]) * 10.0).round() / 10.0);
        say!(
            "a token     {dispatches} dispatches, {writes} buffer writes, {groups} new bind groups, {buffers} new buffers"
        )?;
        let needed = report["needed_bytes_per_token"].as_u64().unwrap_or_default();
        say!("            {} read, for {} of weights, caches and state", mebibytes(bytes), mebibytes(needed))?;
    }
    if let Some(bytes @ 1..) = report["gpu_bytes"].as_u64() {
        say!("GPU memory  {}", mebibytes(bytes))?;
    }
    if let Some(rate) = report["bandwidth_bytes_s"].as_f64() {
        let share =
            report["bandwidth_share"].as_f64().map(|share| format!("; decoding reaches {:.1}% of it", 100.0 * share));
        say!("bandwidth   {:.1} GB/s by copying{}", rate / 1e9, share.unwrap_or_default())?;
    }
    for (phase, rows) in report["profile"].as_object().into_iter().flatten() {
        say!(
            "\n{:36} {:>10} {:>10} {:>9} {:>6}",
            format!("{phase} by kernel"),
            "dispatches",
            "ms",
            "µs each",
            "share"
        )?;
        for row in rows.as_array().into_iter().flatten() {
            let kernel = row["kernel"].as_str().unwrap_or_default();
            let count = number(&row["dispatches"]);
            let ms = number(&row["ms"]);
            say!("{kernel:36} {count:10} {ms:10.2} {:9.1} {:5.1}%", 1e3 * ms / count, 100.0 * number(&row["share"]))?;
        }
    }
    Ok(())
}
