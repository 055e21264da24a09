//! An answer that has the model to itself.

use super::runner::Runner;
use super::steps::Steps;
use super::writer::{FinishReason, Usage, Writer};
use crate::error::Result;
use crate::text::Piece;

/// An answer that is computed as you ask for it. Drop it to stop early; the model stays usable.
pub struct Generation<'a> {
    runner: &'a mut Runner,
    steps: Steps,
    writer: Writer,
}

impl<'a> Generation<'a> {
    pub(super) fn new(runner: &'a mut Runner, writer: Writer) -> Self {
        Self { runner, steps: Steps::default(), writer }
    }

    /// The next piece of text, reasoning or a tool call, or `None` at the end.
    ///
    /// It is safe to drop the future: the next call goes on from the same place.
    pub async fn next_piece(&mut self) -> Result<Option<Piece>> {
        loop {
            if let Some(update) = self.writer.updates.pop_front() {
                return Ok(Some(update.piece));
            }
            if self.writer.finish.is_some() {
                return Ok(None);
            }
            self.steps.advance_alone(self.runner, &mut self.writer.decoder).await?;
            self.writer.read()?;
        }
    }

    /// Like [`Self::next_piece`], for the text alone.
    pub async fn next(&mut self) -> Result<Option<String>> {
        while let Some(piece) = self.next_piece().await? {
            if let Piece::Text(text) = piece {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    /// All the text that is still to come.
    pub async fn text(&mut self) -> Result<String> {
        let mut text = String::new();
        while let Some(piece) = self.next().await? {
            text += &piece;
        }
        Ok(text)
    }

    /// Why the answer ended, once it has.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        self.writer.finish
    }

    /// Token counts so far.
    pub fn usage(&self) -> Usage {
        self.writer.progress().usage
    }
}
