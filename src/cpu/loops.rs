//! The innermost loops along a row, written so that the compiler vectorises them.

use super::simd::{ROUNDER, Simd};
use crate::format::blocks::UNIT;

#[inline(always)]
pub fn mul_add<S: Simd>(a: f32, b: f32, sum: f32) -> f32 {
    if S::HAS_FMA { a.mul_add(b, sum) } else { a * b + sum }
}

#[inline(always)]
pub fn accumulate<S: Simd>(sums: &mut [f32; 8], a: &[f32; 8], b: &[f32; 8]) {
    for lane in 0..8 {
        sums[lane] = mul_add::<S>(a[lane], b[lane], sums[lane]);
    }
}

/// `sums ← kept · sums + factor · values`.
#[inline(always)]
pub fn scale_and_add<S: Simd>(sums: &mut [f32], kept: f32, factor: f32, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum = mul_add::<S>(factor, *value, kept * *sum));
}

/// Rounds values to codes, of which the largest in size is 127. It gives that size, and the sum of each half of the codes.
#[inline(always)]
pub fn round_unit(values: &[f32; UNIT], bytes: &mut [i8; UNIT]) -> (f32, [i32; 2]) {
    // Otherwise the compiler vectorises across units, and gathers their values one by one.
    let values = std::hint::black_box(values);
    // Compared as bits, a NaN is the largest, so it reaches the products through the scale.
    let largest = f32::from_bits(values.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())));
    let factor = if largest > 1e-30 { 127.0 / largest } else { 0.0 };
    let mut codes = [0; UNIT];
    for (code, value) in codes.iter_mut().zip(values) {
        *code = (value * factor + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    }
    let mut sums = [0; 2];
    for (sum, half) in sums.iter_mut().zip(codes.as_chunks::<16>().0) {
        *sum = half.iter().fold(0, |sum: i32, code| sum.wrapping_add(*code));
    }
    bytes.iter_mut().zip(codes).for_each(|(byte, code)| *byte = code as i8);
    (largest, sums)
}

/// The codes are whole units.
#[inline(always)]
pub fn widen(codes: &[i8], widened: &mut [i16]) {
    for (wide, code) in widened.iter_mut().zip(codes) {
        *wide = i16::from(*code);
    }
}
