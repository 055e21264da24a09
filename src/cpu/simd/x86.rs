//! AVX2, and AVX-512 with its 8-bit dot product.
//!
//! SAFETY: each `unsafe` here stands for the set's instructions, which have been detected before its type is used.

use super::{Four, Quads, Simd};
use crate::format::blocks::{UNIT, half_at};
use bytemuck::cast;
use std::arch::x86_64::*;

pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
}

pub fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512vnni")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && has_avx2()
}

pub struct Avx2;

#[inline(always)]
fn widened(pairs: __m256i) -> __m256i {
    unsafe { _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)) }
}

impl Simd for Avx2 {
    const LANES: usize = 16;
    const HAS_FMA: bool = true;
    const QUADS: Quads = Quads::Small;

    type Floats = [__m256; 2];
    type Words = [__m256i; 2];
    type UnitDots = __m256i;

    #[inline(always)]
    fn splat(value: f32) -> Self::Floats {
        unsafe { [_mm256_set1_ps(value); 2] }
    }

    #[inline(always)]
    fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats {
        unsafe { [_mm256_mul_ps(a[0], b[0]), _mm256_mul_ps(a[1], b[1])] }
    }

    #[inline(always)]
    fn mul_add(a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        unsafe { [_mm256_fmadd_ps(a[0], b[0], sum[0]), _mm256_fmadd_ps(a[1], b[1], sum[1])] }
    }

    /// Signed bytes would take more instructions than pairs do.
    #[inline(always)]
    fn add_dots<const PAIRS: bool>(mut sums: Self::Words, codes: i32, x: Self::Words) -> Self::Words {
        for (sum, x) in sums.iter_mut().zip(x) {
            *sum = unsafe {
                match PAIRS {
                    true => _mm256_add_epi32(*sum, _mm256_madd_epi16(_mm256_set1_epi32(codes), x)),
                    false => _mm256_add_epi16(*sum, _mm256_maddubs_epi16(_mm256_set1_epi32(codes), x)),
                }
            };
        }
        sums
    }

    #[inline(always)]
    fn to_floats<const PAIRS: bool>(sums: Self::Words) -> Self::Floats {
        let [low, high] = if PAIRS { sums } else { [widened(sums[0]), widened(sums[1])] };
        unsafe { [_mm256_cvtepi32_ps(low), _mm256_cvtepi32_ps(high)] }
    }

    #[inline(always)]
    fn unit_dots<const UNSIGNED: bool>(codes: [u8; UNIT], x: &[i8; UNIT]) -> __m256i {
        let [codes, x] = [cast(codes), cast(*x)];
        // The instruction wants its first operand unsigned, so `x` takes the codes' signs.
        widened(match UNSIGNED {
            true => unsafe { _mm256_maddubs_epi16(codes, x) },
            false => unsafe { _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(x, codes)) },
        })
    }

    #[inline(always)]
    fn by_halves([a, b, c, d]: [__m256i; 4]) -> [Four; 2] {
        unsafe { cast(_mm256_cvtepi32_ps(_mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d)))) }
    }

    #[inline(always)]
    fn mul_add_four(a: Four, b: Four, sums: Four) -> Four {
        unsafe { cast(_mm_fmadd_ps(cast(a), cast(b), cast(sums))) }
    }

    #[inline(always)]
    fn four_of_bytes(bytes: [u8; 4]) -> Four {
        unsafe { cast(_mm_cvtepi32_ps(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(i32::from_ne_bytes(bytes))))) }
    }

    #[inline(always)]
    fn four_of_halves([a, b, c, d]: [&[u8]; 4]) -> Four {
        let bits = [a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]];
        unsafe { cast(_mm_cvtph_ps(_mm_cvtsi64_si128(i64::from_le_bytes(bits)))) }
    }

    #[inline(always)]
    fn half_at(block: &[u8], offset: usize) -> f32 {
        // A load of 16 bits would wait for whatever was last in its register.
        let Some(&bytes) = block[offset..].first_chunk() else { return half_at(block, offset) };
        unsafe { _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi64_si128(i64::from_le_bytes(bytes)))) }
    }

    #[inline(always)]
    fn prefetch(address: *const u8) {
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}

pub struct Avx512;

impl Simd for Avx512 {
    const LANES: usize = 32;
    const HAS_FMA: bool = true;
    const QUADS: Quads = Quads::Unsigned;

    type Floats = [__m512; 2];
    type Words = [__m512i; 2];
    // A unit is 256 bits, and decoding waits for memory in any case.
    type UnitDots = __m256i;

    #[inline(always)]
    fn splat(value: f32) -> Self::Floats {
        unsafe { [_mm512_set1_ps(value); 2] }
    }

    #[inline(always)]
    fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats {
        unsafe { [_mm512_mul_ps(a[0], b[0]), _mm512_mul_ps(a[1], b[1])] }
    }

    #[inline(always)]
    fn mul_add(a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        unsafe { [_mm512_fmadd_ps(a[0], b[0], sum[0]), _mm512_fmadd_ps(a[1], b[1], sum[1])] }
    }

    #[inline(always)]
    fn add_dots<const PAIRS: bool>(sums: Self::Words, codes: i32, x: Self::Words) -> Self::Words {
        assert!(!PAIRS, "it takes all codes as quads");
        unsafe {
            let codes = _mm512_set1_epi32(codes);
            [_mm512_dpbusd_epi32(sums[0], codes, x[0]), _mm512_dpbusd_epi32(sums[1], codes, x[1])]
        }
    }

    #[inline(always)]
    fn to_floats<const PAIRS: bool>(sums: Self::Words) -> Self::Floats {
        unsafe { [_mm512_cvtepi32_ps(sums[0]), _mm512_cvtepi32_ps(sums[1])] }
    }

    #[inline(always)]
    fn unit_dots<const UNSIGNED: bool>(codes: [u8; UNIT], x: &[i8; UNIT]) -> __m256i {
        Avx2::unit_dots::<UNSIGNED>(codes, x)
    }

    #[inline(always)]
    fn by_halves(units: [__m256i; 4]) -> [Four; 2] {
        Avx2::by_halves(units)
    }

    #[inline(always)]
    fn mul_add_four(a: Four, b: Four, sums: Four) -> Four {
        Avx2::mul_add_four(a, b, sums)
    }

    #[inline(always)]
    fn four_of_bytes(bytes: [u8; 4]) -> Four {
        Avx2::four_of_bytes(bytes)
    }

    #[inline(always)]
    fn four_of_halves(blocks: [&[u8]; 4]) -> Four {
        Avx2::four_of_halves(blocks)
    }

    #[inline(always)]
    fn half_at(block: &[u8], offset: usize) -> f32 {
        Avx2::half_at(block, offset)
    }

    #[inline(always)]
    fn prefetch(address: *const u8) {
        Avx2::prefetch(address);
    }
}
