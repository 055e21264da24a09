//! Runs token ids through a backend, a step at a time.

use super::backend::AnyBackend;
use super::sequence::{PagePool, Sequence};
use crate::error::{Error, Result, ensure, error};
use crate::graph::{Batch, Input, PAGE_ROWS};

pub struct Runner {
    pub backend: AnyBackend,
    pub sequence: Sequence,
    pub context: u32,
    pub vocabulary: u32,
    pages: PagePool,
}

pub fn non_finite(position: usize) -> Error {
    error!(NonFinite, "the model gave a NaN or infinite logit at position {position}; its weights may be damaged")
}

impl Runner {
    pub fn new(backend: AnyBackend, context: u32, vocabulary: u32) -> Self {
        Self {
            backend,
            sequence: Sequence::new(0),
            context,
            vocabulary,
            pages: PagePool::new(context.div_ceil(PAGE_ROWS)),
        }
    }

    /// Refuses tokens that the model does not have, or that leave less than `room` of the context.
    pub fn admit(&self, tokens: &[u32], room: usize) -> Result<()> {
        let (count, context) = (tokens.len(), self.context);
        ensure!(count > 0, InvalidInput, "the input is empty");
        ensure!(
            count <= context as usize,
            ContextFull,
            "the input has {count} tokens, but the context holds {context}"
        );
        ensure!(count + room <= context as usize, ContextFull, "the input fills the whole context of {context} tokens");
        tokens.iter().try_for_each(|&token| self.admit_token(token))
    }

    pub fn admit_token(&self, token: u32) -> Result<()> {
        ensure!(
            token < self.vocabulary,
            InvalidInput,
            "token {token} is outside the vocabulary of {}",
            self.vocabulary
        );
        Ok(())
    }

    pub fn rewind(&mut self, rows: usize) {
        self.sequence.rewind(rows, &mut self.pages);
    }

    pub fn reserve(&mut self, rows: usize) -> Result<()> {
        self.sequence.reserve(rows as u32, &mut self.pages)
    }

    /// A step that continues the sequence from place `start`, with the logits wanted from `first_output` on.
    pub fn step(&mut self, start: usize, inputs: impl Iterator<Item = Input>, first_output: usize) -> Result<Batch> {
        let inputs: Vec<_> = inputs.collect();
        self.reserve(start + inputs.len())?;
        let mut batch = Batch::default();
        batch.outputs.extend(first_output.saturating_sub(start) as u32..inputs.len() as u32);
        batch.push_text(self.sequence.view.clone(), start as u32, inputs);
        Ok(batch)
    }

    /// The next step through `tokens` from place `start`, of `rows` rows or as many as the backend likes.
    pub fn next_step(&mut self, tokens: &[u32], start: usize, rows: Option<u32>, first_output: usize) -> Result<Batch> {
        let rows = self.backend.step_rows(start as u32, rows) as usize;
        self.step(start, tokens[start..].iter().take(rows).map(|&token| Input::Token(token)), first_output)
    }

    /// Runs `tokens` from position 0, and passes the logits of each row from `first_output` on to `take`.
    pub async fn evaluate(
        &mut self,
        tokens: &[u32],
        first_output: usize,
        step_rows: Option<u32>,
        mut take: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        self.admit(tokens, 0)?;
        self.rewind(0);
        let (mut start, mut position) = (0, first_output);
        let mut take_row = |logits: &[f32]| {
            if !logits.iter().all(|logit| logit.is_finite()) {
                return Err(non_finite(position));
            }
            position += 1;
            take(position - 1, logits)
        };
        while start < tokens.len() {
            let batch = self.next_step(tokens, start, step_rows, first_output)?;
            self.backend.logits(&batch, &mut take_row).await?;
            start += batch.rows.len();
        }
        self.sequence.tokens = tokens.to_vec();
        Ok(())
    }
}
