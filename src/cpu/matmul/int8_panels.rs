//! Products of quantised weights with panels of 8-bit activations, added up as `int8_rows` does it.

use super::rounded::RoundedRow;
use crate::cpu::math::{TILE_ROWS, Tile, add_tiles};
use crate::cpu::simd::{Aligned, Quads, Simd, unrolled, vectorized};
use crate::cpu::weights::Matrix;
use crate::format::DType;
use crate::format::blocks::{UNIT, for_each_coded_unit};
use crate::format::coded::is_scaled_in_halves;
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use std::ops::Range;

/// The bits of a type's codes, if they are few and unsigned.
fn small_code_bits(dtype: DType) -> Option<u32> {
    use DType::*;
    match dtype {
        Q1_0 | Q2_0 | TQ1_0 | TQ2_0 | Q2_K | Q3_K | Q4_0 | Q4_1 | Q4_K => Some(4),
        Q5_0 | Q5_1 | Q5_K => Some(5),
        _ => None,
    }
}

#[inline(always)]
fn takes_pairs<S: Simd>(dtype: DType) -> bool {
    S::QUADS == Quads::None || !S::has_quads() || (S::QUADS == Quads::Small && small_code_bits(dtype).is_none())
}

/// Whether 128 is added to each code, so that none is negative.
#[inline(always)]
fn is_shifted<S: Simd>(dtype: DType) -> bool {
    S::QUADS == Quads::Unsigned && small_code_bits(dtype).is_none()
}

/// Rows of input, one in each lane.
#[derive(Default)]
pub struct Panel {
    /// A vector for each two or four columns.
    codes: Aligned,
    /// A vector for each unit.
    scales: Aligned,
    /// A vector for each unit, or for each half of one where the weights are scaled in halves.
    sums: Aligned,
    /// Likewise, the sums of the codes, where those of the weights are shifted.
    code_sums: Aligned,
}

impl Panel {
    #[inline(always)]
    pub fn new<S: Simd>(x: &[f32], weight: &Matrix) -> Self {
        let in_pairs = takes_pairs::<S>(weight.dtype);
        let vectors = |columns_each: usize| Aligned::new(weight.columns / columns_each * S::LANES);
        let codes = vectors(if in_pairs { 2 } else { 4 });
        let span = if is_scaled_in_halves(weight.dtype) { UNIT / 2 } else { UNIT };
        let mut panel = Self { codes, scales: vectors(UNIT), sums: vectors(span), code_sums: vectors(span) };
        let mut widened = vec![0; if in_pairs { weight.columns } else { 0 }];
        for (lane, row) in x.chunks_exact(weight.columns).map(RoundedRow::new).enumerate() {
            if in_pairs {
                widen(cast_slice(&row.codes), &mut widened);
                fill_lane::<S, _>(&mut panel.codes, lane, &widened);
            } else {
                fill_lane::<S, _>(&mut panel.codes, lane, &row.codes);
            }
            fill_lane::<S, _>(&mut panel.scales, lane, &row.scales);
            if span == UNIT {
                fill_lane::<S, _>(&mut panel.sums, lane, &row.sums);
            } else {
                let [low, high] = &row.half_sums;
                let sums = Vec::from_iter(low.iter().zip(high).map(|(low, high)| [*low, *high]));
                fill_lane::<S, _>(&mut panel.sums, lane, &sums);
            }
            if is_shifted::<S>(weight.dtype) {
                let sum = |codes: &[i8]| codes.iter().map(|&code| i32::from(code)).sum::<i32>() as f32;
                let sums = Vec::from_iter(row.codes.as_flattened().chunks_exact(span).map(sum));
                fill_lane::<S, _>(&mut panel.code_sums, lane, &sums);
            }
        }
        panel
    }
}

#[inline(always)]
fn fill_lane<S: Simd, T: Pod>(vectors: &mut Aligned, lane: usize, values: &[T]) {
    for (vector, word) in vectors.view_mut().chunks_exact_mut(S::LANES).zip(cast_slice::<_, [u8; 4]>(values)) {
        vector[lane] = *word;
    }
}

#[inline(always)]
fn widen(codes: &[i8], widened: &mut [i16]) {
    for (wide, code) in widened.iter_mut().zip(codes) {
        *wide = i16::from(*code);
    }
}

/// The weights of a tile, by row and then by unit.
struct Weights {
    codes: Vec<[u8; UNIT]>,
    /// The same codes, where they are taken in pairs.
    widened: Vec<i16>,
    scales: Vec<[f32; 2]>,
    offsets: Vec<[f32; 2]>,
    dtype: DType,
    has_offsets: bool,
}

impl Weights {
    fn new(weight: &Matrix, in_pairs: bool) -> Self {
        let units = TILE_ROWS * weight.columns / UNIT;
        Self {
            codes: vec![[0; UNIT]; units],
            widened: vec![0; if in_pairs { units * UNIT } else { 0 }],
            scales: vec![[0.0; 2]; units],
            offsets: vec![[0.0; 2]; units],
            dtype: weight.dtype,
            has_offsets: false,
        }
    }

