//! A sequence's tokens, and the state that has been computed for them.
//!
//! The tokens are the truth. State is only a cache of them: any of it may be given up, and is then computed again.

use crate::graph::{NO_PAGE, PAGE_ROWS, Pool, Precision};
use std::ops::Range;

/// A checkpoint ends a step early, which costs a pass over the weights. One that only may be used must save this much.
pub const MIN_ROWS_SAVED: usize = 64;

/// A state slot that holds the recurrent state after some rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checkpoint {
    pub rows: usize,
    pub slot: u32,
    /// A later prompt is expected to diverge here. Other checkpoints are just what steps left behind.
    pub is_planned: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SequenceState {
    pub tokens: Vec<u32>,
    /// Rows whose steps have been submitted. Steps on tokens that the host has not seen take this past `tokens`.
    pub rows: usize,
    pub pages: Vec<u32>,
    /// The same for the ring. A page that has been given up is [`NO_PAGE`].
    pub ring: Vec<u32>,
    /// In order. With recurrent state, the last one is at `rows`.
    pub checkpoints: Vec<Checkpoint>,
    /// The divergence point: where the next prompt is expected to differ from the tokens.
    pub divergence: Option<usize>,
    /// Where another prompt did diverge from them, as after a system message.
    pub shared_prefix: Option<usize>,
    /// Where steps through the tokens end, and leave a planned checkpoint.
    pub checkpoint_positions: Vec<usize>,
    /// An answer is being written on it, so it keeps what it needs to go on whatever other sequences need.
    pub is_running: bool,
    /// The state slot that the step being put together will write.
    pub claimed: Option<u32>,
    pub is_recurrent: bool,
    /// The rows of the longest sliding window, or 0.
    pub window: usize,
    /// Names the LoRA adapter that its state was computed with, or 0.
    pub lora: u64,
    /// That of its next steps.
    pub precision: Precision,
    /// The first of `rows` whose step rounded activations to 8 bits.
    pub first_rounded: Option<usize>,
    /// Whether its state was computed with the long factors of LongRoPE.
    pub is_long: bool,
}

impl SequenceState {
    /// The most rows, up to `limit`, after which it can go on.
    pub fn resumable(&self, limit: usize) -> usize {
        if self.is_recurrent {
            let usable = |&rows: &usize| rows <= limit && self.last_hole(rows).is_none();
            return self.checkpoints.iter().map(|checkpoint| checkpoint.rows).rfind(usable).unwrap_or(0);
        }
        let mut rows = self.rows.min(limit);
        while let Some(hole) = self.last_hole(rows) {
            rows = hole * PAGE_ROWS as usize;
        }
        rows
    }

    /// Whether going back may mean computing rows again, so that it pays to know where prompts will diverge.
    pub fn needs_checkpoints(&self) -> bool {
        self.is_recurrent || self.window > 0
    }

    /// The places in the ring whose rows a step needs, if it follows `rows` rows.
    pub fn window_pages(&self, rows: usize) -> Range<usize> {
        window_pages(self.window, rows)
    }

    fn last_hole(&self, rows: usize) -> Option<usize> {
        self.window_pages(rows).rfind(|&at| self.ring.get(at).is_none_or(|&page| page == NO_PAGE))
    }

    pub fn table_mut(&mut self, pool: Pool) -> &mut Vec<u32> {
        match pool {
            Pool::Full => &mut self.pages,
            Pool::Ring => &mut self.ring,
        }
    }

    /// Gives up the state of the rows from `limit` on. What that frees can be handed out at once, because steps run
    /// in order.
    pub fn cut(&mut self, limit: usize) {
        self.rows = self.resumable(limit);
        self.claimed = None;
        self.first_rounded = self.first_rounded.filter(|&row| row < self.rows);
        self.checkpoints.retain(|checkpoint| checkpoint.rows <= self.rows);
        self.pages.truncate(self.rows.div_ceil(PAGE_ROWS as usize));
        self.ring.truncate(self.rows.div_ceil(PAGE_ROWS as usize));
    }

