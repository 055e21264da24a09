//! RMS norm and layer norm.

use super::weights::Weights;
use crate::graph::{Norm, NormKind};
use crate::platform::for_each_chunk;

const TASK_VALUES: usize = 8192;

pub fn norm(x: &[f32], norm: &Norm, weights: &Weights) -> Vec<f32> {
    let weight = weights.vector(norm.weight);
    let bias = norm.bias.map(|bias| weights.vector(bias));
    let mut out = x.to_vec();
    let normalize = |index: usize, run: &mut [f32]| {
        let start = index * run.len() % weight.len();
        let center = match norm.kind {
            NormKind::Rms => 0.0,
            NormKind::Layer => mean_of(run, |value| value),
        };
        let scale = (mean_of(run, |value| (value - center).powi(2)) + norm.epsilon).sqrt().recip();
        for (i, value) in (start..).zip(run) {
            *value = (*value - center) * scale * weight[i] + bias.map_or(0.0, |bias| bias[i]);
        }
    };
    let size = norm.size as usize;
    let task_runs = TASK_VALUES.div_ceil(size);
    for_each_chunk(&mut out, task_runs * size, |task, runs| {
        (task * task_runs..).zip(runs.chunks_exact_mut(size)).for_each(|(index, run)| normalize(index, run));
    });
    out
}

fn mean_of(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    (values.iter().map(|&value| f64::from(term(value))).sum::<f64>() / values.len() as f64) as f32
}