    /// The last of `rows` stands in for any that the tile lacks.
    #[inline(always)]
    fn decode<S: Simd>(&mut self, weight: &Matrix, rows: Range<usize>) {
        for row in 0..TILE_ROWS {
            let first = row * weight.columns / UNIT;
            let (codes, scales, offsets) =
                (&mut self.codes[first..], &mut self.scales[first..], &mut self.offsets[first..]);
            for_each_coded_unit(
                weight.dtype,
                weight.row((rows.start + row).min(rows.end - 1)),
                #[inline(always)]
                |at, unit| (codes[at], scales[at], offsets[at]) = (unit.codes, unit.scales, unit.offsets),
            );
        }
        widen(cast_slice(&self.codes), &mut self.widened);
        if is_shifted::<S>(weight.dtype) {
            self.codes.as_flattened_mut().iter_mut().for_each(|code| *code ^= 128);
        }
        self.has_offsets = self.offsets.as_flattened().iter().fold(false, |any, offset| any | (*offset != 0.0));
    }

    /// The exact dot products over these words of each row.
    #[inline(always)]
    fn dots<S: Simd, const PAIRS: bool>(codes: &[[u8; 4]], x: &[S::Words], first: usize, words: usize) -> Tile<S> {
        assert!(words > 0 && first + words <= x.len() && TILE_ROWS * x.len() <= codes.len());
        let mut dots = <[S::Words; TILE_ROWS]>::zeroed();
        // SAFETY: the lengths were checked just above. A build for size would check them at each word.
        unsafe {
            let mut lanes = x.as_ptr().add(first);
            let mut word = codes.as_ptr().add(first);
            let end = lanes.add(words);
            loop {
                unrolled!(row in [0, 1, 2, 3] {
                    dots[row] = S::add_dots::<PAIRS>(dots[row], i32::from_ne_bytes(*word.add(row * x.len())), *lanes);
                });
                (lanes, word) = (lanes.add(1), word.add(1));
                if lanes == end {
                    break;
                }
            }
        }
        let mut floats = Tile::<S>::zeroed();
        unrolled!(row in [0, 1, 2, 3] {
            floats[row] = S::to_floats::<PAIRS>(dots[row]);
        });
        floats
    }

    /// A unit is one span, or two if it is scaled in halves.
    #[inline(always)]
    fn times<S: Simd, const PAIRS: bool, const SPANS: usize>(&self, panel: &Panel) -> Tile<S> {
        let x = panel.codes.view::<S::Words>();
        let x_scales = panel.scales.view::<S::Floats>();
        let x_sums = panel.sums.view::<S::Floats>();
        let code_sums = panel.code_sums.view::<S::Floats>();
        let codes: &[[u8; 4]] = if PAIRS { cast_slice(&self.widened) } else { cast_slice(&self.codes) };
        let (scales, offsets) = (self.scales.as_slice(), self.offsets.as_slice());
        let units = x_scales.len();
        let words = (if PAIRS { 16 } else { 8 }) / SPANS;
        let would_overflow = !PAIRS && S::QUADS == Quads::Small && small_code_bits(self.dtype) == Some(5);
        let is_shifted = is_shifted::<S>(self.dtype);

        let mut all_sums = <[Tile<S>; 4]>::zeroed();
        for span in 0..units * SPANS {
            let (unit, half) = (span / SPANS, span % SPANS);
            let first = span * words;
            let mut dots = match would_overflow {
                true => add_tiles::<S>(
                    Self::dots::<S, PAIRS>(codes, x, first, words / 2),
                    Self::dots::<S, PAIRS>(codes, x, first + words / 2, words / 2),
                ),
                false => Self::dots::<S, PAIRS>(codes, x, first, words),
            };
            let sums = &mut all_sums[unit % 4];
            unrolled!(row in [0, 1, 2, 3] {
                if is_shifted {
                    dots[row] = S::mul_add(S::splat(-128.0), code_sums[span], dots[row]);
                }
                let scale = S::mul(S::splat(scales[row * units + unit][half]), x_scales[unit]);
                let mut sum = S::mul_add(dots[row], scale, sums[row]);
                if self.has_offsets {
                    sum = S::mul_add(S::splat(offsets[row * units + unit][half]), x_sums[span], sum);
                }
                sums[row] = sum;
            });
        }
        let [a, b, c, d] = all_sums;
        add_tiles::<S>(add_tiles::<S>(add_tiles::<S>(a, b), c), d)
    }
}

#[inline(always)]
pub fn products_with<S: Simd>(panels: &[Panel], weight: &Matrix, rows: Range<usize>, out: &mut [f32]) {
    let out: &mut [S::Floats] = cast_slice_mut(out);
    let in_pairs = takes_pairs::<S>(weight.dtype);
    let mut tile = Weights::new(weight, in_pairs);
    for (first, out) in rows.clone().step_by(TILE_ROWS).zip(out.chunks_exact_mut(TILE_ROWS * panels.len())) {
        tile.decode::<S>(weight, first..rows.end);
        for (at, panel) in panels.iter().enumerate() {
            let sums = match (in_pairs, is_scaled_in_halves(weight.dtype)) {
                (true, true) => tile.times::<S, true, 2>(panel),
                (true, false) => tile.times::<S, true, 1>(panel),
                (false, true) => tile.times::<S, false, 2>(panel),
                (false, false) => tile.times::<S, false, 1>(panel),
            };
            out.chunks_exact_mut(panels.len()).zip(sums).for_each(|(out, sums)| out[at] = sums);
        }
    }
}

vectorized! {
    pub fn pack(x: &[f32], weight: &Matrix) -> Panel {
        Panel::new::<S>(x, weight)
    }
}

vectorized! {
    /// Fills `out` with a row of products for each row of weights.
    pub fn products(panels: &[Panel], weight: &Matrix, rows: Range<usize>, out: &mut [f32]) {
        products_with::<S>(panels, weight, rows, out);
    }
}
