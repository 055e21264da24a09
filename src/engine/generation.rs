//! An answer, as it is being written.

use super::GenerateOptions;
use super::decode::Decoder;
use super::runner::Runner;
use super::task::Task;
use crate::error::Result;
use crate::text::{Piece, Reply, Tokenizer};
use web_time::Instant;

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinishReason {
    /// The model ended its turn, or wrote a stop string.
    Stop,
    /// It reached `max_tokens` or the end of the context.
    Length,
}

/// Token counts of an answer so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens in the prompt.
    pub prompt_tokens: u32,
    /// Those of them that an earlier call had already computed.
    pub cached_tokens: u32,
    /// Tokens drawn, an end-of-turn token included.
    pub completion_tokens: u32,
}

/// An answer that is computed as you ask for it. Drop it to stop early; the model stays usable.
pub struct Generation<'a> {
    runner: &'a mut Runner,
    tokenizer: &'a Tokenizer,
    is_end: fn(&Tokenizer, u32) -> bool,
    pub(crate) decoder: Decoder,
    pub(crate) first_token_at: Option<Instant>,
    pub(crate) reply: Reply,
    finish: Option<FinishReason>,
}

impl<'a> Generation<'a> {
    pub(super) fn new(
        runner: &'a mut Runner,
        tokenizer: &'a Tokenizer,
        Task { prompt, reply, is_end, .. }: Task,
        options: &GenerateOptions,
    ) -> Result<Self> {
        let decoder = Decoder::new(runner, prompt, options.max_tokens, options.rule()?, &options.logit_bias)?;
        Ok(Self { runner, tokenizer, is_end, decoder, first_token_at: None, reply, finish: None })
    }

    pub(crate) fn is_end(&self, token: u32) -> bool {
        (self.is_end)(self.tokenizer, token)
    }

    /// The next piece of text, which is whole characters, or `None` at the end.
    ///
    /// It is safe to drop the future: the next call goes on from the same place.
    pub async fn next(&mut self) -> Result<Option<String>> {
        while self.finish.is_none() {
            let token = self.decoder.next(self.runner).await?;
            match token.filter(|&token| !self.is_end(token)) {
                Some(token) => self.reply.push(self.tokenizer, token),
                None => {
                    self.reply.finish();
                    self.finish = Some(if token.is_some() { FinishReason::Stop } else { FinishReason::Length });
                }
            }
            self.first_token_at.get_or_insert_with(Instant::now);
            if self.reply.stopped() {
                self.finish = Some(FinishReason::Stop);
            }
            let text_of = |piece| if let Piece::Text(text) = piece { Some(text) } else { None };
            let text: String = self.reply.take().into_iter().filter_map(text_of).collect();
            if !text.is_empty() {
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
        self.finish
    }

    /// Token counts so far.
    pub fn usage(&self) -> Usage {
        Usage {
            prompt_tokens: self.decoder.prompt_tokens as u32,
            cached_tokens: self.decoder.cached_tokens as u32,
            completion_tokens: self.decoder.drawn().len() as u32,
        }
    }
}
