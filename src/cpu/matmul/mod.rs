//! `x · weightᵀ`. A few rows of input go along each row of weights. More go side by side in a vector's lanes, as panels.
//!
//! Both ways add the same terms in the same order, so a row's products do not depend on what else is in its step. The
//! rounding of later activations to 8 bits would turn a difference in the last bit into one of a whole token.

mod floats;
mod int8_panels;
mod int8_rows;
mod outputs;
mod rounded;
#[cfg(test)]
mod tests;

use super::buffers::zeroed;
use super::simd::{Aligned, lanes};
use super::weights::Matrix;
use crate::format::blocks::UNIT;
use crate::graph::Precision;
use crate::platform::for_each_chunk;
pub use outputs::{in_two_parts, logits};
use rounded::RoundedRow;
use std::ops::Range;

/// Rows of weights in one task of the thread pool. They are whole tiles.
const TASK_ROWS: usize = 48;
/// Rows of input in one task of the transposition.
const TASK_TOKENS: usize = 16;

pub fn matmul(x: &[f32], weight: &Matrix, precision: Precision) -> Vec<f32> {
    matmul_rows(x, weight, 0..weight.rows, precision)
}

/// With only these rows of the weight.
pub fn matmul_rows(x: &[f32], weight: &Matrix, rows: Range<usize>, precision: Precision) -> Vec<f32> {
    let columns = weight.columns;
    let tokens = x.len() / columns;
    if tokens == 0 {
        return Vec::new();
    }
    let lanes = lanes();
    let in_panels = 2 * tokens >= lanes;
    let stride = if in_panels { tokens.next_multiple_of(lanes) } else { tokens };
    let mut by_row = Aligned::new(rows.len().next_multiple_of(TASK_ROWS) * stride);
    let mut for_each_task = |work: &(dyn Fn(Range<usize>, &mut [f32]) + Sync)| {
        for_each_chunk(by_row.view_mut(), TASK_ROWS * stride, |task, out| {
            let first = rows.start + task * TASK_ROWS;
            work(first..rows.end.min(first + TASK_ROWS), out);
        });
    };
    match (rounds(weight, precision), in_panels) {
        (false, false) => for_each_task(&|rows, out| floats::row_products(x, weight, rows, out)),
        (false, true) => {
            let panels = map_chunks(x, lanes * columns, |x| floats::pack(x, columns));
            for_each_task(&|rows, out| floats::panel_products(&panels, weight, rows, out));
        }
        (true, false) => {
            let x = Vec::from_iter(x.chunks_exact(columns).map(RoundedRow::new));
            for_each_task(&|rows, out| int8_rows::products(&x, weight, rows, out));
        }
        (true, true) => {
            let panels = map_chunks(x, lanes * columns, |x| int8_panels::pack(x, weight));
            for_each_task(&|rows, out| int8_panels::products(&panels, weight, rows, out));
        }
    }
    transposed(&by_row.view()[..rows.len() * stride], stride, tokens)
}

fn rounds(weight: &Matrix, precision: Precision) -> bool {
    precision == Precision::Fast && weight.dtype.block_values() >= UNIT
}

fn map_chunks<T: Default + Send>(x: &[f32], size: usize, work: impl Fn(&[f32]) -> T + Sync) -> Vec<T> {
    let mut results = Vec::from_iter(x.chunks(size).map(|_| T::default()));
    for_each_chunk(&mut results, 1, |at, result| result[0] = work(&x[at * size..x.len().min((at + 1) * size)]));
    results
}

/// From `[rows, stride]` to `[tokens, rows]`.
fn transposed(by_row: &[f32], stride: usize, tokens: usize) -> Vec<f32> {
    if stride == 1 {
        return by_row.to_vec();
    }
    let rows = by_row.len() / stride;
    let mut by_token = zeroed(rows * tokens);
    for_each_chunk(&mut by_token, TASK_TOKENS * rows, |task, out| {
        // So many rows stay in the nearest cache while each token takes its column of them.
        for (first, block) in (0..).step_by(TASK_ROWS).zip(by_row.chunks(TASK_ROWS * stride)) {
            for (token, line) in (TASK_TOKENS * task..).zip(out.chunks_exact_mut(rows)) {
                line[first..].iter_mut().zip(block.chunks_exact(stride)).for_each(|(out, row)| *out = row[token]);
            }
        }
    });
    by_token
}
