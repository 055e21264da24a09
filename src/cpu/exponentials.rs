//! The loops around the exponential, which the compiler vectorises. `exponentials_wasm.rs` is their twin.

use super::loops::mul_add;
use super::math::{ERFC_FIT, exp};
use super::simd::{Simd, unrolled};

/// The share of a normal distribution that lies below `x`.
#[inline(always)]
fn normal_share<S: Simd>(x: f32) -> f32 {
    let size = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let t = 1.0 / mul_add::<S>(size, 0.5, 1.0);
    let mut series = ERFC_FIT[0];
    unrolled!(term in [1, 2, 3, 4, 5, 6, 7, 8, 9] {
        series = mul_add::<S>(series, t, ERFC_FIT[term]);
    });
    let tail = 0.5 * t * exp::<S>(series - size * size);
    if x < 0.0 { tail } else { 1.0 - tail }
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::simd::Baseline;

    #[test]
    fn the_normal_distribution_agrees_with_that_of_f64() {
        for x in (-9000..=9000).map(|step| step as f32 / 1000.0) {
            let wanted = 0.5 * libm::erfc(-f64::from(x) / 2f64.sqrt());
            let error = (f64::from(normal_share::<Baseline>(x)) - wanted).abs();
            assert!(error < 3e-7 && error < 2e-5 * wanted, "{x}");
        }
        assert_eq!([f32::MIN, f32::MAX].map(normal_share::<Baseline>), [0.0, 1.0]);
    }
}
