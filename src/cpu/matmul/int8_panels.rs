//! Products of quantised weights with panels of 8-bit activations.

use super::rounded::RoundedRow;
use crate::cpu::math::{TILE_ROWS, Tile, add_rows_to_tile};
use crate::cpu::simd::{Aligned, Quads, Simd, unrolled, vectorized};
use crate::cpu::weights::Matrix;
use crate::format::DType;
use crate::format::blocks::{UNIT, for_each_coded_unit};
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
    S::QUADS == Quads::None || (S::QUADS == Quads::Small && small_code_bits(dtype).is_none())
}

/// Rows of input, one in each lane.
#[derive(Default)]
pub struct Panel {
    /// A vector for each two or four columns.
    codes: Aligned,
    /// A vector for each unit.
    scales: Aligned,
    /// A vector for each half of a unit, negated.
    sums: Aligned,
}

impl Panel {
    #[inline(always)]
    pub fn new<S: Simd>(x: &[f32], weight: &Matrix) -> Self {
        let in_pairs = takes_pairs::<S>(weight.dtype);
        let vectors = |columns_each: usize| Aligned::new(weight.columns / columns_each * S::LANES);
        let codes = vectors(if in_pairs { 2 } else { 4 });
        let mut panel = Self { codes, scales: vectors(UNIT), sums: vectors(UNIT / 2) };
        let mut widened = vec![0; if in_pairs { weight.columns } else { 0 }];
        for (lane, mut row) in x.chunks_exact(weight.columns).map(RoundedRow::new).enumerate() {
            if in_pairs {
                widen(cast_slice(&row.codes), &mut widened);
                fill_lane::<S, _>(&mut panel.codes, lane, &widened);
            } else {
                fill_lane::<S, _>(&mut panel.codes, lane, &row.codes);
            }
            row.sums.as_flattened_mut().iter_mut().for_each(|sum| *sum = -*sum);
            fill_lane::<S, _>(&mut panel.scales, lane, &row.scales);
            fill_lane::<S, _>(&mut panel.sums, lane, &row.sums);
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
    /// Whether each half of a unit is scaled alone.
    in_halves: bool,
    has_offsets: bool,
}

impl Weights {
    fn new(columns: usize, in_pairs: bool) -> Self {
        let units = TILE_ROWS * columns / UNIT;
        Self {
            codes: vec![[0; UNIT]; units],
            widened: vec![0; if in_pairs { units * UNIT } else { 0 }],
            scales: vec![[0.0; 2]; units],
            offsets: vec![[0.0; 2]; units],
            in_halves: false,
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
        let bits = small_code_bits(weight.dtype);
        if S::QUADS == Quads::Unsigned && bits.is_none() {
            self.make_unsigned();
        }
        let would_overflow = S::QUADS == Quads::Small && bits == Some(5);
        self.in_halves = self.scales.iter().fold(would_overflow, |any, [low, high]| any | (low != high));
        self.has_offsets = self.offsets.as_flattened().iter().fold(false, |any, offset| any | (*offset != 0.0));
    }

    /// Adds 128 to each code, and takes it away again in the offsets.
    #[inline(always)]
    fn make_unsigned(&mut self) {
        self.codes.as_flattened_mut().iter_mut().for_each(|code| *code ^= 128);
        for (offset, scale) in self.offsets.as_flattened_mut().iter_mut().zip(self.scales.as_flattened()) {
            *offset += 128.0 * scale;
        }
    }

    #[inline(always)]
    fn times<S: Simd, const PAIRS: bool>(&self, panel: &Panel) -> Tile<S> {
        let x = panel.codes.view::<S::Words>();
        let x_scales = panel.scales.view::<S::Floats>();
        let codes: &[[u8; 4]] = if PAIRS { cast_slice(&self.widened) } else { cast_slice(&self.codes) };
        let scales = self.scales.as_flattened();
        let halves = 2 * x_scales.len();
        let step = if self.in_halves { 1 } else { 2 };
        let words = step * if PAIRS { 8 } else { 4 };

        let mut sums = Tile::<S>::zeroed();
        for (group, own_x) in x.chunks_exact(words).enumerate() {
            let mut rows = [codes; TILE_ROWS];
            unrolled!(row in [0, 1, 2, 3] {
                rows[row] = &codes[row * x.len() + group * words..][..own_x.len()];
            });
            let mut dots = [S::Words::zeroed(); TILE_ROWS];
            for (at, x) in own_x.iter().enumerate() {
                unrolled!(row in [0, 1, 2, 3] {
                    dots[row] = S::add_dots::<PAIRS>(dots[row], i32::from_ne_bytes(rows[row][at]), *x);
                });
            }
            let half = group * step;
            unrolled!(row in [0, 1, 2, 3] {
                let scale = S::mul(S::splat(scales[row * halves + half]), x_scales[half / 2]);
                sums[row] = S::mul_add(S::to_floats::<PAIRS>(dots[row]), scale, sums[row]);
            });
        }
        if self.has_offsets {
            add_rows_to_tile::<S>(&mut sums, self.offsets.as_flattened(), halves, panel.sums.view());
        }
        sums
    }
}

#[inline(always)]
pub fn products_with<S: Simd>(panels: &[Panel], weight: &Matrix, rows: Range<usize>, out: &mut [f32]) {
    let out: &mut [S::Floats] = cast_slice_mut(out);
    let in_pairs = takes_pairs::<S>(weight.dtype);
    let mut tile = Weights::new(weight.columns, in_pairs);
    for (first, out) in rows.clone().step_by(TILE_ROWS).zip(out.chunks_exact_mut(TILE_ROWS * panels.len())) {
        tile.decode::<S>(weight, first..rows.end);
        for (at, panel) in panels.iter().enumerate() {
            let sums = if in_pairs { tile.times::<S, true>(panel) } else { tile.times::<S, false>(panel) };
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
