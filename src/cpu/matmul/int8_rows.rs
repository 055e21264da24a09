//! Products of quantised weights with a few rows of 8-bit activations. The commonest types have loops of their own.
//!
//! There are four sums, which take the units in turn. Each unit, or each half of one, adds its dot product times both
//! scales, and then its offset times the sum of the activations.

use super::rounded::RoundedRow;
use crate::cpu::simd::{Four, Simd, unrolled, vectorized};
use crate::cpu::weights::Matrix;
use crate::format::blocks::{UNIT, k_codes, k_scales_and_mins, nibbles, q5_0_codes, q8_0_codes};
use crate::format::{DType, coded};
use bytemuck::{Zeroable, cast};
use std::ops::Range;

vectorized! {
    /// Fills `out` with a row of products for each row of weights.
    pub fn products(x: &[RoundedRow], weight: &Matrix, rows: Range<usize>, out: &mut [f32]) {
        for (row, out) in rows.zip(out.chunks_exact_mut(x.len())) {
            let bytes = weight.row(row);
            for (out, x) in out.iter_mut().zip(x) {
                let [a, b, c, d] = match weight.dtype {
                    DType::Q8_0 => with_one_scale::<S, 34>(DType::Q8_0, bytes, x),
                    DType::Q4_0 => with_one_scale::<S, 18>(DType::Q4_0, bytes, x),
                    DType::Q5_0 => with_one_scale::<S, 22>(DType::Q5_0, bytes, x),
                    DType::Q4_K => with_minimums::<S, 144>(DType::Q4_K, bytes, x),
                    DType::Q5_K => with_minimums::<S, 176>(DType::Q5_K, bytes, x),
                    DType::Q6_K => q6_k::<S>(bytes, x),
                    dtype => of_any_type::<S>(dtype, bytes, x),
                };
                *out = a + b + c + d;
            }
        }
    }
}

const ZEROS: Four = [0.0, 0.0, 0.0, 0.0];

#[inline(always)]
fn splat(value: f32) -> Four {
    [value, value, value, value]
}

#[inline(always)]
fn times<S: Simd>(a: Four, b: Four) -> Four {
    // Adding this changes no number, so the compiler leaves it out.
    S::mul_add_four(a, b, splat(-0.0))
}

/// The values of the four units of this group.
#[inline(always)]
fn four_at(values: &[f32], group: usize) -> Four {
    values.as_chunks().0[group]
}

/// Adds the dot products of whole units, times both scales.
#[inline(always)]
fn add_units<S: Simd>(sums: Four, dots: [S::UnitDots; 4], scales: Four, x_scales: Four) -> Four {
    let [low, high] = S::by_halves(dots);
    S::mul_add_four(S::mul_add_four(low, splat(1.0), high), times::<S>(scales, x_scales), sums)
}

/// Adds each half with its own scale and offset.
#[inline(always)]
fn add_halves<S: Simd>(
    mut sums: Four,
    dots: [S::UnitDots; 4],
    [scales, offsets]: [[Four; 2]; 2],
    x: &RoundedRow,
    group: usize,
) -> Four {
    let dots = S::by_halves(dots);
    unrolled!(half in [0, 1] {
        sums = S::mul_add_four(dots[half], times::<S>(scales[half], four_at(&x.scales, group)), sums);
        sums = S::mul_add_four(offsets[half], four_at(&x.half_sums[half], group), sums);
    });
    sums
}

/// The processor's own prefetcher stops at the end of each page of memory.
#[inline(always)]
fn prefetch_after<S: Simd>(block: &[u8]) {
    for line in 0..block.len().div_ceil(64) {
        S::prefetch(block.as_ptr().wrapping_add(2048 + 64 * line));
    }
}

#[inline(always)]
fn with_one_scale<S: Simd, const BYTES: usize>(dtype: DType, bytes: &[u8], x: &RoundedRow) -> Four {
    let (groups, rest) = bytes.as_chunks::<BYTES>().0.as_chunks::<4>();
    let mut sums = ZEROS;
    for (group, blocks) in groups.iter().enumerate() {
        prefetch_after::<S>(blocks.as_flattened());
        sums = add_blocks::<S, BYTES>(dtype, sums, [&blocks[0], &blocks[1], &blocks[2], &blocks[3]], x, group);
    }
    if let Some(last) = rest.last() {
        // The last block stands in for any that the group lacks, and meets zeros.
        sums =
            add_blocks::<S, BYTES>(dtype, sums, [&rest[0], rest.get(1).unwrap_or(last), last, last], x, groups.len());
    }
    sums
}

