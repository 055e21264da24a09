//! What brings the batch's inputs into the graph: row lookup, and raw rows.

use super::state::SlotState;
use super::weights::Matrix;
use crate::format::blocks;
use crate::graph::{Batch, GatherIndex, Input, NGrams, Span};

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

    /// The rows of a table for each head of each row, as the bits of integers.
    pub fn hash(&self, ngrams: &NGrams, mut history: SlotState) -> Vec<f32> {
        let mut out = Vec::new();
        for Span { rows, carry } in self.batch.spans() {
            let earlier = |stored: &f32| (*stored as u32).checked_sub(1).unwrap_or(ngrams.end_token);
            let mut tokens = Vec::from_iter(history.before(carry).iter().map(earlier));
            for row in rows.clone() {
                let is_raw = matches!(self.batch.rows[row].input, Input::Raw(_));
                tokens.push(if is_raw { ngrams.raw_token } else { self.tokens[row] });
                out.extend(ngrams.rows(&tokens).map(f32::from_bits));
            }
            for (stored, &token) in history.after(carry).iter_mut().zip(&tokens[rows.len()..]) {
                *stored = token as f32 + 1.0;
            }
        }
        out
    }

    /// `values` holds the results of earlier nodes.
    pub fn gather(&self, table: &Matrix, index: GatherIndex, scale: f32, values: &[Vec<f32>]) -> Vec<f32> {
        let length = table.dtype.bytes(table.columns);
        let count = match index {
            GatherIndex::Listed(list) => values[list.0].len(),
            GatherIndex::Fetched => self.batch.fetched.len() / length,
            _ => self.tokens.len(),
        };
        let mut out = vec![0.0; count * table.columns];
        for (row, out) in out.chunks_exact_mut(table.columns).enumerate() {
            let (stored, factor) = match index {
                GatherIndex::Token => (table.row(self.tokens[row] as usize), scale),
                GatherIndex::Position => (table.row(self.batch.rows[row].position[0] as usize), scale),
                GatherIndex::Segment => (table.row(self.batch.rows[row].segment as usize), scale),
                GatherIndex::Fetched => (&self.batch.fetched[row * length..][..length], scale),
                GatherIndex::Listed(list) => (table.row(values[list.0][row].to_bits() as usize), scale),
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
