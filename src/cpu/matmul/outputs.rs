//! The products of output rows, in the last feed-forward block and with the output matrix.
//!
//! Their inputs have large outliers, so rounding them would cost as much perplexity as in all other layers together.
//! Exact products would slow decoding by a quarter or more.

use super::rounded::RoundedRow;
use super::{floats, matmul, rounds};
use crate::cpu::weights::Matrix;
use crate::format::blocks::UNIT;
use crate::graph::Precision;
use crate::platform::for_each_chunk;

const EXACT_TOKENS: usize = 256;

/// Adds the product of what rounding leaves over, which gives each activation about 16 bits.
pub fn in_two_parts(x: &[f32], weight: &Matrix, precision: Precision) -> Vec<f32> {
    if !rounds(weight, precision) {
        return matmul(x, weight, precision);
    }
    let mut both = x.to_vec();
    let rounded = RoundedRow::new(x);
    for ((values, codes), scale) in x.chunks_exact(UNIT).zip(&rounded.codes).zip(&rounded.scales) {
        both.extend(values.iter().zip(codes).map(|(value, &code)| value - scale * f32::from(code)));
    }
    let products = matmul(&both, weight, precision);
    let (first, rest) = products.split_at(products.len() / 2);
    first.iter().zip(rest).map(|(first, rest)| first + rest).collect()
}

/// The likeliest tokens are computed again, exactly.
pub fn logits(x: &[f32], weight: &Matrix, precision: Precision) -> Vec<f32> {
    let mut all = matmul(x, weight, precision);
    if rounds(weight, precision) {
        for_each_chunk(&mut all, weight.rows, |row, logits| {
            let x = &x[row * weight.columns..][..weight.columns];
            for token in highest(logits, EXACT_TOKENS) {
                floats::row_products(x, weight, token..token + 1, &mut logits[token..=token]);
            }
        });
    }
    all
}

/// The places of the highest values, in any order.
fn highest(values: &[f32], count: usize) -> Vec<usize> {
    let keep_highest = |places: &mut Vec<usize>| {
        let lowest = *places.select_nth_unstable_by(count - 1, |&a, &b| values[b].total_cmp(&values[a])).1;
        places.truncate(count);
        values[lowest]
    };
    let mut places = Vec::new();
    let mut threshold = f32::NEG_INFINITY;
    for (place, &value) in values.iter().enumerate() {
        if value > threshold {
            places.push(place);
            if places.len() == 2 * count {
                threshold = keep_highest(&mut places);
            }
        }
    }
    if places.len() > count {
        keep_highest(&mut places);
    }
    places
}
