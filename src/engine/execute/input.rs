//! Refuses input that a model cannot run, before any of it runs.

use super::Runner;
use crate::error::{Result, ensure, ensure_fits};

impl Runner {
    /// Refuses tokens that the model has no logits for, or that leave less than `room` of the context.
    pub fn check_prompt(&self, tokens: &[u32], room: usize) -> Result<()> {
        self.check_is_decoder()?;
        self.check_length(tokens.len(), room)?;
        tokens.iter().filter(|&&id| self.raw.find(id).is_none()).try_for_each(|&token| self.check_token(token))
    }

    pub fn check_is_decoder(&self) -> Result<()> {
        ensure!(!self.is_encoder, Unsupported, "this is an embedding model: it gives no logits, and writes no text");
        self.check_takes_text()
    }

    pub fn check_takes_text(&self) -> Result<()> {
        ensure!(self.encoder_rows.is_none(), Unsupported, "this is a model of speech: it only transcribes audio");
        Ok(())
    }

    /// For tokens alone. A stand-in id is refused as any other outside the vocabulary.
    pub fn check_text(&self, tokens: &[u32]) -> Result<()> {
        self.check_takes_text()?;
        self.check_length(tokens.len(), 0)?;
        tokens.iter().try_for_each(|&token| self.check_token(token))
    }

    pub fn check_token(&self, token: u32) -> Result<()> {
        let vocabulary = self.vocabulary;
        ensure!(token < vocabulary, InvalidInput, "token {token} is outside the vocabulary of {vocabulary}");
        Ok(())
    }

    fn check_length(&self, count: usize, room: usize) -> Result<()> {
        let context = self.context;
        ensure!(count > 0, InvalidInput, "the input is empty");
        ensure_fits!(count, 0, context, "the input has {count} tokens, but the context holds {context}");
        ensure_fits!(count, room, context, "the input fills the whole context of {context} tokens");
        Ok(())
    }
}
