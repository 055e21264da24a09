//! Products of quantised weights with panels of 8-bit activations, added up as `int8_rows` does it.

use super::rounded::RoundedRow;
use crate::cpu::loops::widen;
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
        // All lanes use one row, since wasm's threads wait for each other to allocate.
        let mut row = RoundedRow::zeros(weight.columns);
        for (lane, values) in x.chunks_exact(weight.columns).enumerate() {
            row.set(values);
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

/// A panel's lists as vectors. In a build for size, each cast is a call, so a task makes them once.
struct PanelView<'a, S: Simd> {
    codes: &'a [S::Words],
    scales: &'a [S::Floats],
    sums: &'a [S::Floats],
    code_sums: &'a [S::Floats],
}

impl<'a, S: Simd> PanelView<'a, S> {
    fn new(Panel { codes, scales, sums, code_sums }: &'a Panel) -> Self {
        Self { codes: codes.view(), scales: scales.view(), sums: sums.view(), code_sums: code_sums.view() }
    }
}

#[inline(always)]
fn fill_lane<S: Simd, T: Pod>(vectors: &mut Aligned, lane: usize, values: &[T]) {
    for (vector, word) in vectors.view_mut().chunks_exact_mut(S::LANES).zip(cast_slice::<_, [u8; 4]>(values)) {
        vector[lane] = *word;
    }
}

/// What the rows of a tile have for one span. A unit is one span, or two if it is scaled in halves.
#[derive(Clone, Copy, Default)]
struct Factors {
    scales: [f32; TILE_ROWS],
    offsets: [f32; TILE_ROWS],
}

/// The weights of a tile.
struct Weights {
    /// By row and then by unit.
    codes: Vec<[u8; UNIT]>,
    /// The same codes, where they are taken in pairs.
    widened: Vec<i16>,
    /// By unit and then by half.
    factors: Vec<[Factors; 2]>,
    dtype: DType,
    has_offsets: bool,
}

impl Weights {
    fn new(weight: &Matrix, in_pairs: bool) -> Self {
        let units = TILE_ROWS * weight.columns / UNIT;
        Self {
            codes: vec![[0; UNIT]; units],
            widened: vec![0; if in_pairs { units * UNIT } else { 0 }],
            factors: vec![Default::default(); weight.columns / UNIT],
            dtype: weight.dtype,
            has_offsets: false,
        }
    }

    /// The last of `rows` stands in for any that the tile lacks.
    #[inline(always)]
    fn decode<S: Simd>(&mut self, weight: &Matrix, rows: Range<usize>) {
        let mut has_offsets = false;
        for row in 0..TILE_ROWS {
            let codes = &mut self.codes[row * weight.columns / UNIT..];
            for_each_coded_unit(
                weight.dtype,
                weight.row((rows.start + row).min(rows.end - 1)),
                #[inline(always)]
                |at, unit| {
                    codes[at] = unit.codes;
                    unrolled!(half in [0, 1] {
                        self.factors[at][half].scales[row] = unit.scales[half];
                        self.factors[at][half].offsets[row] = unit.offsets[half];
                        has_offsets |= unit.offsets[half] != 0.0;
                    });
                },
            );
        }
        widen(cast_slice(&self.codes), &mut self.widened);
        if is_shifted::<S>(weight.dtype) {
            self.codes.as_flattened_mut().iter_mut().for_each(|code| *code ^= 128);
        }
        self.has_offsets = has_offsets;
    }