    /// Gives up all state, unless it was computed with this LoRA adapter.
    pub fn switch_lora(&mut self, lora: u64) {
        if std::mem::replace(&mut self.lora, lora) != lora {
            self.cut(0);
        }
    }

    /// How many leading rows are precise enough for steps of this precision to go on from.
    pub fn precise_rows(&self, precision: Precision) -> usize {
        self.first_rounded.filter(|_| precision == Precision::Exact).unwrap_or(usize::MAX)
    }

    /// Gives up the state that is not precise enough for the steps to come.
    pub fn switch_precision(&mut self, precision: Precision) {
        self.precision = precision;
        if self.precise_rows(precision) < self.rows {
            self.cut(self.precise_rows(precision));
        }
    }

    pub fn rewind(&mut self, length: usize) {
        self.tokens.truncate(length);
        self.divergence = self.divergence.filter(|&divergence| divergence <= length);
        self.shared_prefix = self.shared_prefix.filter(|&shared_prefix| shared_prefix <= length);
        self.drop_overrun();
    }

    /// Forgets the steps that ran past the last token.
    pub fn drop_overrun(&mut self) {
        self.cut(self.tokens.len());
    }

    pub fn release(&mut self, slot: u32) {
        self.checkpoints.retain(|checkpoint| checkpoint.slot != slot);
        self.fall_back();
    }

    /// Goes back to where it can go on from, after losing a slot or a page. A running sequence loses none that it needs.
    pub fn fall_back(&mut self) {
        if !self.is_running {
            self.cut(self.rows);
        }
    }

    /// How many leading rows of `tokens`, at most `limit`, it has the state for.
    pub fn reusable(&self, tokens: &[u32], limit: usize, precision: Precision) -> usize {
        self.resumable(self.shared_with(tokens).min(limit).min(self.precise_rows(precision)))
    }

    /// Makes `tokens` its own, keeping the state of at most `limit` rows. Later prompts may diverge from them at
    /// `checkpoint_positions`, and the next one at the last of those.
    pub fn set_tokens(&mut self, tokens: &[u32], limit: usize, checkpoint_positions: &[usize]) {
        let shared = self.shared_with(tokens).min(limit);
        self.rewind(shared);
        self.tokens.extend_from_slice(&tokens[shared..]);
        self.checkpoint_positions.clear();
        if self.needs_checkpoints() {
            self.divergence = checkpoint_positions.iter().copied().max().or(self.divergence);
        }
        if !self.is_recurrent {
            return;
        }
        self.checkpoint_positions.extend(checkpoint_positions.iter().chain(&self.divergence));
        // Where one prompt diverged, as after a system message, another is likely to.
        if shared - self.rows >= MIN_ROWS_SAVED {
            self.checkpoint_positions.push(shared);
        }
        for checkpoint in &mut self.checkpoints {
            checkpoint.is_planned |= checkpoint_positions.contains(&checkpoint.rows);
        }
    }

    /// Records that a step with this many of its rows has been submitted whole.
    pub fn commit(&mut self, rows: usize, is_rounded: bool) {
        if is_rounded {
            self.first_rounded.get_or_insert(self.rows);
        }
        self.rows += rows;
        if let Some(slot) = self.claimed.take() {
            let is_planned = self.checkpoint_positions.contains(&self.rows);
            self.checkpoints.push(Checkpoint { rows: self.rows, slot, is_planned });
        }
    }

    /// How many leading tokens it shares with `tokens`.
    pub fn shared_with(&self, tokens: &[u32]) -> usize {
        common_prefix(&self.tokens, tokens)
    }

    /// The planned checkpoint that the next prompt is expected to go on from.
    pub fn next_start(&self) -> Option<&Checkpoint> {
        let divergence = self.divergence.unwrap_or(usize::MAX);
        self.checkpoints.iter().rfind(|checkpoint| checkpoint.is_planned && checkpoint.rows <= divergence)
    }
}

pub fn window_pages(window: usize, rows: usize) -> Range<usize> {
    if window == 0 {
        0..0
    } else {
        (rows + 1).saturating_sub(window) / PAGE_ROWS as usize..rows.div_ceil(PAGE_ROWS as usize)
    }
}

pub fn common_prefix(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
