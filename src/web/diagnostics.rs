//! The kernel checks and a short benchmark, for a device that only its owner can reach.

use super::tell;
use crate::check::{self, Outcome};
use crate::engine::bench::{self, Workload};
use crate::engine::load::Opened;
use crate::error::Result;
use crate::gpu::{Gpu, adapter};
use crate::models::synth;
use crate::{LoadOptions, platform};
use js_sys::Function;
use serde_json::{Value as Json, json};
use std::sync::Arc;

pub async fn check(gpu: Option<Arc<Gpu>>, only: &str, listener: &Function) -> Result<()> {
    let cases = check::matching(only)?;
    let cell = |outcome: &Outcome| match outcome {
        Outcome::Passed(nmse) => json!(nmse),
        Outcome::Failed(cause) => json!(cause),
        Outcome::Unavailable => Json::Null,
    };
    for (index, case) in cases.iter().enumerate() {
        platform::pause().await;
        let outcomes = check::run(case, gpu.as_ref()).await?;
        let passed = !outcomes.iter().any(|outcome| matches!(outcome, Outcome::Failed(_)));
        let portable = cell(&outcomes[1]);
        let subgroup = cell(&outcomes[2]);
        let check =
            json!({ "op": case.op, "name": case.name, "portable": portable, "subgroup": subgroup, "passed": passed });
        tell(listener, &json!({ "check": check, "done": index + 1, "total": cases.len() }));
    }
    Ok(())
}

/// `whole` names a preset to run with all its layers, and with the lengths that `weft bench` and llama-bench use.
pub async fn benchmark(gpu: Option<Arc<Gpu>>, mut options: LoadOptions, whole: Option<&str>) -> Result<Json> {
    // Four layers of Qwen3.5 use nearly every kernel, in memory that a phone has. A software adapter would take minutes.
    let is_software = gpu.as_ref().is_some_and(|gpu| adapter::is_software(&gpu.device.adapter_info()));
    let (preset, layers) = match whole {
        Some(name) => (name, synth::preset(name)?.layers),
        None if is_software => ("smollm2-135m", 1),
        None => ("qwen3.5-0.8b", 4),
    };
    let (prompt, drawn, repeats) = match whole {
        _ if is_software => (16, 4, 1),
        Some(_) => (512, 128, 3),
        None => (256, 32, 3),
    };
    options.context = Some(1024);
    options.state_memory = Some(32 << 20);
    options.on_event = None;
    let container = synth::preset(preset)?.container(Some(layers), None)?;
    let mut model = Opened { container, tokenizer_error: None }.load(gpu, &options).await?;
    let mut report = json!({ "preset": preset, "layers": layers });
    for (phase, workload) in [("prefill", Workload::prefill(prompt, 0)), ("decode", Workload::decode(drawn, 0))] {
        let speed = bench::measure(&mut model, workload, &bench::greedy(), repeats).await?.tokens_per_second;
        let kernels = bench::profile(&mut model, workload, &bench::greedy()).await?.unwrap_or_default().table();
        report[phase] = json!({ "tokens": workload.rows(), "tokensPerSecond": speed, "kernels": kernels });
    }
    Ok(report)
}