#[inline(always)]
fn add_blocks<S: Simd, const BYTES: usize>(
    dtype: DType,
    sums: Four,
    blocks: [&[u8; BYTES]; 4],
    x: &RoundedRow,
    group: usize,
) -> Four {
    let codes = &x.codes.as_chunks::<4>().0[group];
    let mut dots = <[S::UnitDots; 4]>::zeroed();
    unrolled!(at in [0, 1, 2, 3] {
        dots[at] = match dtype {
            DType::Q4_0 => S::unit_dots::<true>(nibbles(&blocks[at][2..]), &codes[at]),
            DType::Q5_0 => S::unit_dots::<true>(q5_0_codes(blocks[at]), &codes[at]),
            _ => S::unit_dots::<false>(q8_0_codes(blocks[at]), &codes[at]),
        };
    });
    let scales = S::four_of_halves([blocks[0], blocks[1], blocks[2], blocks[3]]);
    let sums = add_units::<S>(sums, dots, scales, four_at(&x.scales, group));
    let zero = match dtype {
        DType::Q4_0 => 8.0,
        DType::Q5_0 => 16.0,
        _ => return sums,
    };
    S::mul_add_four(times::<S>(splat(zero), scales), four_at(&x.sums, group), sums)
}

/// Of the first or the second four units of a K-quant block.
#[inline(always)]
fn k_dots<S: Simd>(dtype: DType, block: &[u8], side: usize, x: &RoundedRow, group: usize) -> [S::UnitDots; 4] {
    let codes = &x.codes.as_chunks::<4>().0[group];
    let mut dots = <[S::UnitDots; 4]>::zeroed();
    unrolled!(at in [0, 1, 2, 3] {
        dots[at] = S::unit_dots::<true>(k_codes(dtype, block, 4 * side + at), &codes[at]);
    });
    dots
}

#[inline(always)]
fn with_minimums<S: Simd, const BYTES: usize>(dtype: DType, bytes: &[u8], x: &RoundedRow) -> Four {
    let mut sums = ZEROS;
    for (index, block) in bytes.as_chunks::<BYTES>().0.iter().enumerate() {
        prefetch_after::<S>(block);
        let [scales, minimums]: [[[u8; 4]; 2]; 2] = cast(k_scales_and_mins(block));
        let (scale, minimum) = (splat(S::half_at(block, 0)), splat(S::half_at(block, 2)));
        unrolled!(side in [0, 1] {
            let group = 2 * index + side;
            let scales = times::<S>(scale, S::four_of_bytes(scales[side]));
            sums = add_units::<S>(sums, k_dots::<S>(dtype, block, side, x, group), scales, four_at(&x.scales, group));
            sums = S::mul_add_four(times::<S>(minimum, S::four_of_bytes(minimums[side])), four_at(&x.sums, group), sums);
        });
    }
    sums
}

#[inline(always)]
fn q6_k<S: Simd>(bytes: &[u8], x: &RoundedRow) -> Four {
    let mut sums = ZEROS;
    for (index, block) in bytes.as_chunks::<210>().0.iter().enumerate() {
        prefetch_after::<S>(block);
        let factor = splat(S::half_at(block, 208));
        unrolled!(side in [0, 1] {
            let group = 2 * index + side;
            let [a, b, c, d] = S::four_of_bytes(block[192..].as_chunks().0[2 * side]);
            let [e, f, g, h] = S::four_of_bytes(block[192..].as_chunks().0[2 * side + 1]);
            let scales = [times::<S>(factor, [a, c, e, g]), times::<S>(factor, [b, d, f, h])];
            let offsets = [times::<S>(splat(32.0), scales[0]), times::<S>(splat(32.0), scales[1])];
            sums = add_halves::<S>(sums, k_dots::<S>(DType::Q6_K, block, side, x, group), [scales, offsets], x, group);
        });
    }
    sums
}

#[inline(always)]
fn of_any_type<S: Simd>(dtype: DType, bytes: &[u8], x: &RoundedRow) -> Four {
    let parts = dtype.block_values() / UNIT;
    let units = bytes.len() / dtype.block_bytes() * parts;
    let mut sums = ZEROS;
    let mut dots = <[S::UnitDots; 4]>::zeroed();
    let [mut scales, mut offsets] = [[ZEROS; 2]; 2];
    for (index, block) in bytes.chunks_exact(dtype.block_bytes()).enumerate() {
        for (part, at) in (0..parts).zip(index * parts..) {
            let unit = coded::unit(dtype, block, part);
            let (group, place) = (at / 4, at % 4);
            dots[place] = S::unit_dots::<false>(unit.codes, &x.codes[at]);
            [scales[0][place], scales[1][place]] = unit.scales;
            [offsets[0][place], offsets[1][place]] = unit.offsets;
            // What a short last group has left from the one before meets zeros.
            if place < 3 && at + 1 < units {
                continue;
            }
            if coded::is_scaled_in_halves(dtype) {
                sums = add_halves::<S>(sums, dots, [scales, offsets], x, group);
            } else {
                sums = add_units::<S>(sums, dots, scales[0], four_at(&x.scales, group));
                sums = S::mul_add_four(offsets[0], four_at(&x.sums, group), sums);
            }
        }
    }
    sums
}
