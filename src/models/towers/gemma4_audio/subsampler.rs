//! Two convolutions of 3 by 3 over time and frequency, each with a stride of 2, and a projection of each moment.
//!
//! A row is one output of the second convolution. It has the 7 by 7 features in its reach, and then whether each of the
//! first convolution's 3 by 3 outputs there exists, since the second pads with zeros.

use crate::error::{Result, ensure};
use crate::graph::{Batch, Expr, MAX_STEP_ROWS, NormKind, SequenceView, ValueId};
use crate::models::net::Net;

const TAPS: usize = 9;
const REACH: usize = 7;
const RAW_WIDTH: usize = REACH * REACH + TAPS;

pub fn build(net: &mut Net, bins: u32) -> Result<ValueId> {
    let [first, second] = ["a.conv1d.0.weight", "a.conv1d.1.weight"];
    let kernel = net.graph.tensor(first, 3, None)?;
    let channels = kernel.rows() / 3;
    ensure!(
        kernel.rows() == 3 * channels && channels <= 1024,
        InvalidModel,
        "tensor {first} has shape {:?}",
        kernel.shape
    );
    let shape = [(REACH * REACH) as u64, TAPS as u64 * u64::from(channels)];
    let matrix = net.graph.add_weight(first, kernel.remade(&shape, at_every_tap)?);
    let features = net.graph.raw(0, (REACH * REACH) as u32);
    let exists = net.graph.raw((REACH * REACH) as u32, TAPS as u32);
    let convolved = net.graph.matmul(features, matrix)?;
    let normed = net.norm("a.conv1d.0.norm", convolved, NormKind::Layer, channels)?;
    let x = net.graph.map(Expr::from(normed).at_least(0.0) * net.graph.spread(exists, channels))?;

    let kernel = net.graph.tensor(second, 3, None)?;
    let outputs = kernel.rows() / 3 / channels;
    let matrix = kernel.reshaped(&[TAPS as u32 * channels, outputs]).map_err(|cause| cause.about(second))?;
    let matrix = net.graph.add_weight(second, matrix.transpose_within_rows(TAPS as u32)?);
    let convolved = net.graph.matmul(x, matrix)?;
    let normed = net.norm("a.conv1d.1.norm", convolved, NormKind::Layer, outputs)?;
    let x = net.graph.map(Expr::from(normed).at_least(0.0))?;
    let moments = net.graph.merge_rows(x, bins / 4);
    net.linear("a.input_projection", moments, net.width)
}

/// The first convolution's kernels, placed within the reach for each tap of the second.
fn at_every_tap(kernels: Vec<f32>) -> Vec<f32> {
    let mut matrix = Vec::new();
    for tap in 0..TAPS {
        for kernel in kernels.chunks_exact(TAPS) {
            let mut row = [0.0; REACH * REACH];
            for (own, weight) in kernel.iter().enumerate() {
                row[(tap / 3 * 2 + own / 3) * REACH + tap % 3 * 2 + own % 3] = *weight;
            }
            matrix.extend(row);
        }
    }
    matrix
}

pub fn steps(features: &[f32], bins: usize) -> Vec<Batch> {
    let frames = features.len() / bins;
    // The place `at` of a reach that starts `back` before `centre`, if that is among the first `count`.
    let place = |centre: usize, at: usize, back: usize, count: usize| {
        (centre + at).checked_sub(back).filter(|&own| own < count)
    };
    let mut raw = Vec::new();
    for moment in 0..frames.div_ceil(4) {
        for band in 0..bins / 4 {
            raw.extend((0..REACH * REACH).map(|at| {
                let cell = place(4 * moment, at / REACH, 3, frames).zip(place(4 * band, at % REACH, 3, bins));
                cell.map_or(0.0, |(frame, bin)| features[frame * bins + bin])
            }));
            raw.extend((0..TAPS).map(|tap| {
                let cell = place(2 * moment, tap / 3, 1, frames.div_ceil(2)).and(place(2 * band, tap % 3, 1, bins / 2));
                f32::from(cell.is_some())
            }));
        }
    }
    let bands = bins / 4;
    let step = |raw: &[f32]| {
        let mut batch = Batch::of_raw_rows(SequenceView::default(), 0, raw.into(), RAW_WIDTH);
        batch.outputs.retain(|row| row.is_multiple_of(bands as u32));
        batch
    };
    raw.chunks(MAX_STEP_ROWS as usize / bands * bands * RAW_WIDTH).map(step).collect()
}
