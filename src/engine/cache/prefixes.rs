//! Prefix caching: what a prompt need not compute, because a sequence has the state for it.

use super::sequence::{MIN_ROWS_SAVED, SequenceState};
use super::{Sequence, SequenceCache};
use crate::graph::Precision;

impl SequenceCache {
    /// How many leading rows of `tokens`, at most `limit`, this sequence has the state for. Without one, any sequence.
    pub fn reusable(&self, sequence: Option<&Sequence>, tokens: &[u32], limit: usize, precision: Precision) -> usize {
        let wanted = self.entries.iter().filter(|entry| sequence.is_none_or(|sequence| entry.is(sequence)));
        let usable = wanted.filter(|entry| entry.handle.strong_count() > 0 && entry.state.lora == self.lora);
        usable.map(|entry| entry.state.reusable(tokens, limit, precision)).max().unwrap_or(0)
    }

    /// Gives the sequence the state of whichever other has the most for its tokens, but for the last one.
    pub fn inherit(&mut self, sequence: &Sequence, precision: Precision) {
        self.touch(sequence);
        let tokens = &self[sequence].tokens;
        let limit = tokens.len().saturating_sub(1);
        // With equal state, the longer agreement says where to leave a checkpoint.
        let worth = |other: &&SequenceState| (other.reusable(tokens, limit, precision), other.shared_with(tokens));
        let Some(best) = self.others(sequence).filter(|other| other.lora == self.lora).max_by_key(worth) else {
            return;
        };
        let (rows, shared) = worth(&best);
        if rows < self[sequence].reusable(tokens, limit, precision) {
            return;
        }
        let mut copy = SequenceState { is_running: false, ..best.clone() };
        if rows > 0 && copy.divergence.is_none_or(|divergence| shared < divergence) {
            copy.shared_prefix = Some(rows);
        }
        copy.rewind(shared);
        self[sequence] = copy;
    }

    /// Whether `sequence` goes on from all that the next prompt on `earlier` was expected to keep.
    pub fn continues(&self, sequence: &Sequence, earlier: &Sequence) -> bool {
        let earlier = &self[earlier];
        earlier.divergence.unwrap_or(earlier.tokens.len()) <= earlier.shared_with(&self[sequence].tokens)
    }

    /// The rows of state for `tokens` that a running sequence will soon have, if those are worth waiting for, or are
    /// all that were `awaited` earlier. It is told to leave a checkpoint there.
    pub fn expect_prefix(&mut self, tokens: &[u32], awaited: Option<usize>, precision: Precision) -> Option<usize> {
        let limit = tokens.len().saturating_sub(1);
        let cached = self.reusable(None, tokens, limit, precision);
        let enough = awaited.filter(|&rows| rows > cached).unwrap_or(usize::MAX).min(cached + MIN_ROWS_SAVED);
        let running = self.entries.iter_mut().map(|entry| &mut entry.state).filter(|state| state.is_running);
        let precise_enough = running.filter(|state| precision == Precision::Fast || state.precision == precision);
        let prefixes = precise_enough.map(|state| (state.shared_with(tokens).min(limit), state));
        let coming = prefixes.filter(|(shared, state)| state.rows < *shared && *shared >= enough);
        let (shared, state) = coming.max_by_key(|(shared, _)| *shared)?;
        if state.is_recurrent && !state.checkpoint_positions.contains(&shared) {
            state.checkpoint_positions.push(shared);
        }
        Some(shared)
    }
}
