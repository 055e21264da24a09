//! The innermost loops along a row, written so that the compiler vectorises them.

use super::simd::Simd;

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
