//! Wasm SIMD. Its only dot product is of 16-bit numbers.

use super::{Quads, Simd, unrolled};
use crate::format::blocks::UNIT;
use bytemuck::cast;
use std::arch::wasm32::*;

pub struct Simd128;

/// Of 16 bytes each, in four sums.
#[inline(always)]
fn byte_dots(a: v128, b: v128) -> v128 {
    let low = i32x4_dot_i16x8(i16x8_extend_low_i8x16(a), i16x8_extend_low_i8x16(b));
    i32x4_add(low, i32x4_dot_i16x8(i16x8_extend_high_i8x16(a), i16x8_extend_high_i8x16(b)))
}

#[inline(always)]
fn mul_add(a: v128, b: v128, sum: v128) -> v128 {
    f32x4_add(f32x4_mul(a, b), sum)
}

impl Simd for Simd128 {
    const LANES: usize = 8;
    const HAS_FMA: bool = false;
    const QUADS: Quads = Quads::None;

    type Floats = [v128; 2];
    type Words = [v128; 2];
    type Partials = [v128; 2];

    #[inline(always)]
    fn splat(value: f32) -> Self::Floats {
        // A repeated element would stay a loop in a build for size.
        [f32x4_splat(value), f32x4_splat(value)]
    }

    #[inline(always)]
    fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats {
        [f32x4_mul(a[0], b[0]), f32x4_mul(a[1], b[1])]
    }

    #[inline(always)]
    fn mul_add(a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        [mul_add(a[0], b[0], sum[0]), mul_add(a[1], b[1], sum[1])]
    }

    #[inline(always)]
    fn add_dots<const PAIRS: bool>(sums: Self::Words, codes: i32, x: Self::Words) -> Self::Words {
        assert!(PAIRS, "it takes all codes as pairs");
        let codes = i32x4_splat(codes);
        [i32x4_add(sums[0], i32x4_dot_i16x8(codes, x[0])), i32x4_add(sums[1], i32x4_dot_i16x8(codes, x[1]))]
    }

    #[inline(always)]
    fn to_floats<const PAIRS: bool>(sums: Self::Words) -> Self::Floats {
        [f32x4_convert_i32x4(sums[0]), f32x4_convert_i32x4(sums[1])]
    }

    #[inline(always)]
    fn add_unit<const UNSIGNED: bool>(
        mut sums: Self::Partials,
        codes: [u8; UNIT],
        x: &[i8; UNIT],
        scales: [f32; 2],
    ) -> Self::Partials {
        let codes: [v128; 2] = cast(codes);
        let x: [v128; 2] = cast(*x);
        unrolled!(half in [0, 1] {
            let dots = f32x4_convert_i32x4(byte_dots(codes[half], x[half]));
            sums[half] = mul_add(dots, f32x4_splat(scales[half]), sums[half]);
        });
        sums
    }
}
