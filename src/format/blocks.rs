//! Decoding of ggml's block types.
//!
//! Everything is `inline(always)` so that it is compiled with the vector instructions of its caller.

use super::coded::CodedUnit;
pub use super::floats::{UNIT, half_at};
use super::floats::{e4m3, float_at};
use super::units::{affine, centered, float_unit, merge, with_fifth_bits};
pub use super::units::{nibbles, store_halves};
use super::{DType, coded};

#[inline(always)]
pub fn q8_0_codes(block: &[u8]) -> [u8; 32] {
    block[2..].as_chunks().0[0]
}

#[inline(always)]
pub fn q5_0_codes(block: &[u8]) -> [u8; 32] {
    with_fifth_bits(nibbles(&block[6..22]), [block[2], block[3], block[4], block[5]])
}

/// The 6-bit scale and minimum of one of the eight parts of a Q4_K or Q5_K block.
#[inline(always)]
pub fn k_scale_and_min(block: &[u8], part: usize) -> [u8; 2] {
    let packed = &block[4..16];
    if part < 4 {
        [packed[part] & 63, packed[part + 4] & 63]
    } else {
        [(packed[part + 4] & 15) | (packed[part - 4] >> 6) << 4, (packed[part + 4] >> 4) | (packed[part] >> 6) << 4]
    }
}

/// The same for all eight parts, four to a word.
#[inline(always)]
pub fn k_scales_and_mins(block: &[u8]) -> [[u8; 8]; 2] {
    let [scales, minimums, rest] = [4, 8, 12].map(|at| u32::from_le_bytes(block[at..].as_chunks().0[0]));
    let eight = |first: u32, nibbles: u32| {
        let last = nibbles & 0x0f0f_0f0f | first >> 2 & 0x3030_3030;
        (u64::from(first & 0x3f3f_3f3f) | u64::from(last) << 32).to_le_bytes()
    };
    [eight(scales, rest), eight(minimums, rest >> 4)]
}

/// Unsigned codes of one of the eight 32-value parts of a K-quant block.
#[inline(always)]
pub fn k_codes(dtype: DType, block: &[u8], part: usize) -> [u8; 32] {
    let half = part / 4;
    let quarter = part % 4;
    let (low, low_shift, high, high_shift, high_mask) = match dtype {
        DType::Q4_K => (16 + part / 2 * 32, part % 2 * 4, 16, 0, 0),
        DType::Q5_K => (48 + part / 2 * 32, part % 2 * 4, 16, part, 1),
        _ => (half * 64 + quarter % 2 * 32, quarter / 2 * 4, 128 + half * 32, quarter * 2, 3),
    };
    merge(&block[low..low + 32], low_shift, &block[high..high + 32], high_shift, high_mask)
}

#[inline(always)]
fn k_unit(dtype: DType, block: &[u8], part: usize) -> [f32; UNIT] {
    let unit = coded_k_unit(dtype, block, part);
    affine(unit.codes, unit.scales, unit.offsets)
}

#[inline(always)]
fn coded_k_unit(dtype: DType, block: &[u8], part: usize) -> CodedUnit {
    let codes = k_codes(dtype, block, part);
    if dtype == DType::Q6_K {
        let factor = half_at(block, 208);
        let scales = [factor * f32::from(block[192 + 2 * part] as i8), factor * f32::from(block[193 + 2 * part] as i8)];
        return CodedUnit { codes, scales, offsets: [32.0 * scales[0], 32.0 * scales[1]] };
    }
    let [scale, minimum] = k_scale_and_min(block, part);
    let scales = [half_at(block, 0) * f32::from(scale); 2];
    CodedUnit { codes, scales, offsets: [half_at(block, 2) * f32::from(minimum); 2] }
}

/// Calls `take` for each unit, in a loop of the type's own, so that sizes are constants.
macro_rules! units {
    ($dtype:ident, $bytes:ident, $take:ident, |$block:ident, $part:pat_param| $unit:expr) => {{
        const PARTS: usize = DType::$dtype.block_values().div_ceil(UNIT);
        for (index, $block) in $bytes.as_chunks::<{ DType::$dtype.bytes(PARTS * UNIT) }>().0.iter().enumerate() {
            for part in 0..PARTS {
                let $part = part;
                $take(index * PARTS + part, $unit);
            }
        }
    }};
}

