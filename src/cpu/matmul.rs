//! `x · weightᵀ`, decoding a few rows of weights at a time. Activations stay in f32.

use super::simd::{LANES, Lanes, accumulate, dot, scalar_dot, total, vectorized, wide_total};
use super::weights::Matrix;
use crate::format::blocks::{self, UNIT};
use crate::platform::for_each_chunk;

/// Rows of weights in one task of the thread pool.
const TASK_ROWS: usize = 48;
const TILE_ROWS: usize = 3;
const TILE_TOKENS: usize = 4;

pub fn matmul(x: &[f32], weight: &Matrix) -> Vec<f32> {
    let tokens = x.len() / weight.columns;
    let mut by_row = vec![0.0; weight.rows * tokens];
    if tokens == 1 && weight.columns.is_multiple_of(UNIT) {
        for_each_chunk(&mut by_row, TASK_ROWS, |task, out| single_products(x, weight, task * TASK_ROWS, out));
    } else if tokens > 0 {
        for_each_chunk(&mut by_row, TASK_ROWS * tokens, |task, out| products(x, weight, task * TASK_ROWS, out));
    }
    if tokens <= 1 {
        return by_row;
    }
    let mut by_token = vec![0.0; by_row.len()];
    for_each_chunk(&mut by_token, 16 * weight.rows, |task, out| {
        for (row, products) in by_row.chunks_exact(tokens).enumerate() {
            for (line, product) in out.chunks_exact_mut(weight.rows).zip(&products[16 * task..]) {
                line[row] = *product;
            }
        }
    });
    by_token
}

vectorized! {
    /// One row of input: each unit of weights goes from the decoder into the sums without touching memory.
    fn single_products(x: &[f32], weight: &Matrix, first: usize, out: &mut [f32]) {
        let x = x.as_chunks::<UNIT>().0;
        for (row, out) in (first..).zip(out) {
            let mut sums = [0.0; UNIT];
            blocks::for_each_unit(
                weight.dtype,
                weight.row(row),
                #[inline(always)]
                |unit, values| accumulate::<FMA, UNIT>(&mut sums, &values, &x[unit]),
            );
            *out = wide_total(&sums);
        }
    }
}

vectorized! {
    /// Fills `out`, which is `[rows, tokens]`, for the rows of weights from `first` on.
    fn products(x: &[f32], weight: &Matrix, first: usize, out: &mut [f32]) {
        let columns = weight.columns;
        let (tokens, tiled) = (x.len() / columns, x.len() / columns / TILE_TOKENS * TILE_TOKENS);
        let rows = if tiled == 0 { 1 } else { TILE_ROWS };
        let mut decoded = vec![0.0; rows * columns];
        for (tile, out) in out.chunks_mut(rows * tokens).enumerate() {
            for (row, out) in out.chunks_exact_mut(tokens).enumerate() {
                let decoded = &mut decoded[row * columns..][..columns];
                blocks::decode(weight.dtype, weight.row(first + tile * rows + row), decoded);
                for token in tiled..tokens {
                    out[token] = dot::<FMA>(decoded, &x[token * columns..][..columns]);
                }
            }
            for token in (0..tiled).step_by(TILE_TOKENS) {
                let sums = tile_products::<FMA>(&decoded, &x[token * columns..], columns);
                for (out, sums) in out.chunks_exact_mut(tokens).zip(sums) {
                    out[token..token + TILE_TOKENS].copy_from_slice(&sums);
                }
            }
        }
    }
}

/// Twelve vectors of sums and their operands just fit AVX2's registers.
#[inline(always)]
fn tile_products<const FMA: bool>(weights: &[f32], x: &[f32], columns: usize) -> [[f32; TILE_TOKENS]; TILE_ROWS] {
    let steps = columns / LANES;
    let weights: [(&[Lanes], _); TILE_ROWS] = std::array::from_fn(|i| weights[i * columns..][..columns].as_chunks());
    let x: [(&[Lanes], _); TILE_TOKENS] = std::array::from_fn(|i| x[i * columns..][..columns].as_chunks());
    let mut sums = [[[0.0; LANES]; TILE_TOKENS]; TILE_ROWS];
    for step in 0..steps {
        for token in 0..TILE_TOKENS {
            for row in 0..TILE_ROWS {
                accumulate::<FMA, LANES>(&mut sums[row][token], &weights[row].0[step], &x[token].0[step]);
            }
        }
    }
    let mut products = [[0.0; TILE_TOKENS]; TILE_ROWS];
    for row in 0..TILE_ROWS {
        for token in 0..TILE_TOKENS {
            products[row][token] = total(&sums[row][token]) + scalar_dot(weights[row].1, x[token].1);
        }
    }
    products
}
