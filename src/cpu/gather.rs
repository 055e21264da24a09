//! What brings the batch's inputs into the graph: row lookup, and raw rows.

use super::weights::Matrix;
use crate::format::blocks;
use crate::graph::{Batch, GatherIndex, Input};

pub struct Inputs<'a> {
    pub batch: &'a Batch,
    /// By row. A raw row has token 0.
    pub tokens: Vec<u32>,
    pub raw_width: usize,
}

impl Inputs<'_> {
    fn raw_row(&self, row: usize, column: u32) -> Option<&[f32]> {
        let Input::Raw(index) = self.batch.rows[row].input else { return None };
        Some(&self.batch.raw[index as usize * self.raw_width..][column as usize..self.raw_width])
    }

    pub fn gather(&self, table: &Matrix, index: GatherIndex, scale: f32) -> Vec<f32> {
        let (mut out, length) = (vec![0.0; self.tokens.len() * table.columns], table.dtype.bytes(table.columns));
        for (row, out) in out.chunks_exact_mut(table.columns).enumerate() {
            let (stored, factor) = match index {
                GatherIndex::Token => (table.row(self.tokens[row] as usize), scale),
                GatherIndex::Position => (table.row(self.batch.rows[row].position[0] as usize), scale),
                GatherIndex::Fetched => (&self.batch.fetched[row * length..][..length], scale),
                GatherIndex::Weighted(column) => {
                    let raw = self.raw_row(row, column).unwrap_or(&[0.0; 2]);
                    (table.row(raw[0] as usize), scale * raw[1])
                }
            };
            blocks::decode(table.dtype, stored, out);
            out.iter_mut().for_each(|value| *value *= factor);
        }
        out
    }

    pub fn raw(&self, x: Option<&[f32]>, width: usize, column: u32, adds: bool) -> Vec<f32> {
        let mut out = x.map_or_else(|| vec![0.0; self.tokens.len() * width], <[f32]>::to_vec);
        for (row, out) in out.chunks_exact_mut(width).enumerate() {
            for (value, raw) in out.iter_mut().zip(self.raw_row(row, column).unwrap_or_default()) {
                *value = if adds { *value + raw } else { *raw };
            }
        }
        out
    }
}
