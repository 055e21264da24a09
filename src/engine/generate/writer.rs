//! Turns the tokens of an answer into pieces as they come, and knows when it has ended.

use super::{Decoder, GenerateOptions, Logprobs, Prompt, Sampler};
use crate::engine::cache::Sequence;
use crate::engine::execute::Runner;
use crate::error::Result;
use crate::graph::SamplingRule;
use crate::text::{Matcher, Piece, Reply, Tokenizer};
use std::collections::VecDeque;
use std::sync::Arc;
use web_time::Instant;

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FinishReason {
    /// The model ended its turn, or wrote a stop string.
    Stop,
    /// It reached `max_tokens` or the end of the context.
    Length,
    /// It ended its turn after calling tools.
    ToolCalls,
}

/// Token counts of an answer so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens in the prompt.
    pub prompt_tokens: u32,
    /// Those of them that another call had already computed.
    pub cached_tokens: u32,
    /// Tokens of the answer, an end-of-turn token included.
    pub completion_tokens: u32,
    /// The chat's oldest messages that [`Truncation::Auto`](crate::Truncation::Auto) has left out of the prompt.
    pub dropped_messages: u32,
}

#[derive(Clone, Copy)]
pub struct Progress {
    pub usage: Usage,
    pub finish: Option<FinishReason>,
    pub first_token_at: Option<Instant>,
}

pub struct Update {
    pub piece: Piece,
    /// Of the tokens that a piece of text completes, if they were asked for.
    pub logprobs: Vec<Logprobs>,
}

/// All that an answer needs to know of its request's text.
pub struct Task {
    pub prompt: Prompt,
    pub dropped_messages: u32,
    pub rule: SamplingRule,
    /// It takes every token but the one that ends the answer.
    pub reply: Reply,
    pub grammar: Option<Matcher>,
    pub tokenizer: Arc<Tokenizer>,
    /// Which tokens end the answer.
    pub is_end: fn(&Tokenizer, u32) -> bool,
}

pub struct Writer {
    pub decoder: Decoder,
    pub updates: VecDeque<Update>,
    pub finish: Option<FinishReason>,
    reply: Reply,
    tokenizer: Arc<Tokenizer>,
    is_end: fn(&Tokenizer, u32) -> bool,
    dropped_messages: u32,
    first_token_at: Option<Instant>,
    /// The bytes of text so far, and those of the tokens whose logprobs have gone with it.
    text_bytes: usize,
    described_bytes: usize,
}

impl Writer {
    pub fn new(runner: &Runner, sequence: Sequence, task: Task, options: &GenerateOptions) -> Result<Self> {
        let Task { prompt, dropped_messages, rule, reply, grammar, tokenizer, is_end } = task;
        let mut sampler = Sampler::new(runner, rule, &options.logit_bias)?;
        sampler.grammar = grammar;
        sampler.top_logprobs = options.logprobs;
        let mut decoder = Decoder::new(runner, sequence, prompt, options.max_tokens, sampler)?;
        decoder.on_prompt = options.on_prompt.clone();
        if !options.may_draft {
            decoder.draft.drafter = None;
        }
        Ok(Self {
            decoder,
            updates: VecDeque::new(),
            finish: None,
            reply,
            tokenizer,
            is_end,
            dropped_messages,
            first_token_at: None,
            text_bytes: 0,
            described_bytes: 0,
        })
    }

    /// Adds to `updates` what the tokens known so far make.
    pub fn read(&mut self) -> Result<()> {
        while self.finish.is_none() {
            match self.decoder.take()? {
                Some(token) if (self.is_end)(&self.tokenizer, token) => self.end_turn()?,
                Some(token) => self.reply.push(&self.tokenizer, token),
                None if self.decoder.room() == 0 => self.end(FinishReason::Length),
                None => break,
            }
            self.first_token_at.get_or_insert_with(Instant::now);
            if self.reply.stopped() {
                self.finish = Some(FinishReason::Stop);
            }
            self.reply.take().into_iter().for_each(|piece| self.post(piece));
            if let (Some(FinishReason::Stop), Some(grammar)) = (self.finish, &mut self.decoder.sampler.grammar) {
                grammar.check_finished()?;
            }
            match self.finish {
                Some(FinishReason::Stop) if self.reply.called_tools() => self.finish = Some(FinishReason::ToolCalls),
                // Tokens that print nothing may end an answer that was cut short.
                Some(FinishReason::Length) if !self.decoder.sampler.logprobs.is_empty() => {
                    let logprobs =
                        self.decoder.sampler.logprobs.drain(..).map(|ids| ids.with_text(&self.tokenizer)).collect();
                    self.updates.push_back(Update { piece: Piece::Text(String::new()), logprobs });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn end_turn(&mut self) -> Result<()> {
        if let Some(grammar) = &mut self.decoder.sampler.grammar
            && let Some(start) = grammar.calls_in_reasoning()?
        {
            self.reply.start_calls(start);
        }
        self.end(FinishReason::Stop);
        Ok(())
    }

    fn end(&mut self, reason: FinishReason) {
        self.reply.finish();
        self.finish = Some(reason);
    }

    /// A token is described along with its text, so those of a stop string never are.
    fn post(&mut self, piece: Piece) {
        let text = if let Piece::Text(text) = &piece { text.len() } else { 0 };
        if let Some(grammar) = &mut self.decoder.sampler.grammar {
            grammar.record(&piece);
        }
        let mut logprobs = Vec::new();
        self.text_bytes += text;
        while self.described_bytes < self.text_bytes + self.reply.dropped()
            && let Some(next) =
                self.decoder.sampler.logprobs.pop_front_if(|next| !(self.is_end)(&self.tokenizer, next.drawn.0))
        {
            self.described_bytes += self.tokenizer.bytes(next.drawn.0).len();
            if text > 0 {
                logprobs.push(next.with_text(&self.tokenizer));
            }
        }
        self.updates.push_back(Update { piece, logprobs });
    }

    pub fn progress(&self) -> Progress {
        let usage = Usage {
            prompt_tokens: self.decoder.prompt_tokens as u32,
            cached_tokens: self.decoder.cached_tokens as u32,
            completion_tokens: self.decoder.taken as u32,
            dropped_messages: self.dropped_messages,
        };
        Progress { usage, finish: self.finish, first_token_at: self.first_token_at }
    }
}
