//! NEON, with and without its 8-bit dot product.
//!
//! SAFETY: every AArch64 processor has NEON, and the dot product has been detected before `Neon<true>` is used.

use super::{Four, Quads, Simd};
use crate::format::blocks::UNIT;
use bytemuck::cast;
use std::arch::aarch64::*;
use std::array::from_fn;

pub struct Neon<const HAS_DOT: bool>;

/// Rust has no stable intrinsic for it.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    unsafe {
        std::arch::asm!(
            "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
            sums = inout(vreg) sums,
            a = in(vreg) a,
            b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl<const HAS_DOT: bool> Neon<HAS_DOT> {
    /// Adds four products to each lane. Two fit in 16 bits, since no `x` is -128.
    #[inline(always)]
    fn add_quads(sums: int32x4_t, codes: int8x16_t, x: int8x16_t) -> int32x4_t {
        unsafe {
            if HAS_DOT {
                return sdot(sums, codes, x);
            }
            vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(codes), vget_low_s8(x)), vmull_high_s8(codes, x)))
        }
    }
}

impl<const HAS_DOT: bool> Simd for Neon<HAS_DOT> {
    const LANES: usize = 16;
    const HAS_FMA: bool = true;
    const QUADS: Quads = Quads::Signed;

    type Floats = [float32x4_t; 4];
    type Words = [int32x4_t; 4];
    type UnitDots = [int32x4_t; 2];

    #[inline(always)]
    fn splat(value: f32) -> Self::Floats {
        unsafe { [vdupq_n_f32(value); 4] }
    }

    #[inline(always)]
    fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|at| unsafe { vmulq_f32(a[at], b[at]) })
    }

    #[inline(always)]
    fn mul_add(a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        from_fn(|at| unsafe { vfmaq_f32(sum[at], a[at], b[at]) })
    }

    #[inline(always)]
    fn add_dots<const PAIRS: bool>(mut sums: Self::Words, codes: i32, x: Self::Words) -> Self::Words {
        assert!(!PAIRS, "it takes all codes as quads");
        let codes = unsafe { vreinterpretq_s8_s32(vdupq_n_s32(codes)) };
        for (sum, x) in sums.iter_mut().zip(x) {
            *sum = Self::add_quads(*sum, codes, cast(x));
        }
        sums
    }

    #[inline(always)]
    fn to_floats<const PAIRS: bool>(sums: Self::Words) -> Self::Floats {
        from_fn(|at| unsafe { vcvtq_f32_s32(sums[at]) })
    }

    #[inline(always)]
    fn unit_dots<const UNSIGNED: bool>(codes: [u8; UNIT], x: &[i8; UNIT]) -> Self::UnitDots {
        let codes: [int8x16_t; 2] = cast(codes);
        let x: [int8x16_t; 2] = cast(*x);
        let zero = unsafe { vdupq_n_s32(0) };
        [Self::add_quads(zero, codes[0], x[0]), Self::add_quads(zero, codes[1], x[1])]
    }

    #[inline(always)]
    fn by_halves([a, b, c, d]: [Self::UnitDots; 4]) -> [Four; 2] {
        from_fn(|half| unsafe {
            cast(vcvtq_f32_s32(vpaddq_s32(vpaddq_s32(a[half], b[half]), vpaddq_s32(c[half], d[half]))))
        })
    }
}