/// Calls `take` with the number and the codes of each unit of a quantised type.
#[inline(always)]
pub fn for_each_coded_unit(dtype: DType, bytes: &[u8], mut take: impl FnMut(usize, CodedUnit)) {
    #[inline(always)]
    fn with_one_scale(block: &[u8], codes: [u8; UNIT], zero: f32) -> CodedUnit {
        let scale = half_at(block, 0);
        CodedUnit { codes, scales: [scale; 2], offsets: [zero * scale; 2] }
    }
    match dtype {
        DType::Q8_0 => {
            units!(Q8_0, bytes, take, |block, _| with_one_scale(block, q8_0_codes(block), 0.0))
        }
        DType::Q4_0 => units!(Q4_0, bytes, take, |block, _| with_one_scale(block, nibbles(&block[2..]), 8.0)),
        DType::Q5_0 => units!(Q5_0, bytes, take, |block, _| with_one_scale(block, q5_0_codes(block), 16.0)),
        DType::Q4_K => units!(Q4_K, bytes, take, |block, part| coded_k_unit(DType::Q4_K, block, part)),
        DType::Q5_K => units!(Q5_K, bytes, take, |block, part| coded_k_unit(DType::Q5_K, block, part)),
        DType::Q6_K => units!(Q6_K, bytes, take, |block, part| coded_k_unit(DType::Q6_K, block, part)),
        _ => for_each_rare_unit(dtype, bytes, take),
    }
}

#[inline(always)]
fn for_each_rare_unit(dtype: DType, bytes: &[u8], mut take: impl FnMut(usize, CodedUnit)) {
    let parts = dtype.block_values() / UNIT;
    for (index, block) in bytes.chunks_exact(dtype.block_bytes()).enumerate() {
        for part in 0..parts {
            take(index * parts + part, coded::unit(dtype, block, part));
        }
    }
}

/// Calls `take` with the number and the values of each whole unit. Plain floats may leave a shorter tail.
#[inline(always)]
pub fn for_each_unit(dtype: DType, bytes: &[u8], mut take: impl FnMut(usize, [f32; UNIT])) {
    match dtype {
        DType::F32 => units!(F32, bytes, take, |block, _| float_unit(DType::F32, block)),
        DType::F16 => units!(F16, bytes, take, |block, _| float_unit(DType::F16, block)),
        DType::BF16 => units!(BF16, bytes, take, |block, _| float_unit(DType::BF16, block)),
        DType::Q8_0 => {
            units!(Q8_0, bytes, take, |block, _| centered(half_at(block, 0), q8_0_codes(block), 0))
        }
        DType::Q4_0 => units!(Q4_0, bytes, take, |block, _| centered(half_at(block, 0), nibbles(&block[2..]), 8)),
        DType::Q5_0 => units!(Q5_0, bytes, take, |block, _| centered(half_at(block, 0), q5_0_codes(block), 16)),
        DType::Q4_K => units!(Q4_K, bytes, take, |block, part| k_unit(DType::Q4_K, block, part)),
        DType::Q5_K => units!(Q5_K, bytes, take, |block, part| k_unit(DType::Q5_K, block, part)),
        DType::Q6_K => units!(Q6_K, bytes, take, |block, part| k_unit(DType::Q6_K, block, part)),
        DType::F8_E4M3 => units!(F8_E4M3, bytes, take, |block, _| block.map(e4m3)),
        _ => for_each_rare_unit(
            dtype,
            bytes,
            #[inline(always)]
            |index, unit| take(index, affine(unit.codes, unit.scales, unit.offsets)),
        ),
    }
}

/// Decodes whole blocks into `out`.
#[inline(always)]
pub fn decode(dtype: DType, bytes: &[u8], out: &mut [f32]) {
    let (units, tail) = out.as_chunks_mut::<UNIT>();
    let decoded = units.len() * UNIT;
    for_each_unit(
        dtype,
        bytes,
        #[inline(always)]
        |index, values| units[index] = values,
    );
    for (i, value) in tail.iter_mut().enumerate() {
        *value = float_at(dtype, bytes, decoded + i);
    }
}

pub fn decode_all(dtype: DType, bytes: &[u8]) -> Vec<f32> {
    let mut values = vec![0.0; bytes.len() / dtype.block_bytes() * dtype.block_values()];
    decode(dtype, bytes, &mut values);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_widens_as_the_half_crate_does() {
        for bits in 0..=u16::MAX {
            let ours = half_at(&bits.to_le_bytes(), 0);
            let theirs = half::f16::from_bits(bits).to_f32();
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(), "{bits:#x}");
        }
    }
}
