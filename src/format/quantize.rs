//! Encoding of values into weight types.

use super::DType;
use crate::error::{Result, bail, ensure};
use crate::random::Random;
use half::{bf16, f16};

fn narrow(value: f32, dtype: DType) -> Result<[u8; 2]> {
    let half = f16::from_f32(value);
    ensure!(half.is_finite(), InvalidModel, "holds a NaN or a value too large for {dtype}");
    Ok(half.to_le_bytes())
}

/// The value of the largest magnitude, with its sign, or a NaN if there is one.
fn extreme(block: &[f32]) -> f32 {
    block.iter().fold(0.0, |best: f32, &value| if value.abs() > best.abs() || value.is_nan() { value } else { best })
}

fn inverse(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}

/// Rounds as ggml's reference quantisers do, so that files equal `llama-quantize`'s.
pub fn encode(dtype: DType, values: &[f32]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(dtype.bytes(values.len()));
    match dtype {
        DType::F32 => bytes.extend_from_slice(bytemuck::cast_slice(values)),
        DType::BF16 => bytes.extend(values.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes())),
        DType::F16 => {
            for &value in values {
                bytes.extend(narrow(value, dtype)?);
            }
        }
        DType::Q8_0 => {
            for block in values.chunks_exact(32) {
                let scale = extreme(block).abs() / 127.0;
                bytes.extend(narrow(scale, dtype)?);
                let factor = inverse(scale);
                bytes.extend(block.iter().map(|value| (value * factor).round() as i8 as u8));
            }
        }
        DType::Q4_0 => {
            for block in values.chunks_exact(32) {
                let scale = extreme(block) / -8.0;
                bytes.extend(narrow(scale, dtype)?);
                let factor = inverse(scale);
                let code = |i: usize| ((block[i] * factor + 8.5) as u8).min(15);
                bytes.extend((0..16).map(|i| code(i) | code(i + 16) << 4));
            }
        }
        _ => bail!(Unsupported, "Weft cannot quantise to {dtype}"),
    }
    Ok(bytes)
}

/// `count` random values of about the given deviation. Blocks get random bits, so every code occurs.
pub fn random_values(dtype: DType, count: usize, deviation: f32, random: &mut Random) -> Vec<u8> {
    // For each f16 factor of a block: its offset, and the deviation that the values have when it is 1.
    let factors: &[(usize, f32)] = match dtype {
        DType::F32 | DType::F16 | DType::BF16 => {
            return encode(dtype, &random.normals(count, 0.0, deviation)).unwrap_or_default();
        }
        DType::Q8_0 => &[(0, 74.0)],
        DType::Q4_0 => &[(0, 4.6)],
        DType::Q5_0 => &[(0, 9.2)],
        DType::Q4_K => &[(0, 260.0), (2, 260.0 / 7.5)],
        DType::Q5_K => &[(0, 530.0), (2, 530.0 / 15.5)],
        DType::Q6_K => &[(208, 1370.0)],
    };
    let mut bytes = vec![0; dtype.bytes(count)];
    random.fill(&mut bytes);
    for block in bytes.chunks_exact_mut(dtype.block_bytes()) {
        let sign = if random.bits() & 1 == 0 { 1.0 } else { -1.0 };
        let size = sign * deviation * (1.0 + 0.1 * random.normal());
        for &(offset, spread) in factors {
            block[offset..offset + 2].copy_from_slice(&f16::from_f32(size / spread).to_le_bytes());
        }
    }
    bytes
}