    /// The exact dot products over these words of each row. A build for size would check the bounds at each word.
    ///
    /// # Safety
    /// There is at least one word, all lie within `x`, and `codes` has a row as long as `x` for each of the tile's.
    #[inline(always)]
    unsafe fn dots<S: Simd, const PAIRS: bool>(
        codes: &[[u8; 4]],
        x: &[S::Words],
        first: usize,
        words: usize,
    ) -> Tile<S> {
        let mut dots = <[S::Words; TILE_ROWS]>::zeroed();
        // SAFETY: every read is within the slices, by the caller's promise.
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

    /// Fills `out` with a row of products for each row of the tile.
    #[inline(always)]
    fn times_each<S: Simd, const PAIRS: bool, const SPANS: usize>(
        &self,
        panels: &[PanelView<S>],
        out: &mut [S::Floats],
    ) {
        let codes = if PAIRS { cast_slice(&self.widened) } else { cast_slice(&self.codes) };
        for (at, panel) in panels.iter().enumerate() {
            let sums = self.times::<S, PAIRS, SPANS>(codes, panel);
            unrolled!(row in [0, 1, 2, 3] {
                out[row * panels.len() + at] = sums[row];
            });
        }
    }

    /// A unit has `SPANS` spans.
    #[inline(always)]
    fn times<S: Simd, const PAIRS: bool, const SPANS: usize>(
        &self,
        codes: &[[u8; 4]],
        panel: &PanelView<S>,
    ) -> Tile<S> {
        let PanelView { codes: x, scales: x_scales, sums: x_sums, code_sums } = *panel;
        let factors = self.factors.as_slice();
        let has_offsets = self.has_offsets;
        let units = factors.len();
        let words = (if PAIRS { 16 } else { 8 }) / SPANS;
        let would_overflow = !PAIRS && S::QUADS == Quads::Small && small_code_bits(self.dtype) == Some(5);
        let is_shifted = is_shifted::<S>(self.dtype);

        assert!(x_scales.len() == units && x.len() == units * SPANS * words && codes.len() == TILE_ROWS * x.len());

        // Known zeros would be written by `memory.fill`, which is a call out of wasm.
        let zero = S::splat(std::hint::black_box(0.0));
        let zeros = [zero, zero, zero, zero];
        let mut all_sums = [zeros, zeros, zeros, zeros];
        for span in 0..units * SPANS {
            let unit = span / SPANS;
            let first = span * words;
            // SAFETY: the lengths were checked just above.
            let (mut dots, own, x_scale) = unsafe {
                let dots = match would_overflow {
                    true => add_tiles::<S>(
                        Self::dots::<S, PAIRS>(codes, x, first, words / 2),
                        Self::dots::<S, PAIRS>(codes, x, first + words / 2, words / 2),
                    ),
                    false => Self::dots::<S, PAIRS>(codes, x, first, words),
                };
                (dots, &factors.get_unchecked(unit)[span % SPANS], *x_scales.get_unchecked(unit))
            };
            let sums = &mut all_sums[unit % 4];
            unrolled!(row in [0, 1, 2, 3] {
                if is_shifted {
                    dots[row] = S::mul_add(S::splat(-128.0), code_sums[span], dots[row]);
                }
                sums[row] = S::mul_add(dots[row], S::mul(S::splat(own.scales[row]), x_scale), sums[row]);
            });
            if has_offsets {
                unrolled!(row in [0, 1, 2, 3] {
                    sums[row] = S::mul_add(S::splat(own.offsets[row]), x_sums[span], sums[row]);
                });
            }
        }
        let [a, b, c, d] = all_sums;
        add_tiles::<S>(add_tiles::<S>(add_tiles::<S>(a, b), c), d)
    }
}

#[inline(always)]
pub fn products_with<S: Simd>(panels: &[Panel], weight: &Matrix, rows: Range<usize>, out: &mut [f32]) {
    let out: &mut [S::Floats] = cast_slice_mut(out);
    let in_pairs = takes_pairs::<S>(weight.dtype);
    let panels = Vec::from_iter(panels.iter().map(PanelView::<S>::new));
    let mut tile = Weights::new(weight, in_pairs);
    for (first, out) in rows.clone().step_by(TILE_ROWS).zip(out.chunks_exact_mut(TILE_ROWS * panels.len())) {
        tile.decode::<S>(weight, first..rows.end);
        match (in_pairs, is_scaled_in_halves(weight.dtype)) {
            (true, true) => tile.times_each::<S, true, 2>(&panels, out),
            (true, false) => tile.times_each::<S, true, 1>(&panels, out),
            (false, true) => tile.times_each::<S, false, 2>(&panels, out),
            (false, false) => tile.times_each::<S, false, 1>(&panels, out),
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
