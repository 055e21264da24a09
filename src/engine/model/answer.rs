//! An answer of a shared model.

use super::Model;
use crate::engine::generate::{FinishReason, Logprobs, Progress, Update, Usage};
use crate::engine::schedule::Ticket;
use crate::error::Result;
use crate::text::Piece;
use std::sync::Arc;

/// An answer of a [`SharedModel`](crate::SharedModel). It is kept for you until you read it. Drop it to stop early.
pub struct Answer {
    ticket: Arc<Ticket<Model>>,
    pub(crate) progress: Progress,
    logprobs: Vec<Logprobs>,
}

impl Answer {
    pub(super) fn new(ticket: Arc<Ticket<Model>>, progress: Progress) -> Self {
        Self { ticket, progress, logprobs: Vec::new() }
    }

    /// Whether [`Self::next_piece`] would not have to wait.
    pub(crate) fn is_ready(&self) -> bool {
        self.ticket.is_ready()
    }

    /// The next piece of text, reasoning or a tool call, or `None` at the end. It is safe to drop the future.
    pub async fn next_piece(&mut self) -> Result<Option<Piece>> {
        self.ticket.ready().await;
        self.ticket.with_outbox(|outbox| {
            let update = outbox.updates.pop_front();
            self.progress = outbox.progress.unwrap_or(self.progress);
            if !outbox.updates.is_empty() {
                self.progress.finish = None;
            }
            let Some(Update { piece, logprobs }) = update else { return outbox.failure.clone().map_or(Ok(None), Err) };
            self.logprobs.extend(logprobs);
            Ok(Some(piece))
        })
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

    /// Like [`Generation::take_logprobs`](crate::Generation::take_logprobs).
    pub fn take_logprobs(&mut self) -> Vec<Logprobs> {
        std::mem::take(&mut self.logprobs)
    }

    /// Why the answer ended, once all of it has been read.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        self.progress.finish
    }

    /// Token counts, as of the last piece that was read.
    pub fn usage(&self) -> Usage {
        self.progress.usage
    }
}
