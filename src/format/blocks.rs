//! Decoding of ggml's block types.
//!
//! Everything is `inline(always)` so that it is compiled with the vector instructions of its caller.

use super::DType;
use half::f16;
use half::slice::HalfFloatSliceExt;

/// The f16 at `offset`, without branches or a call.
#[inline(always)]
fn half_at(block: &[u8], offset: usize) -> f32 {
    let bits = u32::from(u16::from_le_bytes([block[offset], block[offset + 1]]));
    let magnitude = bits & 0x7fff;
    let widened = match magnitude {
        0..0x400 => (magnitude as f32 / 16_777_216.0).to_bits(),
        0x400..0x7c00 => (magnitude << 13) + (112 << 23),
        _ => (magnitude << 13) | 0x7f80_0000,
    };
    f32::from_bits(widened | (bits & 0x8000) << 16)
}

/// Unsigned codes of 32 values from 16 bytes: low nibbles first, then high.
#[inline(always)]
fn nibbles(bytes: &[u8]) -> [u8; 32] {
    let mut codes = [0; 32];
    for i in 0..16 {
        codes[i] = bytes[i] & 15;
        codes[i + 16] = bytes[i] >> 4;
    }
    codes
}

#[inline(always)]
pub fn q5_0_codes(block: &[u8]) -> [u8; 32] {
    let high = u32::from_le_bytes([block[2], block[3], block[4], block[5]]);
    let mut codes = nibbles(&block[6..22]);
    for (i, code) in codes.iter_mut().enumerate() {
        *code |= ((high >> i) as u8 & 1) << 4;
    }
    codes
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

/// Unsigned codes of one of the eight 32-value parts of a K-quant block.
#[inline(always)]
pub fn k_codes(dtype: DType, block: &[u8], part: usize) -> [u8; 32] {
    let (half, quarter) = (part / 4, part % 4);
    let (low, low_shift, high, high_shift, high_mask) = match dtype {
        DType::Q4_K => (16 + part / 2 * 32, part % 2 * 4, 16, 0, 0),
        DType::Q5_K => (48 + part / 2 * 32, part % 2 * 4, 16, part, 1),
        _ => (half * 64 + quarter % 2 * 32, quarter / 2 * 4, 128 + half * 32, quarter * 2, 3),
    };
    let (low, high) = (&block[low..low + 32], &block[high..high + 32]);
    let mut codes = [0; 32];
    for i in 0..32 {
        codes[i] = (low[i] >> low_shift & 15) | (high[i] >> high_shift & high_mask) << 4;
    }
    codes
}

#[inline(always)]
fn affine(codes: &[u8], scale: f32, offset: f32, out: &mut [f32]) {
    for (value, &code) in out.iter_mut().zip(codes) {
        *value = scale * f32::from(code) - offset;
    }
}

#[inline(always)]
fn blocks<'a, const BYTES: usize, const VALUES: usize>(
    bytes: &'a [u8],
    out: &'a mut [f32],
) -> impl Iterator<Item = (&'a [u8; BYTES], &'a mut [f32; VALUES])> {
    bytes.as_chunks::<BYTES>().0.iter().zip(out.as_chunks_mut::<VALUES>().0)
}

#[inline(always)]
fn decode_with_minimum(dtype: DType, block: &[u8], out: &mut [f32; 256]) {
    let (scale, minimum) = (half_at(block, 0), half_at(block, 2));
    for (part, out) in out.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let [s, m] = k_scale_and_min(block, part);
        affine(&k_codes(dtype, block, part), scale * f32::from(s), minimum * f32::from(m), out);
    }
}

/// Decodes whole blocks into `out`.
#[inline(always)]
pub fn decode(dtype: DType, bytes: &[u8], out: &mut [f32]) {
    match dtype {
        DType::F32 => {
            for (bytes, out) in blocks::<4, 1>(bytes, out) {
                out[0] = f32::from_le_bytes(*bytes);
            }
        }
        DType::F16 => match bytemuck::try_cast_slice::<u8, f16>(bytes) {
            Ok(halves) => halves.convert_to_f32_slice(out),
            Err(_) => blocks::<2, 1>(bytes, out).for_each(|(bytes, out)| out[0] = half_at(bytes, 0)),
        },
        DType::BF16 => {
            for (bytes, out) in blocks::<2, 1>(bytes, out) {
                out[0] = f32::from_bits(u32::from(u16::from_le_bytes(*bytes)) << 16);
            }
        }
        DType::Q8_0 => {
            for (block, out) in blocks::<34, 32>(bytes, out) {
                let scale = half_at(block, 0);
                for i in 0..32 {
                    out[i] = scale * f32::from(block[2 + i] as i8);
                }
            }
        }
        DType::Q4_0 => {
            for (block, out) in blocks::<18, 32>(bytes, out) {
                let scale = half_at(block, 0);
                affine(&nibbles(&block[2..]), scale, 8.0 * scale, out);
            }
        }
        DType::Q5_0 => {
            for (block, out) in blocks::<22, 32>(bytes, out) {
                let scale = half_at(block, 0);
                affine(&q5_0_codes(block), scale, 16.0 * scale, out);
            }
        }
        DType::Q4_K => {
            for (block, out) in blocks::<144, 256>(bytes, out) {
                decode_with_minimum(DType::Q4_K, block, out);
            }
        }
        DType::Q5_K => {
            for (block, out) in blocks::<176, 256>(bytes, out) {
                decode_with_minimum(DType::Q5_K, block, out);
            }
        }
        DType::Q6_K => {
            for (block, out) in blocks::<210, 256>(bytes, out) {
                let block_scale = half_at(block, 208);
                for (part, out) in out.as_chunks_mut::<32>().0.iter_mut().enumerate() {
                    let codes = k_codes(DType::Q6_K, block, part);
                    for half in 0..2 {
                        let scale = block_scale * f32::from(block[192 + 2 * part + half] as i8);
                        affine(&codes[16 * half..][..16], scale, 32.0 * scale, &mut out[16 * half..][..16]);
                    }
                }
            }
        }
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
            let (ours, theirs) = (half_at(&bits.to_le_bytes(), 0), f16::from_bits(bits).to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(), "{bits:#x}");
        }
    }
}
