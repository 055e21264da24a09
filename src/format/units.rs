//! The steps of decoding 32 values, and of storing F16, as loops that the compiler vectorises.

use super::DType;
use super::floats::{UNIT, float_at};
use half::f16;
use half::slice::HalfFloatSliceExt;

/// Unsigned codes of 32 values from 16 bytes: low nibbles first, then high.
#[inline(always)]
pub fn nibbles(bytes: &[u8]) -> [u8; 32] {
    let mut codes = [0; 32];
    for i in 0..16 {
        codes[i] = bytes[i] & 15;
        codes[i + 16] = bytes[i] >> 4;
    }
    codes
}

/// Adds 16 to each code whose bit is set.
#[inline(always)]
pub fn with_fifth_bits(mut codes: [u8; UNIT], bits: [u8; 4]) -> [u8; UNIT] {
    for (i, code) in codes.iter_mut().enumerate() {
        *code |= if bits[i / 8] & 1 << (i % 8) == 0 { 0 } else { 16 };
    }
    codes
}

/// A nibble of each of `low`, under some bits of each of `high`.
#[inline(always)]
pub fn merge(low: &[u8], low_shift: usize, high: &[u8], high_shift: usize, high_mask: u8) -> [u8; UNIT] {
    let mut codes = [0; UNIT];
    for i in 0..UNIT {
        codes[i] = (low[i] >> low_shift & 15) | (high[i] >> high_shift & high_mask) << 4;
    }
    codes
}

/// `code * scale - offset`, with signed codes, and a scale and an offset for each half of the unit.
#[inline(always)]
pub fn affine(codes: [u8; UNIT], scales: [f32; 2], offsets: [f32; 2]) -> [f32; UNIT] {
    let mut values = [0.0; UNIT];
    for i in 0..UNIT {
        values[i] = scales[i / 16] * f32::from(codes[i] as i8) - offsets[i / 16];
    }
    values
}

/// `(code - zero) * scale`.
#[inline(always)]
pub fn centered(scale: f32, codes: [u8; UNIT], zero: u8) -> [f32; UNIT] {
    let mut values = [0.0; UNIT];
    for i in 0..UNIT {
        values[i] = scale * f32::from(codes[i].wrapping_sub(zero) as i8);
    }
    values
}

#[inline(always)]
pub fn float_unit(dtype: DType, bytes: &[u8]) -> [f32; UNIT] {
    #[cfg(target_arch = "x86_64")]
    if dtype == DType::F16 && is_x86_feature_detected!("f16c") {
        #[inline]
        #[target_feature(enable = "f16c")]
        fn widen(halves: [std::arch::x86_64::__m128i; UNIT / 8]) -> [f32; UNIT] {
            use std::arch::x86_64::_mm256_cvtph_ps as convert;
            bytemuck::cast([convert(halves[0]), convert(halves[1]), convert(halves[2]), convert(halves[3])])
        }
        // SAFETY: the feature was detected just above.
        return unsafe { widen(bytemuck::pod_read_unaligned(bytes)) };
    }
    let mut values = [0.0; UNIT];
    for (i, value) in values.iter_mut().enumerate() {
        *value = float_at(dtype, bytes, i);
    }
    values
}

/// Rounds to the nearest F16, and ties to even. False if it leaves the work to the caller, as for a value out of range.
pub fn store_halves(values: &[f32], target: &mut [u8]) -> bool {
    let fits = values.iter().fold(true, |all, value| all & (value.abs() <= f16::MAX.to_f32_const()));
    match bytemuck::try_cast_slice_mut::<_, f16>(target) {
        Ok(halves) if fits => halves.convert_from_f32_slice(values),
        _ => return false,
    }
    true
}
