//! What a caller can do with a model's sequences. It is the same for every family.

use super::Model;
use crate::engine::cache::raw::Row;
use crate::engine::cache::sequence::MIN_ROWS_SAVED;
use crate::engine::cache::{Sequence, saved};
use crate::error::{Result, ensure};

/// Takes appended tokens back, unless their logits arrive.
struct Undo<'a> {
    model: &'a mut Model,
    length: Option<usize>,
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        if let Some(length) = self.length {
            self.model.runner.cache[&self.model.selected].rewind(length);
        }
    }
}

impl Model {
    /// The tokens of the selected sequence: the last prompt and its answer so far, or whatever was appended.
    ///
    /// A row that is an embedding, or part of an image, has a stand-in id of 2³¹ or more.
    pub fn tokens(&self) -> &[u32] {
        &self.runner.cache[&self.selected].tokens
    }

    /// Adds `tokens` to the selected sequence, and returns the logits after the last of them. All are finite.
    ///
    /// After an error, or if the future is dropped, the sequence is as it was.
    pub async fn append(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        ensure!(!tokens.is_empty(), InvalidInput, "the input is empty");
        let length = self.tokens().len();
        let all = [self.tokens(), tokens].concat();
        self.runner.check_prompt(&all, 0)?;
        let mut undo = Undo { model: self, length: Some(length) };
        let Model { runner, selected, .. } = &mut *undo.model;
        let last = all.len() - 1;
        // Saving and generating both go on from just before the last token.
        let checkpoint = (tokens.len() > MIN_ROWS_SAVED).then_some(last);
        runner.cache[&*selected].switch_precision(runner.precision.unwrap_or_default());
        runner.cache[&*selected].set_tokens(&all, last, checkpoint.as_slice());
        let mut logits = Vec::new();
        let keep = |_, row: &[f32]| {
            logits = row.to_vec();
            Ok(())
        };
        runner.evaluate_rest(selected, last, None, keep).await?;
        undo.length = None;
        Ok(logits)
    }

    /// Like [`Self::append`], for any mix of tokens, embeddings and images.
    pub async fn append_rows(&mut self, rows: &[Row]) -> Result<Vec<f32>> {
        let ids = self.ids_of(rows)?;
        self.append(&ids).await
    }

    /// Keeps the first `length` tokens of the selected sequence.
    ///
    /// A recurrent model goes back to its last checkpoint before that, and the next call computes the rest again.
    pub fn rewind(&mut self, length: usize) -> Result<()> {
        let own = self.tokens().len();
        ensure!(length <= own, InvalidInput, "cannot rewind to {length} tokens: the sequence has {own}");
        self.runner.cache[&self.selected].rewind(length);
        Ok(())
    }

    /// The selected sequence. Keep this to come back to it after selecting another.
    pub fn sequence(&self) -> Sequence {
        self.selected.clone()
    }

    /// A copy of the selected sequence, which stays selected. The two share memory until they differ.
    #[must_use = "the copy is freed when this is dropped"]
    pub fn fork(&mut self) -> Sequence {
        self.runner.cache.fork(&self.selected)
    }

    /// Makes every later call work on `sequence`.
    ///
    /// All sequences share the memory of one context. When it runs out, those that are not selected give up state,
    /// and compute it again when they are next used.
    pub fn select(&mut self, sequence: &Sequence) -> Result<()> {
        ensure!(self.runner.cache.contains(sequence), InvalidInput, "the sequence belongs to another model");
        self.selected = sequence.clone();
        Ok(())
    }

    /// The selected sequence as bytes, which load into the same model on any backend, and in later releases.
    ///
    /// The first save or load reads the model's files once more, to tell it from other models.
    pub async fn save_state(&mut self) -> Result<Vec<u8>> {
        self.save_with_note(&[]).await
    }

    /// Replaces the selected sequence with a saved one. If that is refused, the sequence is left as it was.
    pub async fn load_state(&mut self, saved: &[u8]) -> Result<()> {
        self.load_with_note(saved).await.map(drop)
    }

    pub(crate) async fn save_with_note(&mut self, note: &[u8]) -> Result<Vec<u8>> {
        let identity = self.identity().await?;
        self.runner.save(&self.selected, identity, note).await
    }

    /// Returns the note that was saved with it.
    pub(crate) async fn load_with_note<'a>(&mut self, saved: &'a [u8]) -> Result<&'a [u8]> {
        // What is no saved state at all is refused before the weights are read.
        saved::Header::read(saved, saved.len() as u64)?;
        let identity = self.identity().await?;
        self.runner.restore(&self.selected, identity, saved).await
    }

    /// Selects a new, empty sequence, so that the model no longer keeps the one that it returns alive.
    pub(super) fn deselect(&mut self) -> Sequence {
        std::mem::replace(&mut self.selected, self.runner.cache.open(Vec::new()))
    }
}
