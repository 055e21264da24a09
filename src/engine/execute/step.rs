//! Builds the batch of one step of a sequence, and gives the sequence the memory for it.

use super::Runner;
use crate::engine::cache::Sequence;
use crate::engine::cache::sequence::Checkpoint;
use crate::error::Result;
use crate::graph::{Batch, Carry, Input, Pool, SequenceView};

impl Runner {
    /// A step that continues the sequence, with outputs from place `first_output` on. It counts only after
    /// [`Self::commit`], so it is safe to abandon.
    pub async fn step(&mut self, sequence: &Sequence, inputs: Vec<Input>, first_output: usize) -> Result<Batch> {
        self.cache[sequence].claimed = None;
        self.copy_shared_pages(sequence).await?;
        let start = self.cache[sequence].rows;
        let end = start + inputs.len();
        self.cache.reserve(sequence, end)?;
        self.cache.reserve_ring(sequence, start..end)?;
        let mut carry = Carry::default();
        if self.cache[sequence].is_recurrent {
            carry.to = self.cache.free_slot(sequence)?;
            carry.from = self.cache[sequence].checkpoints.last().map(|last| last.slot);
            self.cache[sequence].claimed = Some(carry.to);
        }

        let state = &self.cache[sequence];
        let mut batch = Batch { precision: state.precision, ..Batch::default() };
        batch.outputs.extend((first_output.clamp(start, end)..end).map(|place| (place - start) as u32));
        let view = SequenceView { slot: 0, pages: state.pages.clone(), ring: state.ring.clone(), carry };
        batch.push_text(view, start as u32, inputs);
        batch.rows.iter_mut().for_each(|row| row.is_long = state.is_long);
        self.raw.complete(&mut batch, &state.tokens)?;
        self.fetch(&mut batch, sequence).await?;
        Ok(batch)
    }

    /// The next step through the sequence's tokens, of `rows` rows or as many as the backend likes. `None` at their end.
    /// It has more rows if it starts with a picture that cannot be cut.
    pub async fn next_step(
        &mut self,
        sequence: &Sequence,
        rows: Option<u32>,
        first_output: usize,
    ) -> Result<Option<Batch>> {
        self.choose_rope(sequence);
        let state = &mut self.cache[sequence];
        let start = state.rows;
        let end = state.tokens.len().min(start + self.graphs.language.step_rows(start as u32, rows) as usize);
        let mut end =
            state.checkpoint_positions.iter().copied().filter(|&position| position > start).fold(end, usize::min);
        if start >= end {
            return Ok(None);
        }
        if self.sees_whole_pictures
            && let Some(picture) = self.raw.picture_around(&state.tokens, end).filter(|picture| picture.start < end)
        {
            end = if picture.start > start { picture.start } else { picture.end };
        }
        let inputs = state.tokens[start..end].iter().map(|&token| Input::Token(token)).collect();
        self.step(sequence, inputs, first_output).await.map(Some)
    }

    /// LongRoPE's factors go by the length of the whole sequence, so its state is void once that crosses their limit.
    pub fn choose_rope(&mut self, sequence: &Sequence) {
        if self.changes_rope(sequence, self.cache[sequence].tokens.len()) {
            let state = &mut self.cache[sequence];
            state.is_long = !state.is_long;
            state.cut(0);
        }
    }

    /// Whether the sequence would need the other factors with so many tokens.
    pub fn changes_rope(&self, sequence: &Sequence, length: usize) -> bool {
        self.cache[sequence].is_long != (length > self.short_length)
    }

    /// Records that a step has been submitted whole, with this many rows of the sequence.
    pub fn commit(&mut self, sequence: &Sequence, batch: &Batch, rows: usize) {
        self.cache[sequence].commit(rows, self.graphs.language.rounds(batch));
        self.rows_run += rows;
    }

    /// Gives the sequence a planned checkpoint of these values after `rows` rows, which its pages must already hold.
    pub async fn restore_checkpoint(&mut self, sequence: &Sequence, rows: usize, values: &[f32]) -> Result<()> {
        if self.cache[sequence].is_recurrent {
            let slot = self.cache.free_slot(sequence)?;
            self.graphs.language.write_slot(slot, values).await?;
            self.cache[sequence].checkpoints.push(Checkpoint { rows, slot, is_planned: true });
        }
        self.cache[sequence].rows = rows;
        Ok(())
    }

    /// Copy on write: the page that the next row goes to becomes the sequence's own.
    async fn copy_shared_pages(&mut self, sequence: &Sequence) -> Result<()> {
        for pool in [Pool::Full, Pool::Ring] {
            if let Some((at, copy)) = self.cache.page_to_copy(sequence, pool)? {
                let page = &mut self.cache[sequence].table_mut(pool)[at];
                self.graphs.language.copy_page(pool, *page, copy).await?;
                *page = copy;
            }
        }
        Ok(())
    }

    /// Reads the batch's rows of the table that stays in its file. Any rows before the step are those of `sequence`.
    pub(super) async fn fetch(&mut self, batch: &mut Batch, sequence: &Sequence) -> Result<()> {
        let graph = self.graphs.language.graph();
        let Some(table) = &graph.fetched else { return Ok(()) };
        let ngrams = graph.ngrams();
        let raw_token = ngrams.map_or(0, |ngrams| ngrams.raw_token);
        let history = ngrams.map_or(0, |ngrams| ngrams.multipliers.len());
        let mut rows = Vec::new();
        for span in batch.spans() {
            let start = batch.rows[span.rows.start].index as usize;
            let before = &self.cache[sequence].tokens[start.saturating_sub(history)..start];
            let mut tokens = Vec::from_iter(before.iter().map(|&id| if id < self.vocabulary { id } else { raw_token }));
            for row in &batch.rows[span.rows] {
                tokens.push(if let Input::Token(token) = row.input { token } else { raw_token });
                match ngrams {
                    Some(ngrams) => rows.extend(ngrams.rows(&tokens)),
                    None => rows.extend(tokens.pop()),
                }
            }
        }
        batch.fetched = table.pick_rows(rows.iter().copied())?.read_rows(0..rows.len() as u32).await?;
        Ok(())
    }
}
