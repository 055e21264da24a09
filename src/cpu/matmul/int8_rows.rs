//! Products of quantised weights with a few rows of 8-bit activations. The commonest types have loops of their own.

use super::rounded::RoundedRow;
use crate::cpu::loops::mul_add;
use crate::cpu::simd::{Simd, unrolled, vectorized};
use crate::cpu::weights::Matrix;
use crate::format::blocks::{UNIT, k_codes, k_scales_and_mins, nibbles, q5_0_codes, q8_0_codes};
use crate::format::{DType, coded};
use bytemuck::{Zeroable, cast_slice};
use std::ops::Range;

vectorized! {
    /// Fills `out` with a row of products for each row of weights.
    pub fn products(x: &[RoundedRow], weight: &Matrix, rows: Range<usize>, out: &mut [f32]) {
        for (row, out) in rows.zip(out.chunks_exact_mut(x.len())) {
            let bytes = weight.row(row);
            for (out, x) in out.iter_mut().zip(x) {
                *out = match weight.dtype {
                    DType::Q8_0 => with_one_scale::<S, 34>(DType::Q8_0, bytes, x),
                    DType::Q4_0 => with_one_scale::<S, 18>(DType::Q4_0, bytes, x),
                    DType::Q5_0 => with_one_scale::<S, 22>(DType::Q5_0, bytes, x),
                    DType::Q4_K => with_minimums::<S, 144>(DType::Q4_K, bytes, x),
                    DType::Q5_K => with_minimums::<S, 176>(DType::Q5_K, bytes, x),
                    DType::Q6_K => q6_k::<S>(bytes, x),
                    dtype => of_any_type::<S>(dtype, bytes, x),
                };
            }
        }
    }
}

#[inline(always)]
fn total<S: Simd>(sums: S::Partials) -> f32 {
    cast_slice::<_, f32>(&[sums]).iter().sum()
}

#[inline(always)]
fn centered(mut codes: [u8; UNIT], zero: u8) -> [u8; UNIT] {
    // Eight to a word. The high bits keep a byte from borrowing from the next.
    const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
    let zeros = u64::from_ne_bytes([zero; 8]);
    unrolled!(at in [0, 1, 2, 3] {
        let octet = &mut codes.as_chunks_mut().0[at];
        *octet = (((u64::from_ne_bytes(*octet) | HIGH_BITS) - zeros) ^ HIGH_BITS).to_ne_bytes();
    });
    codes
}

#[inline(always)]
fn with_one_scale<S: Simd, const BYTES: usize>(dtype: DType, bytes: &[u8], x: &RoundedRow) -> f32 {
    // Two sums take turns, which hides the latency of the multiply-add.
    let mut sums = [S::Partials::zeroed(); 2];
    for ((block, x), scale) in bytes.as_chunks::<BYTES>().0.iter().zip(&x.codes).zip(&x.scales) {
        let codes = match dtype {
            DType::Q4_0 => centered(nibbles(&block[2..]), 8),
            DType::Q5_0 => centered(q5_0_codes(block), 16),
            _ => q8_0_codes(block),
        };
        sums = [sums[1], S::add_unit::<false>(sums[0], codes, x, [S::half_at(block, 0) * scale; 2])];
    }
    total::<S>(sums[0]) + total::<S>(sums[1])
}

#[inline(always)]
fn with_minimums<S: Simd, const BYTES: usize>(dtype: DType, bytes: &[u8], x: &RoundedRow) -> f32 {
    let mut sums = [S::Partials::zeroed(); 2];
    let mut offsets = [0.0; 8];
    let inputs = x.codes.as_chunks::<8>().0.iter().zip(x.scales.as_chunks::<8>().0).zip(x.sums.as_chunks::<8>().0);
    for (block, ((x, x_scales), x_sums)) in bytes.as_chunks::<BYTES>().0.iter().zip(inputs) {
        let [codes, minimums] = k_scales_and_mins(block);
        let factors = [S::half_at(block, 0), S::half_at(block, 2)];
        let mut scales = [0.0; 8];
        for part in 0..8 {
            scales[part] = factors[0] * f32::from(codes[part]) * x_scales[part];
            let minimum = factors[1] * f32::from(minimums[part]);
            offsets[part] = mul_add::<S>(minimum, x_sums[part][0] + x_sums[part][1], offsets[part]);
        }
        // Read from memory, a scale is broadcast by its load.
        let scales = std::hint::black_box(&scales);
        unrolled!(part in [0, 1, 2, 3, 4, 5, 6, 7] {
            sums[part % 2] = S::add_unit::<true>(sums[part % 2], k_codes(dtype, block, part), &x[part], [scales[part]; 2]);
        });
    }
    total::<S>(sums[0]) + total::<S>(sums[1]) - offsets.iter().sum::<f32>()
}

#[inline(always)]
fn q6_k<S: Simd>(bytes: &[u8], x: &RoundedRow) -> f32 {
    let mut sums = [S::Partials::zeroed(); 2];
    let mut offsets = [0.0; 16];
    let inputs = x.codes.as_chunks::<8>().0.iter().zip(x.scales.as_chunks::<8>().0).zip(x.sums.as_chunks::<8>().0);
    for (block, ((x, x_scales), x_sums)) in bytes.as_chunks::<210>().0.iter().zip(inputs) {
        let factor = S::half_at(block, 208);
        let mut scales = [0.0; 16];
        for half in 0..16 {
            let scale = factor * f32::from(block[192 + half] as i8);
            scales[half] = scale * x_scales[half / 2];
            offsets[half] = mul_add::<S>(scale, x_sums.as_flattened()[half], offsets[half]);
        }
        let scales = std::hint::black_box(&scales).as_chunks::<2>().0;
        unrolled!(part in [0, 1, 2, 3, 4, 5, 6, 7] {
            sums[part % 2] = S::add_unit::<true>(sums[part % 2], k_codes(DType::Q6_K, block, part), &x[part], scales[part]);
        });
    }
    total::<S>(sums[0]) + total::<S>(sums[1]) - 32.0 * offsets.iter().sum::<f32>()
}

#[inline(always)]
fn of_any_type<S: Simd>(dtype: DType, bytes: &[u8], x: &RoundedRow) -> f32 {
    let parts = dtype.block_values() / UNIT;
    let mut sums = S::Partials::zeroed();
    let mut offset = 0.0;
    for (index, block) in bytes.chunks_exact(dtype.block_bytes()).enumerate() {
        for (part, at) in (0..parts).zip(index * parts..) {
            let unit = coded::unit(dtype, block, part);
            let scales = [unit.scales[0] * x.scales[at], unit.scales[1] * x.scales[at]];
            sums = S::add_unit::<false>(sums, unit.codes, &x.codes[at], scales);
            offset += unit.offsets[0] * x.sums[at][0] + unit.offsets[1] * x.sums[at][1];
        }
    }
    total::<S>(sums) - offset
}
