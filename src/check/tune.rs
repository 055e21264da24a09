//! A tuning run: times each value of each setting on layers of projections, and keeps those that are clearly faster.

use super::builder::TestBuilder;
use super::{FLOOR, GraphTest, Outcome, compare};
use crate::error::Result;
use crate::format::DType;
use crate::gpu::tuning::{SETTINGS, Tuning};
use crate::gpu::{Gpu, GpuBackend, adapter};
use crate::graph::{Batch, Expr, NormKind, Unary};
use serde_json::{Value as Json, json};
use std::ops::Range;
use std::sync::Arc;
use web_time::Instant;

/// A value replaces another only if it takes less than this share of its time.
const MAX_TIME_RATIO: f64 = 0.95;
/// The candidates take turns, so that a change in the device's clock or load falls on all of them.
const ROUNDS: usize = 5;
/// The NMSE that f16 operands stay within.
const TOLERANCE: f64 = 1e-5;
/// For each setting, the steps of [`layers`] that it bears on.
const STEPS: [Range<usize>; SETTINGS.len()] = [0..1, 1..3, 3..4, 3..4, 3..4, 3..4, 0..1];

/// The best tuning, and a row for each value tried. One that fails, or gives other results, has no time.
pub async fn tune(gpu: &Arc<Gpu>) -> Result<(Tuning, Json)> {
    let is_software = adapter::is_software(&gpu.device.adapter_info());
    // On hardware, a turn is long beside the latency of its one readback.
    let test = layers(is_software)?;
    let turn_seconds = if is_software { 0.02 } else { 0.15 };
    let mut backend = GpuBackend::load(gpu.clone(), test.layout(gpu.capabilities)?, |_| {}).await?;
    let mut best = Tuning::DEFAULT;
    let mut rows = Vec::new();
    for (setting, steps) in SETTINGS.iter().zip(STEPS) {
        if setting.name == "cooperative" && gpu.capabilities.matrices.is_none() {
            continue;
        }
        let steps = Vec::from_iter(test.steps[steps].iter().map(|step| &step.0));
        let expected = apply_tuning(&mut backend, best, &steps).await?;
        let mut repeats = 1;
        while time(&mut backend, &steps, repeats).await? * f64::from(repeats) < turn_seconds {
            repeats *= 2;
        }
        let with = |value| {
            let mut candidate = best;
            *(setting.field)(&mut candidate) = value;
            candidate
        };
        let mut times = vec![Some(f64::MAX); setting.values.len()];
        for turn in 0..ROUNDS * times.len() {
            let at = turn % times.len();
            let Some(least) = times[at] else { continue };
            let results = apply_tuning(&mut backend, with(setting.values[at]), &steps).await;
            times[at] = match results.map(|actual| compare(&actual, &expected, TOLERANCE, FLOOR)) {
                Ok(Outcome::Passed(_)) => Some(least.min(time(&mut backend, &steps, repeats).await?)),
                _ => None,
            };
        }
        let mut to_beat = times[0].unwrap_or(0.0);
        for (&value, seconds) in setting.values.iter().zip(&times) {
            if let Some(seconds) = seconds.filter(|&seconds| seconds < MAX_TIME_RATIO * to_beat) {
                *(setting.field)(&mut best) = value;
                to_beat = seconds;
            }
        }
        for (&value, seconds) in setting.values.iter().zip(times) {
            let ms = seconds.map(|seconds| 1e3 * seconds);
            let chosen = value == *(setting.field)(&mut best);
            rows.push(json!({ "setting": setting.name, "value": value, "ms": ms, "chosen": chosen }));
        }
    }
    // A lost device would otherwise pass for slow candidates.
    backend.logits(&test.steps[0].0, |_| Ok(())).await?;
    Ok((best, rows.into()))
}

/// Two layers of a 2B model without their attention, which is more than a GPU's cache holds. A software adapter would
/// take minutes for that.
fn layers(is_software: bool) -> Result<GraphTest> {
    let width = if is_software { 256 } else { 2048 };
    let layers = if is_software { 1 } else { 2 };
    let prompt = if is_software { 64 } else { 256 };
    let mut builder = TestBuilder::new();
    let mut x = builder.input(width, 0.0, 1.0)?;
    for _ in 0..layers {
        let mixed = builder.project(x, DType::Q8_0, width)?;
        let normed = builder.norm(mixed, NormKind::Rms, width)?;
        let gate = builder.project(normed, DType::Q4_K, 3 * width)?;
        let up = builder.project(normed, DType::Q4_K, 3 * width)?;
        let hidden = builder.graph.map(Expr::from(gate).then(Unary::Silu) * up)?;
        x = builder.project(hidden, DType::Q4_K, width)?;
    }
    let last = builder.graph.select_rows(x);
    let mut test = builder.build(last, &[1, 12, 24, prompt]);
    for (batch, _) in &mut test.steps {
        batch.outputs = vec![batch.rows.len() as u32 - 1];
    }
    Ok(test)
}

/// Makes the plans of a tuning, and gives their results.
async fn apply_tuning(backend: &mut GpuBackend, tuning: Tuning, steps: &[&Batch]) -> Result<Vec<Vec<f32>>> {
    backend.release_activations().await?;
    backend.layout.capabilities.tuning = tuning;
    run(backend, steps, 1).await
}

/// The seconds of once through the steps.
async fn time(backend: &mut GpuBackend, steps: &[&Batch], repeats: u32) -> Result<f64> {
    let start = Instant::now();
    run(backend, steps, repeats).await?;
    Ok(start.elapsed().as_secs_f64() / f64::from(repeats))
}

/// Only the last time through does it wait for results.
async fn run(backend: &mut GpuBackend, steps: &[&Batch], repeats: u32) -> Result<Vec<Vec<f32>>> {
    let mut rows = Vec::new();
    for step in steps {
        let without_outputs = Batch { outputs: Vec::new(), ..(*step).clone() };
        for left in (0..repeats).rev() {
            let keep = |row: &[f32]| {
                rows.push(row.to_vec());
                Ok(())
            };
            backend.logits(if left == 0 { step } else { &without_outputs }, keep).await?;
        }
    }
    Ok(rows)
}
