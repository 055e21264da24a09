//! A sequence and the cache pages that it holds.

use crate::error::{Result, error};
use crate::graph::{PAGE_ROWS, SequenceView};

/// The free pages. A page number means the same place in every layer's pool.
pub struct PagePool(Vec<u32>);

impl PagePool {
    pub fn new(pages: u32) -> Self {
        Self((0..pages).rev().collect())
    }
}

pub struct Sequence {
    /// The tokens whose steps have been submitted. Steps on tokens that the host has not seen may follow them.
    pub tokens: Vec<u32>,
    pub view: SequenceView,
}

impl Sequence {
    pub fn new(slot: u32) -> Self {
        Self { tokens: Vec::new(), view: SequenceView { slot, pages: Vec::new() } }
    }

    pub fn reserve(&mut self, rows: u32, pool: &mut PagePool) -> Result<()> {
        while (self.view.pages.len() as u32) < rows.div_ceil(PAGE_ROWS) {
            self.view.pages.push(pool.0.pop().ok_or_else(|| error!(ContextFull, "the attention cache is full"))?);
        }
        Ok(())
    }

    /// Keeps the first `rows` tokens. Freed pages are safe to hand out at once, because steps run in order.
    pub fn rewind(&mut self, rows: usize, pool: &mut PagePool) {
        self.tokens.truncate(rows);
        let kept = self.tokens.len().div_ceil(PAGE_ROWS as usize).min(self.view.pages.len());
        pool.0.extend(self.view.pages.drain(kept..).rev());
    }
}
