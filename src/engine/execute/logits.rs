//! Runs a sequence's known tokens to their end, with no sampling.

use super::Runner;
use crate::engine::cache::Sequence;
use crate::error::{Error, Result, error};

pub fn non_finite(position: usize) -> Error {
    error!(NonFinite, "the model gave a NaN or infinite logit at position {position}; its weights may be damaged")
}

impl Runner {
    /// Makes `tokens` those of the sequence, and passes the logits of each row from `first_output` on to `take`.
    pub async fn evaluate(
        &mut self,
        sequence: &Sequence,
        tokens: &[u32],
        first_output: usize,
        step_rows: Option<u32>,
        take: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        self.check_prompt(tokens, 0)?;
        self.cache[sequence].switch_precision(self.precision.unwrap_or_default());
        self.cache[sequence].set_tokens(tokens, first_output, &[]);
        self.evaluate_rest(sequence, first_output, step_rows, take).await
    }

    /// The same for the tokens that the sequence has. Its state must end by `first_output`.
    pub async fn evaluate_rest(
        &mut self,
        sequence: &Sequence,
        first_output: usize,
        step_rows: Option<u32>,
        mut take: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let mut position = first_output;
        let mut take_row = |logits: &[f32]| {
            if !logits.iter().all(|logit| logit.is_finite()) {
                return Err(non_finite(position));
            }
            position += 1;
            take(position - 1, logits)
        };
        while let Some(batch) = self.next_step(sequence, step_rows, first_output).await? {
            self.graphs.language.run(&batch, &mut take_row).await?;
            self.commit(sequence, &batch, batch.rows.len());
        }
        Ok(())
    }

    /// Leaves the sequence with the state of exactly its first `rows` tokens.
    pub async fn compute_to(&mut self, sequence: &Sequence, rows: usize) -> Result<()> {
        let state = &mut self.cache[sequence];
        state.set_tokens(&state.tokens.clone(), rows, &[]);
        state.checkpoint_positions.push(rows);
        self.choose_rope(sequence);
        while self.cache[sequence].rows < rows
            && let Some(batch) = self.next_step(sequence, None, usize::MAX).await?
        {
            self.graphs.language.run(&batch, |_| Ok(())).await?;
            self.commit(sequence, &batch, batch.rows.len());
        }
        Ok(())
    }
}
