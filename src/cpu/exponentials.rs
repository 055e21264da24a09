//! The loops around the exponential, which the compiler vectorises. `exponentials_wasm.rs` is their twin.

use super::math::{exp, normal_share};
use super::simd::Simd;

#[inline(always)]
pub fn exact_gelu<S: Simd>(values: &mut [f32]) {
    for x in values {
        *x *= normal_share::<S>(*x);
    }
}

/// Raises each lane of `highest` to its highest score. Then each score becomes its weight relative to that, and is added
/// to its lane of `totals`.
#[inline(always)]
pub fn weigh<S: Simd>(scores: &mut [f32], highest: &mut [f32], totals: &mut [f32]) {
    for scores in scores.chunks_exact(S::LANES) {
        for (highest, score) in highest.iter_mut().zip(scores) {
            *highest = if *score > *highest { *score } else { *highest };
        }
    }
    for scores in scores.chunks_exact_mut(S::LANES) {
        for lane in 0..S::LANES {
            scores[lane] = exp::<S>(scores[lane] - highest[lane]);
            totals[lane] += scores[lane];
        }
    }
}
