//! A sequence's tokens, and the state that has been computed for them.
//!
//! The tokens are the truth. State is only a cache of them: any of it may be given up, and is then computed again.

use crate::graph::PAGE_ROWS;

/// A state slot that holds the recurrent state after some rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checkpoint {
    pub rows: usize,
    pub slot: u32,
    /// A later prompt may well part ways here. Other checkpoints are just what steps left behind.
    pub marked: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Track {
    pub tokens: Vec<u32>,
    /// Rows whose steps have been submitted. Steps on tokens that the host has not seen take this past `tokens`.
    pub rows: usize,
    pub pages: Vec<u32>,
    /// In order. With recurrent state, the last one is at `rows`.
    pub checkpoints: Vec<Checkpoint>,
    /// Where the next prompt is expected to part ways with the tokens.
    pub parting: Option<usize>,
    pub is_recurrent: bool,
}

impl Track {
    /// The most rows, up to `limit`, after which it can go on.
    pub fn resumable(&self, limit: usize) -> usize {
        if !self.is_recurrent {
            return self.rows.min(limit);
        }
        self.checkpoints.iter().map(|checkpoint| checkpoint.rows).rfind(|&rows| rows <= limit).unwrap_or(0)
    }

    /// Gives up the state of the rows from `limit` on. What that frees can be handed out at once, because steps run
    /// in order.
    pub fn cut(&mut self, limit: usize) {
        self.rows = self.resumable(limit);
        self.checkpoints.retain(|checkpoint| checkpoint.rows <= self.rows);
        self.pages.truncate(self.rows.div_ceil(PAGE_ROWS as usize));
    }

    pub fn rewind(&mut self, length: usize) {
        self.tokens.truncate(length);
        self.parting = self.parting.filter(|&parting| parting <= length);
        self.settle();
    }

    /// Forgets the steps that ran past the last token.
    pub fn settle(&mut self) {
        self.cut(self.tokens.len());
    }

    pub fn release(&mut self, slot: u32) {
        self.checkpoints.retain(|checkpoint| checkpoint.slot != slot);
        self.cut(self.rows);
    }

    /// How many leading tokens it shares with `tokens`.
    pub fn shared_with(&self, tokens: &[u32]) -> usize {
        common_prefix(&self.tokens, tokens)
    }

    /// The marked checkpoint that the next prompt is expected to go on from.
    pub fn next_start(&self) -> Option<&Checkpoint> {
        let parting = self.parting.unwrap_or(usize::MAX);
        self.checkpoints.iter().rfind(|checkpoint| checkpoint.marked && checkpoint.rows <= parting)
    }
}

pub fn common_prefix(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
