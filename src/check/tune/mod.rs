//! Chooses among kernels by timing them: at length in a tuning run, and briefly at a model's first load.

pub mod first_load;
mod layers;
mod trials;

use crate::error::Result;
use crate::gpu::tuning::{SETTINGS, Tuning};
use crate::gpu::{Gpu, adapter};
use layers::FeedForward;
use serde_json::{Value as Json, json};
use trials::{Effort, Timer, winner};

/// A tuning run. It gives the best tuning, and a row for each value tried. One that failed has no time.
pub async fn tune(gpu: &Gpu) -> Result<(Tuning, Json)> {
    let mut timer = match adapter::is_software(&gpu.device.adapter_info()) {
        true => Timer::new(gpu, FeedForward::SMALL, Effort { turns: 5, turn_seconds: 0.02 }),
        false => Timer::new(gpu, FeedForward::TYPICAL, Effort { turns: 5, turn_seconds: 0.15 }),
    };
    let mut device = gpu.capabilities;
    let mut rows = Vec::new();
    for setting in &SETTINGS {
        let trials = timer.trials(setting, device).await?;
        let best = winner(&trials).unwrap_or(setting.get(device.tuning));
        device.tuning = setting.with(device.tuning, best);
        rows.extend(trials.iter().map(|trial| {
            let ms = trial.seconds.first().map(|seconds| 1e3 * seconds);
            json!({ "setting": setting.name, "value": trial.value, "ms": ms, "chosen": trial.value == best })
        }));
    }
    Ok((device.tuning, rows.into()))
}
