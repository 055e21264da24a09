//! Products of quantised weights with a few rows of 8-bit activations. The commonest types have loops of their own.

use super::rounded::RoundedRow;
use crate::cpu::simd::{Simd, unrolled, vectorized};
use crate::cpu::weights::Matrix;
use crate::format::blocks::{UNIT, k_codes, k_scales_and_mins, less, nibbles, q5_0_codes, q8_0_codes};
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
fn total<S: Simd>(sums: [S::Partials; 2]) -> f32 {
    let mut four = [0.0; 4];
    for quad in cast_slice::<_, [f32; 4]>(&sums) {
        four = [four[0] + quad[0], four[1] + quad[1], four[2] + quad[2], four[3] + quad[3]];
    }
    (four[0] + four[2]) + (four[1] + four[3])
}

/// The processor's own prefetcher stops at the end of each page of memory.
#[inline(always)]
fn prefetch_after<S: Simd>(block: &[u8]) {
    for line in 0..block.len().div_ceil(64) {
        S::prefetch(block.as_ptr().wrapping_add(2048 + 64 * line));
    }
}

#[inline(always)]
fn with_one_scale<S: Simd, const BYTES: usize>(dtype: DType, bytes: &[u8], x: &RoundedRow) -> f32 {
    // Two sums take turns, which hides the latency of the multiply-add.
    let mut sums = [S::Partials::zeroed(); 2];
    for ((block, x), scale) in bytes.as_chunks::<BYTES>().0.iter().zip(&x.codes).zip(&x.scales) {
        prefetch_after::<S>(block);
        let codes = match dtype {
            DType::Q4_0 => less(nibbles(&block[2..]), 8),
            DType::Q5_0 => less(q5_0_codes(block), 16),
            _ => q8_0_codes(block),
        };
        sums = [sums[1], S::add_unit::<false>(sums[0], codes, x, [S::half_at(block, 0) * scale; 2])];
    }
    total::<S>(sums)
}

#[inline(always)]
fn with_minimums<S: Simd, const BYTES: usize>(dtype: DType, bytes: &[u8], x: &RoundedRow) -> f32 {
    let mut sums = [S::Partials::zeroed(); 2];
    let mut offsets = [0.0; 8];
    let inputs = x.codes.as_chunks::<8>().0.iter().zip(x.scales.as_chunks().0).zip(x.totals.as_chunks().0);
    for (block, ((x, x_scales), x_totals)) in bytes.as_chunks::<BYTES>().0.iter().zip(inputs) {
        prefetch_after::<S>(block);
        let [scales, minimums] = k_scales_and_mins(block);
        let scales = S::add_scaled_bytes([0.0; 8], scales, S::half_at(block, 0), x_scales);
        offsets = S::add_scaled_bytes(offsets, minimums, S::half_at(block, 2), x_totals);
        // Read from memory, a scale is broadcast by its load.
        let scales = std::hint::black_box(&scales);
        unrolled!(part in [0, 1, 2, 3, 4, 5, 6, 7] {
            sums[part % 2] = S::add_unit::<true>(sums[part % 2], k_codes(dtype, block, part), &x[part], [scales[part]; 2]);
        });
    }
    total::<S>(sums) - offsets.iter().sum::<f32>()
}

#[inline(always)]
fn q6_k<S: Simd>(bytes: &[u8], x: &RoundedRow) -> f32 {
    let mut sums = [S::Partials::zeroed(); 2];
    let mut offsets = [0.0; 8];
    let inputs =
        x.codes.as_chunks::<8>().0.iter().zip(x.half_scales.as_chunks::<16>().0).zip(x.sums.as_chunks::<8>().0);
    for (block, ((x, x_scales), x_sums)) in bytes.as_chunks::<210>().0.iter().zip(inputs) {
        prefetch_after::<S>(block);
        let factor = S::half_at(block, 208);
        let mut scales = [[0.0; 8]; 2];
        unrolled!(half in [0, 1] {
            let bytes = block[192..].as_chunks().0[half];
            scales[half] = S::add_scaled_bytes([0.0; 8], bytes, factor, &x_scales.as_chunks().0[half]);
            offsets = S::add_scaled_bytes(offsets, bytes, factor, &x_sums.as_flattened().as_chunks().0[half]);
        });
        let scales = std::hint::black_box(&scales).as_flattened().as_chunks::<2>().0;
        unrolled!(part in [0, 1, 2, 3, 4, 5, 6, 7] {
            sums[part % 2] = S::add_unit::<true>(sums[part % 2], k_codes(DType::Q6_K, block, part), &x[part], scales[part]);
        });
    }
    total::<S>(sums) - 32.0 * offsets.iter().sum::<f32>()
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
    total::<S>([sums, Zeroable::zeroed()]) - offset
}
