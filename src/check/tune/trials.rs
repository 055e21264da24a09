//! Times the values of one setting against each other.

use super::layers::{FeedForward, Phase};
use crate::check::{FLOOR, GraphTest, Outcome, compare};
use crate::error::Result;
use crate::gpu::tuning::{Setting, Tuning};
use crate::gpu::{Capabilities, Gpu, GpuBackend, adapter};
use crate::graph::{Batch, Precision};
use std::sync::Arc;
use web_time::Instant;

/// A value replaces another only if both its least and its median time are under this share of the other's.
const MAX_TIME_RATIO: f64 = 0.95;
/// The NMSE that f16 operands stay within, over all the layers.
const F16_TOLERANCE: f64 = 1e-4;
const INT8_TOLERANCE: f64 = 1e-2;

/// How long the timing of a value takes.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The values take turns, so that a change in the device's clock or load falls on all of them.
    pub turns: usize,
    /// It should be long beside the latency of a turn's one readback.
    pub turn_seconds: f64,
}

pub struct Trial {
    pub value: u32,
    /// Of each turn, in rising order. There are none if it failed, or gave other results than f32 kernels do.
    pub seconds: Vec<f64>,
}

/// The first trial's value, unless another is clearly faster.
pub fn winner(trials: &[Trial]) -> Option<u32> {
    let working = trials.iter().filter(|trial| !trial.seconds.is_empty());
    let beats = |trial: &Trial, other: &Trial| {
        [0, trial.seconds.len() / 2].into_iter().all(|at| trial.seconds[at] < MAX_TIME_RATIO * other.seconds[at])
    };
    working.reduce(|best, trial| if beats(trial, best) { trial } else { best }).map(|best| best.value)
}

pub fn phase_of(setting: &Setting) -> Phase {
    match setting.name {
        "slices" | "unorm" => Phase::Decoding,
        "few_rows" => Phase::FewRows,
        "int8" => Phase::Prompt(Precision::Fast),
        _ => Phase::Prompt(Precision::Exact),
    }
}

pub struct Timer {
    gpu: Arc<Gpu>,
    layer: FeedForward,
    effort: Effort,
    /// The next setting may be of the same phase.
    loaded: Option<Loaded>,
}

struct Loaded {
    phase: Phase,
    backend: GpuBackend,
    steps: Vec<Batch>,
    expected: Vec<Vec<f32>>,
}

impl Timer {
    pub fn new(gpu: &Gpu, layer: FeedForward, effort: Effort) -> Self {
        Self { gpu: Arc::new(gpu.with_own_counts()), layer, effort, loaded: None }
    }

    /// A trial of the device's own value, and of each other that makes other kernels. Without any other, there are none.
    pub async fn trials(&mut self, setting: &Setting, device: Capabilities) -> Result<Vec<Trial>> {
        let phase = phase_of(setting);
        let mut test = self.layer.test(phase, adapter::is_software(&self.gpu.device.adapter_info()))?;
        let tuning_of = |value| setting.with(device.tuning, value);
        let mut trials = Vec::new();
        let mut variants = Vec::new();
        let mut dispatches = Vec::new();
        for &value in [setting.get(device.tuning)].iter().chain(setting.values) {
            test.tuning = tuning_of(value);
            let own = test.dispatches(device)?;
            let shaders = Vec::from_iter(own.iter().map(|dispatch| dispatch.shader.clone()));
            if !variants.contains(&shaders) {
                variants.push(shaders);
                dispatches.extend(own);
                trials.push(Trial { value, seconds: Vec::new() });
            }
        }
        if trials.len() < 2 {
            return Ok(Vec::new());
        }
        // They compile together. One that does not compile fails again in its turn.
        let _ = self.gpu.compile_dispatches(&dispatches).await;

        let mut loaded = match self.loaded.take().filter(|loaded| loaded.phase == phase) {
            Some(loaded) => loaded,
            None => Loaded::new(&self.gpu, test, phase, device).await?,
        };
        let mut repeats = None;
        for turn in 0..self.effort.turns {
            for trial in trials.iter_mut().filter(|trial| trial.seconds.len() == turn) {
                if !loaded.is_right_with(tuning_of(trial.value)).await {
                    trial.seconds.clear();
                    continue;
                }
                let repeats = match repeats {
                    Some(repeats) => repeats,
                    None => *repeats.insert(loaded.repeats_for(self.effort.turn_seconds).await?),
                };
                trial.seconds.push(loaded.time(repeats).await?);
            }
        }
        // A lost device would otherwise pass for wrong kernels.
        self.gpu.flush().await?;
        self.loaded = Some(loaded);
        trials.iter_mut().for_each(|trial| trial.seconds.sort_by(f64::total_cmp));
        Ok(trials)
    }
}

