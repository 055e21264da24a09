//! Encoding of values into weight types.

use super::DType;
use crate::error::{Result, bail, ensure};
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
