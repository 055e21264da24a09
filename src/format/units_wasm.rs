//! `units.rs` in wasm SIMD. That build is optimised for size, which keeps the compiler from vectorising.

use super::DType;
use super::floats::UNIT;
use bytemuck::{cast, pod_read_unaligned};
use std::arch::wasm32::*;

#[inline(always)]
pub fn nibbles(bytes: &[u8]) -> [u8; UNIT] {
    let both = load(&bytes[..16]);
    cast([v128_and(both, u8x16_splat(15)), u8x16_shr(both, 4)])
}

#[inline(always)]
pub fn with_fifth_bits(codes: [u8; UNIT], bits: [u8; 4]) -> [u8; UNIT] {
    #[inline(always)]
    fn half(codes: v128, bits: v128, sources: v128) -> v128 {
        let places = u64x2_splat(0x8040_2010_0804_0201);
        let is_set = u8x16_eq(v128_and(u8x16_swizzle(bits, sources), places), places);
        v128_or(codes, v128_and(is_set, u8x16_splat(16)))
    }
    const BYTES: u64 = 0x0101_0101_0101_0101;
    let [low, high] = cast(codes);
    let bits = u32x4_splat(u32::from_le_bytes(bits));
    cast([half(low, bits, u64x2(0, BYTES)), half(high, bits, u64x2(2 * BYTES, 3 * BYTES))])
}

#[inline(always)]
pub fn merge(low: &[u8], low_shift: usize, high: &[u8], high_shift: usize, high_mask: u8) -> [u8; UNIT] {
    // Wider shifts are the cheaper ones, and the masks drop what they carry over.
    #[inline(always)]
    fn bits(bytes: &[u8], shift: usize, mask: u8) -> v128 {
        v128_and(u16x8_shr(load(bytes), shift as u32), u8x16_splat(mask))
    }
    cast([
        v128_or(bits(&low[..16], low_shift, 15), u16x8_shl(bits(&high[..16], high_shift, high_mask), 4)),
        v128_or(bits(&low[16..32], low_shift, 15), u16x8_shl(bits(&high[16..32], high_shift, high_mask), 4)),
    ])
}

#[inline(always)]
pub fn affine(codes: [u8; UNIT], scales: [f32; 2], offsets: [f32; 2]) -> [f32; UNIT] {
    #[inline(always)]
    fn half(codes: v128, scale: f32, offset: f32) -> [v128; 4] {
        let [a, b, c, d] = scaled(codes, scale);
        let offset = f32x4_splat(offset);
        [f32x4_sub(a, offset), f32x4_sub(b, offset), f32x4_sub(c, offset), f32x4_sub(d, offset)]
    }
    cast([half(load(&codes[..16]), scales[0], offsets[0]), half(load(&codes[16..]), scales[1], offsets[1])])
}

#[inline(always)]
pub fn centered(scale: f32, codes: [u8; UNIT], zero: u8) -> [f32; UNIT] {
    let low = load(&codes[..16]);
    let high = load(&codes[16..]);
    let zero = u8x16_splat(zero);
    cast([scaled(i8x16_sub(low, zero), scale), scaled(i8x16_sub(high, zero), scale)])
}

#[inline(always)]
pub fn float_unit(dtype: DType, bytes: &[u8]) -> [f32; UNIT] {
    #[inline(always)]
    fn sixteen(dtype: DType, bytes: &[u8]) -> [v128; 4] {
        let a = load(&bytes[..16]);
        let b = load(&bytes[16..32]);
        let low = u32x4_extend_low_u16x8;
        let high = u32x4_extend_high_u16x8;
        [widen(dtype, low(a)), widen(dtype, high(a)), widen(dtype, low(b)), widen(dtype, high(b))]
    }
    match dtype {
        DType::F32 => pod_read_unaligned(bytes),
        DType::F16 if let Some(values) = normal_halves(pod_read_unaligned(bytes)) => values,
        _ => cast([sixteen(dtype, &bytes[..32]), sixteen(dtype, &bytes[32..])]),
    }
}

