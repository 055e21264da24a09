//! Row lookup.

use super::weights::Matrix;
use crate::format::blocks;
use crate::graph::{Batch, GatherIndex};

pub fn gather(table: &Matrix, index: GatherIndex, tokens: &[u32], batch: &Batch) -> Vec<f32> {
    let mut out = vec![0.0; tokens.len() * table.columns];
    for ((out, token), row) in out.chunks_exact_mut(table.columns).zip(tokens).zip(&batch.rows) {
        let wanted = match index {
            GatherIndex::Token => *token,
            GatherIndex::Position => row.position[0],
        };
        blocks::decode(table.dtype, table.row(wanted as usize), out);
    }
    out
}
