//! Products in f32. Each function fills `out` with a row of products for each of some rows of weights.

use crate::cpu::loops::accumulate;
use crate::cpu::math::{PHASES, TILE_ROWS, dot, fill_panel_lane, tile_of_dots, total};
use crate::cpu::simd::{Aligned, unrolled, vectorized};
use crate::cpu::weights::{Matrix, decode};
use crate::format::blocks::{self, UNIT};
use bytemuck::{Zeroable, cast_slice_mut};
use std::ops::Range;

/// So many columns of a panel stay in the nearest cache while every tile of a task goes by. They are whole blocks.
/// A product is the sum of those of its passes.
const PASS_COLUMNS: usize = 256;

vectorized! {
    pub fn row_products(x: &[f32], weight: &Matrix, rows: Range<usize>, out: &mut [f32]) {
        let columns = weight.columns;
        if x.len() == columns && columns.is_multiple_of(UNIT) {
            // Each unit of weights goes from the decoder into the sums without touching memory.
            let x = x.as_chunks::<UNIT>().0;
            for (row, out) in rows.zip(out) {
                let mut sums = Zeroable::zeroed();
                let mut product = 0.0;
                blocks::for_each_unit(
                    weight.dtype,
                    weight.row(row),
                    #[inline(always)]
                    |unit, values| {
                        let (values, x) = (values.as_chunks().0, x[unit].as_chunks().0);
                        unrolled!(at in [0, 1, 2, 3] {
                            accumulate::<S>(&mut sums, &values[at], &x[at]);
                        });
                        if (unit + 1).is_multiple_of(PASS_COLUMNS / UNIT) {
                            product += total(&sums);
                            sums = Zeroable::zeroed();
                        }
                    },
                );
                *out = product + total(&sums);
            }
            return;
        }
        let mut decoded = vec![0.0; columns];
        for (row, out) in rows.zip(out.chunks_exact_mut(x.len() / columns)) {
            decode(weight.dtype, weight.row(row), &mut decoded);
            for (out, x) in out.iter_mut().zip(x.chunks_exact(columns)) {
                *out = 0.0;
                for (decoded, x) in decoded.chunks(PASS_COLUMNS).zip(x.chunks(PASS_COLUMNS)) {
                    *out += dot::<S>(decoded, x);
                }
            }
        }
    }
}

vectorized! {
    /// Rows of input, as a vector for each column, and zeros up to whole phases. Each pass is a panel of its own.
    pub fn pack(x: &[f32], columns: usize) -> Aligned {
        let mut panel = Aligned::new(columns.next_multiple_of(PHASES) * S::LANES);
        for (lane, row) in x.chunks_exact(columns).enumerate() {
            for (pass, values) in panel.view_mut().chunks_mut(PASS_COLUMNS * S::LANES).zip(row.chunks(PASS_COLUMNS)) {
                fill_panel_lane::<S>(pass, lane, values, 1.0);
            }
        }
        panel
    }
}

vectorized! {
    pub fn panel_products(panels: &[Aligned], weight: &Matrix, rows: Range<usize>, out: &mut [f32]) {
        let out: &mut [S::Floats] = cast_slice_mut(out);
        let mut decoded = vec![0.0; rows.len().next_multiple_of(TILE_ROWS) * PASS_COLUMNS];
        for first in (0..weight.columns).step_by(PASS_COLUMNS) {
            let columns = first..weight.columns.min(first + PASS_COLUMNS);
            let bytes = weight.dtype.bytes(columns.start)..weight.dtype.bytes(columns.end);
            for (row, decoded) in rows.clone().zip(decoded.chunks_exact_mut(PASS_COLUMNS)) {
                decode(weight.dtype, &weight.row(row)[bytes.clone()], &mut decoded[..columns.len()]);
                decoded[columns.len()..columns.len().next_multiple_of(PHASES)].fill(0.0);
            }
            for (at, panel) in panels.iter().enumerate() {
                let panel = &panel.view()[first..columns.end.next_multiple_of(PHASES)];
                let tiles = decoded.chunks_exact(TILE_ROWS * PASS_COLUMNS);
                for (tile, out) in tiles.zip(out.chunks_exact_mut(TILE_ROWS * panels.len())) {
                    let sums = tile_of_dots::<S>(tile, PASS_COLUMNS, panel);
                    unrolled!(row in [0, 1, 2, 3] {
                        let out = &mut out[row * panels.len() + at];
                        *out = S::mul_add(S::splat(1.0), sums[row], *out);
                    });
                }
            }
        }
    }
}