impl Loaded {
    async fn new(gpu: &Arc<Gpu>, mut test: GraphTest, phase: Phase, device: Capabilities) -> Result<Self> {
        test.tuning = Tuning::DEFAULT;
        let backend = GpuBackend::load(gpu.clone(), test.layout(device)?, |_| {}).await?;
        let steps = test.steps.into_iter().map(|(batch, _)| batch).collect();
        let mut loaded = Self { phase, backend, steps, expected: Vec::new() };
        loaded.expected = loaded.run(1).await?;
        Ok(loaded)
    }

    /// Later runs have this tuning.
    async fn is_right_with(&mut self, tuning: Tuning) -> bool {
        let tolerance = if self.phase == Phase::Prompt(Precision::Fast) { INT8_TOLERANCE } else { F16_TOLERANCE };
        let results = async {
            self.backend.release_activations().await?;
            self.backend.layout.capabilities.tuning = tuning;
            self.run(1).await
        };
        let Ok(actual) = results.await else { return false };
        matches!(compare(&actual, &self.expected, tolerance, FLOOR), Outcome::Passed(_))
    }

    async fn repeats_for(&mut self, turn_seconds: f64) -> Result<u32> {
        let mut repeats = 1;
        while self.time(repeats).await? * f64::from(repeats) < turn_seconds {
            repeats *= 2;
        }
        Ok(repeats)
    }

    /// The seconds of once through the steps.
    async fn time(&mut self, repeats: u32) -> Result<f64> {
        if let Some(seconds) = self.backend.gpu.given_seconds {
            return Ok(seconds(self.backend.layout.capabilities.tuning));
        }
        let start = Instant::now();
        self.run(repeats).await?;
        Ok(start.elapsed().as_secs_f64() / f64::from(repeats))
    }

    /// Only the last time through does it wait for results.
    async fn run(&mut self, repeats: u32) -> Result<Vec<Vec<f32>>> {
        let mut rows = Vec::new();
        for step in &self.steps {
            let without_outputs = Batch { outputs: Vec::new(), ..step.clone() };
            for left in (0..repeats).rev() {
                let keep = |row: &[f32]| {
                    rows.push(row.to_vec());
                    Ok(())
                };
                self.backend.logits(if left == 0 { step } else { &without_outputs }, keep).await?;
            }
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_wins_only_if_it_works_and_is_clearly_faster_in_most_turns() {
        let against = |own: &[f64], other: &[f64]| {
            winner(&[Trial { value: 0, seconds: own.into() }, Trial { value: 1, seconds: other.into() }])
        };
        let usual = [1.0, 1.1, 1.2];
        assert_eq!(against(&usual, &[0.9, 1.0, 5.0]), Some(1));
        assert_eq!(against(&usual, &[0.97, 1.0, 1.0]), Some(0));
        assert_eq!(against(&usual, &[0.5, 1.1, 1.2]), Some(0));
        assert_eq!(against(&usual, &[]), Some(0));
        assert_eq!(against(&[], &usual), Some(1));
        assert_eq!(against(&[], &[]), None);
    }
}
