//! Sums, products and the exponential, for use inside vectorised functions.

use super::loops::{accumulate, mul_add};
use super::simd::{Simd, unrolled};
use bytemuck::Zeroable;
use std::array::from_fn;

/// The rows of a tile. Its columns are the lanes of a vector.
pub const TILE_ROWS: usize = 4;
pub type Tile<S> = [<S as Simd>::Floats; TILE_ROWS];

/// A dot product has this many sums, which take its terms in turn. A tile keeps to that, so that the two agree in every bit.
pub const PHASES: usize = 8;

/// Adding it rounds a number to a whole one, which is then in the sum's low bits.
pub const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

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

/// For each row and lane, exactly what [`dot`] gives. The rows start `stride` apart, and all lengths are whole phases.
#[inline(always)]
pub fn tile_of_dots<S: Simd>(rows: &[f32], stride: usize, panel: &[S::Floats]) -> Tile<S> {
    let panel = panel.as_chunks::<PHASES>().0;
    let row = |row: usize| &rows[row * stride..].as_chunks::<PHASES>().0[..panel.len()];
    let rows = [row(0), row(1), row(2), row(3)];
    let mut total = Tile::<S>::zeroed();
    for pair in 0..PHASES / 2 {
        let mut both = Tile::<S>::zeroed();
        for phase in [pair, pair + PHASES / 2] {
            let mut sums = Tile::<S>::zeroed();
            for (k, lanes) in panel.iter().enumerate() {
                unrolled!(row in [0, 1, 2, 3] {
                    sums[row] = S::mul_add(S::splat(rows[row][k][phase]), lanes[phase], sums[row]);
                });
            }
            both = add_tiles::<S>(both, sums);
        }
        total = add_tiles::<S>(total, both);
    }
    total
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
    // The first part has so few bits that its product with the exponent is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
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
