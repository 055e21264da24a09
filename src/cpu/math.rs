//! Sums, products and the exponential, for use inside vectorised functions.

use super::loops::{accumulate, mul_add};
use super::simd::{ROUNDER, Simd, unrolled};
use bytemuck::Zeroable;
use std::array::from_fn;

/// The rows of a tile. Its columns are the lanes of a vector.
pub const TILE_ROWS: usize = 4;
pub type Tile<S> = [<S as Simd>::Floats; TILE_ROWS];

/// A dot product has this many sums, which take its terms in turn. A tile keeps to that, so that the two agree in every bit.
pub const PHASES: usize = 8;

/// The first part has so few bits that its product with an exponent is exact.
pub const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];

/// A Chebyshev fit of the error function's complement, which is within 2e-7 of itself.
pub const ERFC_FIT: [f32; 10] = [
    0.170_872_77,
    -0.822_152_23,
    1.488_515_9,
    -1.135_204,
    0.278_868_07,
    -0.186_288_06,
    0.096_784_18,
    0.374_091_96,
    1.000_023_7,
    -1.265_512_2,
];

/// `sums[row] += Σ factors(k)[row] · panel[k]`.
#[inline(always)]
pub fn add_to_tile<S: Simd>(sums: &mut Tile<S>, factors: impl Fn(usize) -> [f32; TILE_ROWS], panel: &[S::Floats]) {
    let mut own = *sums;
    for (k, lanes) in panel.iter().enumerate() {
        let factors = factors(k);
        unrolled!(row in [0, 1, 2, 3] {
            own[row] = S::mul_add(S::splat(factors[row]), *lanes, own[row]);
        });
    }
    *sums = own;
}

#[inline(always)]
pub fn add_tiles<S: Simd>(mut sums: Tile<S>, other: Tile<S>) -> Tile<S> {
    unrolled!(row in [0, 1, 2, 3] {
        sums[row] = S::mul_add(S::splat(1.0), other[row], sums[row]);
    });
    sums
}

/// Writes the values, times `scale`, into one lane of a panel as [`tile_of_dots`] reads it: phase by phase.
#[inline(always)]
pub fn fill_panel_lane<S: Simd>(panel: &mut [f32], lane: usize, values: &[f32], scale: f32) {
    let phase_length = panel.len() / PHASES;
    for (column, value) in values.iter().enumerate() {
        panel[column % PHASES * phase_length + column / PHASES * S::LANES + lane] = scale * value;
    }
}

/// For each row and lane, exactly what [`dot`] gives. The rows start `stride` apart, and all lengths are whole phases.
#[inline(always)]
pub fn tile_of_dots<S: Simd>(rows: &[f32], stride: usize, panel: &[S::Floats]) -> Tile<S> {
    assert!(panel.len() >= PHASES && (TILE_ROWS - 1) * stride + panel.len() <= rows.len());
    let mut total = Tile::<S>::zeroed();
    for pair in 0..PHASES / 2 {
        // SAFETY: the lengths were checked just above.
        let (low, high) = unsafe {
            (phase_of_dots::<S>(rows, stride, panel, pair), phase_of_dots::<S>(rows, stride, panel, pair + PHASES / 2))
        };
        total = add_tiles::<S>(total, add_tiles::<S>(low, high));
    }
    total
}

/// The sums of every eighth term. A build for size would keep any check of bounds in this loop. It must not be unrolled
/// either: V8 then issues all the loads first, and runs out of registers.
///
/// # Safety
/// Each of the tile's rows is as long as the panel, which has at least one term for each phase.
#[inline(always)]
unsafe fn phase_of_dots<S: Simd>(rows: &[f32], stride: usize, panel: &[S::Floats], phase: usize) -> Tile<S> {
    let terms = panel.len() / PHASES;
    let mut sums = Tile::<S>::zeroed();
    // SAFETY: every read is within the slices, by the caller's promise.
    unsafe {
        let mut factors = rows.as_ptr().add(phase);
        let mut lanes = panel.as_ptr().add(phase * terms);
        let end = lanes.add(terms);
        loop {
            unrolled!(row in [0, 1, 2, 3] {
                sums[row] = S::mul_add(S::splat(*factors.add(row * stride)), *lanes, sums[row]);
            });
            lanes = lanes.add(1);
            if lanes == end {
                return sums;
            }
            factors = factors.add(PHASES);
        }
    }
}

#[inline(always)]
pub fn dot<S: Simd>(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = Zeroable::zeroed();
    let (a, a_rest) = a.as_chunks();
    let (b, b_rest) = b.as_chunks();
    for (a, b) in a.iter().zip(b) {
        accumulate::<S>(&mut sums, a, b);
    }
    if !a_rest.is_empty() {
        let padded = |rest: &[f32]| from_fn(|at| rest.get(at).copied().unwrap_or(0.0));
        accumulate::<S>(&mut sums, &padded(a_rest), &padded(b_rest));
    }
    total(&sums)
}

#[inline(always)]
pub fn total(sums: &[f32; PHASES]) -> f32 {
    (sums[0] + sums[4]) + (sums[1] + sums[5]) + (sums[2] + sums[6]) + (sums[3] + sums[7])
}

#[inline(always)]
pub fn scalar_dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Within two units of the last place. It has no branch or call, so a loop around it is vectorised.
/// Below -87 it gives 0, and above 88 infinity.
#[inline(always)]
pub fn exp<S: Simd>(x: f32) -> f32 {
    let shifted = mul_add::<S>(x, std::f32::consts::LOG2_E, ROUNDER);
    let exponent = shifted - ROUNDER;
    let rest = mul_add::<S>(-exponent, LN_2[1], mul_add::<S>(-exponent, LN_2[0], x));
    let mut series = 1.0 / 5040.0;
    unrolled!(factorial in [720, 120, 24, 6, 2, 1, 1] {
        series = mul_add::<S>(series, rest, 1.0 / factorial as f32);
    });
    let result = series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    let result = if x < -87.0 { 0.0 } else { result };
    if x > 88.0 { f32::INFINITY } else { result }
}

pub fn softmax(scores: &mut [f32]) {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - highest).exp());
    let sum: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::simd::Baseline;

    #[test]
    fn the_exponential_agrees_with_that_of_f64() {
        for x in (-87_000..=88_000).map(|step| step as f32 / 1000.0) {
            let ratio = f64::from(exp::<Baseline>(x)) / f64::from(x).exp();
            assert!((ratio - 1.0).abs() < 2.0 * f64::from(f32::EPSILON), "{x}");
        }
        let extremes = [f32::NEG_INFINITY, f32::MIN, 0.0, f32::MAX, f32::INFINITY].map(exp::<Baseline>);
        assert_eq!(extremes, [0.0, 0.0, 1.0, f32::INFINITY, f32::INFINITY]);
        assert!(exp::<Baseline>(f32::NAN).is_nan());
    }
}