/// Widens F16 values in a third of the steps, unless one of them is zero, subnormal or not finite.
#[inline(always)]
fn normal_halves([a, b, c, d]: [v128; 4]) -> Option<[f32; UNIT]> {
    /// The highest exponent overflows into the sign, so both unusual ones come out low.
    #[inline(always)]
    fn next_exponents(halves: v128) -> v128 {
        i16x8_add(v128_and(halves, u16x8_splat(0x7c00)), u16x8_splat(0x400))
    }
    #[inline(always)]
    fn eight(halves: v128) -> [v128; 2] {
        let high = i16x8_add(v128_and(i16x8_shr(halves, 3), u16x8_splat(0x8fff)), u16x8_splat(112 << 7));
        let low = i16x8_shl(halves, 13);
        [i16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(low, high), i16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(low, high)]
    }
    let lowest =
        i16x8_min(i16x8_min(next_exponents(a), next_exponents(b)), i16x8_min(next_exponents(c), next_exponents(d)));
    if v128_any_true(i16x8_lt(lowest, i16x8_splat(0x800))) {
        return None;
    }
    Some(cast([eight(a), eight(b), eight(c), eight(d)]))
}

/// Four F16 or BF16 values, each in the low half of a lane.
#[inline(always)]
fn widen(dtype: DType, bits: v128) -> v128 {
    if dtype == DType::BF16 {
        return u32x4_shl(bits, 16);
    }
    let magnitude = v128_and(bits, u32x4_splat(0x7fff));
    let is_special = i32x4_gt(magnitude, i32x4_splat(0x7bff));
    let bias = v128_bitselect(u32x4_splat(224 << 23), u32x4_splat(112 << 23), is_special);
    let normal = u32x4_add(u32x4_shl(magnitude, 13), bias);
    let subnormal = f32x4_mul(f32x4_convert_i32x4(magnitude), f32x4_splat(1.0 / 16_777_216.0));
    let widened = v128_bitselect(subnormal, normal, i32x4_lt(magnitude, i32x4_splat(0x400)));
    v128_or(widened, u32x4_shl(v128_xor(bits, magnitude), 16))
}

/// Sixteen signed bytes, times `scale`.
#[inline(always)]
fn scaled(codes: v128, scale: f32) -> [v128; 4] {
    let low = i16x8_extend_low_i8x16(codes);
    let high = i16x8_extend_high_i8x16(codes);
    let scale = f32x4_splat(scale);
    [
        f32x4_mul(f32x4_convert_i32x4(i32x4_extend_low_i16x8(low)), scale),
        f32x4_mul(f32x4_convert_i32x4(i32x4_extend_high_i16x8(low)), scale),
        f32x4_mul(f32x4_convert_i32x4(i32x4_extend_low_i16x8(high)), scale),
        f32x4_mul(f32x4_convert_i32x4(i32x4_extend_high_i16x8(high)), scale),
    ]
}

#[inline(always)]
fn load(bytes: &[u8]) -> v128 {
    pod_read_unaligned(bytes)
}

pub fn store_halves(values: &[f32], target: &mut [u8]) -> bool {
    let (eights, rest) = values.as_chunks::<8>();
    let mut largest = u32x4_splat(0);
    for (target, values) in target.as_chunks_mut::<16>().0.iter_mut().zip(eights) {
        let [low, high]: [v128; 2] = cast(*values);
        // Compared as bits, a NaN is the largest.
        largest = u32x4_max(largest, u32x4_max(f32x4_abs(low), f32x4_abs(high)));
        *target = cast(u16x8_narrow_i32x4(narrow(low), narrow(high)));
    }
    rest.is_empty() && i32x4_all_true(u32x4_le(largest, f32x4_splat(half::f16::MAX.to_f32_const())))
}

/// Four values within the range of F16, each to the low half of its lane.
#[inline(always)]
fn narrow(values: v128) -> v128 {
    let size = f32x4_abs(values);
    // F16 has the same step below its smallest normal number as just above it.
    let exponent = u32x4_max(v128_and(size, u32x4_splat(0xff << 23)), u32x4_splat(113 << 23));
    // The last bit of a number 2¹³ times as large is worth one such step, so the addition rounds and counts the steps.
    let larger = u32x4_add(exponent, u32x4_splat(13 << 23));
    let steps = u32x4_sub(f32x4_add(size, larger), larger);
    // A normal number's leading bit is among the steps, and adds one to its exponent.
    let bits = u32x4_add(u32x4_shr(u32x4_sub(exponent, u32x4_splat(113 << 23)), 13), steps);
    v128_or(bits, u32x4_shl(u32x4_shr(values, 31), 15))
}
