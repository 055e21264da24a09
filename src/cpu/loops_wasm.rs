//! `loops.rs` in wasm SIMD. That build is optimised for size, which keeps the compiler from vectorising.

#![allow(clippy::extra_unused_type_parameters)]

use super::simd::wasm::mul_add as add_product;
use super::simd::{ROUNDER, Simd, unrolled};
use crate::format::blocks::UNIT;
use bytemuck::cast;
use std::arch::wasm32::*;

#[inline(always)]
pub fn mul_add<S: Simd>(a: f32, b: f32, sum: f32) -> f32 {
    a * b + sum
}

#[inline(always)]
pub fn accumulate<S: Simd>(sums: &mut [f32; 8], a: &[f32; 8], b: &[f32; 8]) {
    let sum: [v128; 2] = cast(*sums);
    let a: [v128; 2] = cast(*a);
    let b: [v128; 2] = cast(*b);
    *sums = cast([add_product(a[0], b[0], sum[0]), add_product(a[1], b[1], sum[1])]);
}

#[inline(always)]
pub fn scale_and_add<S: Simd>(sums: &mut [f32], kept: f32, factor: f32, values: &[f32]) {
    let (sums, sums_rest) = sums.as_chunks_mut::<4>();
    let (values, values_rest) = values.as_chunks::<4>();
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = cast(add_product(f32x4_splat(factor), cast(*value), f32x4_mul(f32x4_splat(kept), cast(*sum))));
    }
    sums_rest.iter_mut().zip(values_rest).for_each(|(sum, value)| *sum = factor * value + kept * *sum);
}

#[inline(always)]
pub fn round_unit(values: &[f32; UNIT], bytes: &mut [i8; UNIT]) -> (f32, [i32; 2]) {
    let mut quads: [v128; 8] = cast(*values);
    let mut most = u32x4_splat(0);
    unrolled!(at in [0, 1, 2, 3, 4, 5, 6, 7] {
        most = u32x4_max(most, f32x4_abs(quads[at]));
    });
    let [a, b, c, d]: [u32; 4] = cast(most);
    let largest = f32::from_bits(a.max(b).max(c.max(d)));
    let factor = f32x4_splat(if largest > 1e-30 { 127.0 / largest } else { 0.0 });
    let rounder = f32x4_splat(ROUNDER);
    unrolled!(at in [0, 1, 2, 3, 4, 5, 6, 7] {
        quads[at] = i32x4_sub(f32x4_add(f32x4_mul(quads[at], factor), rounder), rounder);
    });
    let mut halves = [rounder, rounder];
    let mut sums = [0, 0];
    unrolled!(half in [0, 1] {
        let low = i16x8_narrow_i32x4(quads[4 * half], quads[4 * half + 1]);
        let high = i16x8_narrow_i32x4(quads[4 * half + 2], quads[4 * half + 3]);
        halves[half] = i8x16_narrow_i16x8(low, high);
        let [a, b, c, d]: [i32; 4] = cast(i32x4_extadd_pairwise_i16x8(i16x8_add(low, high)));
        sums[half] = a + b + c + d;
    });
    *bytes = cast(halves);
    (largest, sums)
}

#[inline(always)]
pub fn widen(codes: &[i8], widened: &mut [i16]) {
    for (wide, codes) in widened.as_chunks_mut::<16>().0.iter_mut().zip(codes.as_chunks::<16>().0) {
        let codes: v128 = cast(*codes);
        *wide = cast([i16x8_extend_low_i8x16(codes), i16x8_extend_high_i8x16(codes)]);
    }
}
