//! When each token is spoken, by dynamic time warping of where the alignment heads attend.

use crate::platform::for_each_chunk;

/// The rows that a median smooths over.
const MEDIAN_ROWS: usize = 7;

pub struct Heads<'a> {
    /// A row for each token, and one for each row of the encoder.
    pub queries: &'a [f32],
    pub keys: &'a [f32],
    /// Of those rows, which hold heads of `size` side by side.
    pub width: usize,
    pub size: usize,
}

/// For each token, the row at which the next one begins, among the first `rows` of the encoder.
pub fn token_ends(heads: &Heads, rows: usize) -> Vec<usize> {
    let mut fits = vec![0.0; heads.queries.len() / heads.width * rows];
    for first in (0..heads.width).step_by(heads.size) {
        let mut weights = attention(heads, first, rows);
        standardize_columns(&mut weights, rows);
        for (fits, weights) in fits.chunks_exact_mut(rows).zip(weights.chunks_exact(rows)) {
            fits.iter_mut().enumerate().for_each(|(row, fit)| *fit += median_around(weights, row));
        }
    }
    first_rows_of_best_path(&fits, rows)
}

/// The weights of the head that starts at column `first`, cut to `rows` for each token.
fn attention(heads: &Heads, first: usize, rows: usize) -> Vec<f32> {
    let scale = (heads.size as f32).powf(-0.5);
    let mut weights = vec![0.0; heads.queries.len() / heads.width * rows];
    for_each_chunk(&mut weights, rows, |token, weights| {
        let query = &heads.queries[token * heads.width + first..][..heads.size];
        let score = |key: &[f32]| scale * query.iter().zip(&key[first..]).map(|(a, b)| a * b).sum::<f32>();
        let scores = Vec::from_iter(heads.keys.chunks_exact(heads.width).map(score));
        let total = super::rules::log_sum_exp(&scores);
        weights.iter_mut().zip(scores).for_each(|(weight, score)| *weight = (score - total).exp());
    });
    weights
}

fn standardize_columns(weights: &mut [f32], rows: usize) {
    let tokens = (weights.len() / rows) as f64;
    for row in 0..rows {
        let column = || weights[row..].iter().step_by(rows).map(|&weight| f64::from(weight));
        let mean = column().sum::<f64>() / tokens;
        let deviation = (column().map(|weight| (weight - mean).powi(2)).sum::<f64>() / tokens).sqrt();
        for weight in weights[row..].iter_mut().step_by(rows) {
            *weight = ((f64::from(*weight) - mean) / deviation.max(f64::MIN_POSITIVE)) as f32;
        }
    }
}

/// The values are mirrored at their ends.
fn median_around(values: &[f32], centre: usize) -> f32 {
    let half = MEDIAN_ROWS / 2;
    if values.len() <= half {
        return values[centre];
    }
    let last = values.len() - 1;
    let mut near: [f32; MEDIAN_ROWS] =
        std::array::from_fn(|at| values[last - (centre + at).abs_diff(half).abs_diff(last)]);
    *near.select_nth_unstable_by(half, f32::total_cmp).1
}

/// The path goes from the first token and row to the last, a token or a row or both at a time, through the highest sum.
fn first_rows_of_best_path(fits: &[f32], rows: usize) -> Vec<usize> {
    let tokens = fits.len() / rows;
    // For each cell, how many tokens and rows back the best path to it comes from.
    let mut moves = Vec::with_capacity(fits.len());
    // The sums of the token before, after one that stands for the start.
    let mut above = vec![f32::NEG_INFINITY; rows + 1];
    above[0] = 0.0;
    for fits in fits.chunks_exact(rows) {
        let mut sums = vec![f32::NEG_INFINITY];
        for (row, fit) in fits.iter().enumerate() {
            let (sum, back) = match [above[row], above[row + 1], sums[row]] {
                [both, token, own] if both > token && both > own => (both, [1u8, 1]),
                [both, token, own] if token > both && token > own => (token, [1, 0]),
                [.., own] => (own, [0, 1]),
            };
            sums.push(sum + fit);
            moves.push(back);
        }
        above = sums;
    }
    let mut first_rows = vec![0; tokens];
    let (mut token, mut row) = (tokens, rows);
    while token > 0 && row > 0 {
        first_rows[token - 1] = row - 1;
        let [tokens_back, rows_back] = moves[(token - 1) * rows + row - 1];
        token -= usize::from(tokens_back);
        row -= usize::from(rows_back);
    }
    first_rows
}
