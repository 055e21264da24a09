//! AVX2, and AVX-512 with its 8-bit dot product.
//!
//! SAFETY: each `unsafe` here stands for the set's instructions, which have been detected before its type is used.

use super::{Quads, Simd};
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
    type Partials = __m256;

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
    fn add_unit<const UNSIGNED: bool>(sums: __m256, codes: [u8; UNIT], x: &[i8; UNIT], scales: [f32; 2]) -> __m256 {
        let [codes, x] = [cast(codes), cast(*x)];
        unsafe {
            // The instruction wants its first operand unsigned, so `x` takes the codes' signs.
            let dots = widened(match UNSIGNED {
                true => _mm256_maddubs_epi16(codes, x),
                false => _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(x, codes)),
            });
            let scales = _mm256_set_m128(_mm_set1_ps(scales[1]), _mm_set1_ps(scales[0]));
            _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), scales, sums)
        }
    }

    #[inline(always)]
    fn add_scaled_bytes(sums: [f32; 8], bytes: [u8; 8], factor: f32, values: &[f32; 8]) -> [f32; 8] {
        unsafe {
            let floats = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(i64::from_ne_bytes(bytes))));
            cast(_mm256_fmadd_ps(_mm256_mul_ps(floats, _mm256_set1_ps(factor)), cast(*values), cast(sums)))
        }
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
    type Partials = __m256;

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
    fn add_unit<const UNSIGNED: bool>(sums: __m256, codes: [u8; UNIT], x: &[i8; UNIT], scales: [f32; 2]) -> __m256 {
        Avx2::add_unit::<UNSIGNED>(sums, codes, x, scales)
    }

    #[inline(always)]
    fn add_scaled_bytes(sums: [f32; 8], bytes: [u8; 8], factor: f32, values: &[f32; 8]) -> [f32; 8] {
        Avx2::add_scaled_bytes(sums, bytes, factor, values)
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
