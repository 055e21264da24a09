//! `loops.rs` in wasm SIMD. That build is optimised for size, which keeps the compiler from vectorising.

#![allow(clippy::extra_unused_type_parameters)]

use super::simd::Simd;
use super::simd::wasm::mul_add as add_product;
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
