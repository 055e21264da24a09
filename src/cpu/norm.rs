//! RMS norm and layer norm.

use super::buffers::copied;
use super::simd::unrolled;
use super::weights::Weights;
use crate::graph::{Norm, NormKind};
use crate::platform::for_each_chunk;

const TASK_VALUES: usize = 8192;

pub fn norm(x: &[f32], norm: &Norm, weights: &Weights) -> Vec<f32> {
    let weight = weights.vector(norm.weight);
    let bias = norm.bias.map(|bias| weights.vector(bias));
    let mut out = copied(x);
    let normalize = |index: usize, run: &mut [f32]| {
        let start = index * run.len() % weight.len();
        let center = match norm.kind {
            NormKind::Rms => 0.0,
            NormKind::Layer => mean_of(run, |value| value),
        };
        let scale = (mean_of(run, |value| (value - center).powi(2)) + norm.epsilon).sqrt().recip();
        for (value, weight) in run.iter_mut().zip(&weight[start..]) {
            *value = (*value - center) * scale * weight;
        }
        for (value, bias) in run.iter_mut().zip(bias.map_or(&[][..], |bias| &bias[start..])) {
            *value += bias;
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
    // Four sums, so that an addition need not wait for the one before.
    let (quads, rest) = values.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for quad in quads {
        unrolled!(at in [0, 1, 2, 3] {
            sums[at] += f64::from(term(quad[at]));
        });
    }
    let rest: f64 = rest.iter().map(|&value| f64::from(term(value))).sum();
    ((sums.iter().sum::<f64>() + rest) / values.len() as f64) as f32
}
