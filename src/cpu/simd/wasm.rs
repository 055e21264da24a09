//! Wasm SIMD, whose only dot product is of 16-bit numbers, and relaxed SIMD, which has one of bytes.
//!
//! The package is compiled once, with the relaxed instructions. `www/bindgen/` takes them out for engines that lack them.

use super::{Four, Quads, Simd};
use crate::format::blocks::UNIT;
use bytemuck::cast;
use std::arch::wasm32::*;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether the relaxed instructions have stayed. Without them, `pair_dots` traps.
pub static IS_RELAXED: AtomicBool = AtomicBool::new(false);

pub struct Simd128;

/// Of 16 bytes each, in four sums.
#[inline(always)]
fn byte_dots(a: v128, b: v128) -> v128 {
    let low = i32x4_dot_i16x8(i16x8_extend_low_i8x16(a), i16x8_extend_low_i8x16(b));
    i32x4_add(low, i32x4_dot_i16x8(i16x8_extend_high_i8x16(a), i16x8_extend_high_i8x16(b)))
}

/// The sums of the products of each two bytes, in 16 bits. No code is negative.
#[inline(always)]
fn pair_dots(x: v128, codes: v128) -> v128 {
    #[cfg(target_feature = "relaxed-simd")]
    return i16x8_relaxed_dot_i8x16_i7x16(x, codes);
    #[cfg(not(target_feature = "relaxed-simd"))]
    unreachable!("{x:?} and {codes:?} need relaxed SIMD")
}

#[inline(always)]
pub fn mul_add(a: v128, b: v128, sum: v128) -> v128 {
    #[cfg(target_feature = "relaxed-simd")]
    return f32x4_relaxed_madd(a, b, sum);
    #[cfg(not(target_feature = "relaxed-simd"))]
    f32x4_add(f32x4_mul(a, b), sum)
}

/// The sums of neighbouring lanes: those of `a`, and then those of `b`.
#[inline(always)]
fn add_pairs(a: v128, b: v128) -> v128 {
    i32x4_add(i32x4_shuffle::<0, 2, 4, 6>(a, b), i32x4_shuffle::<1, 3, 5, 7>(a, b))
}

impl Simd for Simd128 {
    const LANES: usize = 8;
    const HAS_FMA: bool = false;
    const QUADS: Quads = Quads::Small;

    type Floats = [v128; 2];
    type Words = [v128; 2];
    type UnitDots = [v128; 2];

    #[inline(always)]
    fn has_quads() -> bool {
        cfg!(target_feature = "relaxed-simd") && IS_RELAXED.load(Ordering::Relaxed)
    }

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
        let codes = i32x4_splat(codes);
        if !PAIRS {
            return [i16x8_add(sums[0], pair_dots(x[0], codes)), i16x8_add(sums[1], pair_dots(x[1], codes))];
        }
        [i32x4_add(sums[0], i32x4_dot_i16x8(codes, x[0])), i32x4_add(sums[1], i32x4_dot_i16x8(codes, x[1]))]
    }

    #[inline(always)]
    fn to_floats<const PAIRS: bool>(sums: Self::Words) -> Self::Floats {
        let sums =
            if PAIRS { sums } else { [i32x4_extadd_pairwise_i16x8(sums[0]), i32x4_extadd_pairwise_i16x8(sums[1])] };
        [f32x4_convert_i32x4(sums[0]), f32x4_convert_i32x4(sums[1])]
    }

    #[inline(always)]
    fn unit_dots<const UNSIGNED: bool>(codes: [u8; UNIT], x: &[i8; UNIT]) -> Self::UnitDots {
        let codes: [v128; 2] = cast(codes);
        let x: [v128; 2] = cast(*x);
        if UNSIGNED && Self::has_quads() {
            let ones = i16x8_splat(1);
            return [
                i32x4_dot_i16x8(pair_dots(x[0], codes[0]), ones),
                i32x4_dot_i16x8(pair_dots(x[1], codes[1]), ones),
            ];
        }
        [byte_dots(codes[0], x[0]), byte_dots(codes[1], x[1])]
    }

    #[inline(always)]
    fn by_halves([a, b, c, d]: [Self::UnitDots; 4]) -> [Four; 2] {
        let low = add_pairs(add_pairs(a[0], b[0]), add_pairs(c[0], d[0]));
        let high = add_pairs(add_pairs(a[1], b[1]), add_pairs(c[1], d[1]));
        cast([f32x4_convert_i32x4(low), f32x4_convert_i32x4(high)])
    }

    #[inline(always)]
    fn mul_add_four(a: Four, b: Four, sums: Four) -> Four {
        cast(mul_add(cast(a), cast(b), cast(sums)))
    }
}
