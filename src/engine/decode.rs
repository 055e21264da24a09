//! The token loop: a prompt, then one draw after another, with several steps in flight.

use super::logprobs::Logprobs;
use super::runner::{Runner, SAMPLER_SLOT, non_finite};
use crate::cpu::sample::sample;
use crate::error::{Result, error};
use crate::graph::{BANNED, Draw, Input, SamplingRule, TokenRecord};

pub struct Prompt {
    pub tokens: Vec<u32>,
    /// Lengths at which a later prompt is expected to part ways with it.
    pub marks: Vec<usize>,
}

pub struct Decoder {
    /// The prompt, then the tokens drawn.
    tokens: Vec<u32>,
    marks: Vec<usize>,
    pub prompt_tokens: usize,
    /// Prompt tokens whose state was already in place.
    pub cached_tokens: usize,
    /// The length at which `tokens` ends.
    limit: usize,
    rule: SamplingRule,
    bias: Vec<(u32, f32)>,
    /// Draws submitted and not yet taken. `None` until the prompt is submitted, and after a failure: then whatever
    /// is in flight is abandoned, and the loop starts again from `tokens`.
    in_flight: Option<usize>,
    /// If this is set before the first token, each one leaves an entry in `logprobs` with that many rivals.
    pub top_logprobs: Option<usize>,
    pub logprobs: Vec<Logprobs>,
}

impl Decoder {
    pub fn new(
        runner: &Runner,
        Prompt { tokens: prompt, mut marks }: Prompt,
        most: Option<u32>,
        rule: SamplingRule,
        bias: &[(u32, f32)],
    ) -> Result<Self> {
        runner.admit(&prompt, 1)?;
        bias.iter().try_for_each(|(token, _)| runner.admit_token(*token).map_err(|cause| cause.about("logit bias")))?;
        let limit = prompt.len().saturating_add(most.unwrap_or(u32::MAX) as usize).min(runner.context as usize);
        // The last token always runs, for its logits.
        let (prompt_tokens, cached_tokens) = (prompt.len(), runner.reusable(&prompt, prompt.len() - 1));
        marks.iter_mut().for_each(|mark| *mark = (*mark).min(prompt.len() - 1));
        Ok(Self {
            tokens: prompt,
            marks,
            prompt_tokens,
            cached_tokens,
            limit,
            rule,
            bias: bias.to_vec(),
            in_flight: None,
            top_logprobs: None,
            logprobs: Vec::new(),
        })
    }

    pub fn drawn(&self) -> &[u32] {
        &self.tokens[self.prompt_tokens..]
    }

    /// `None` at the limit. If the future is dropped, at most a step that was half submitted is done again.
    pub async fn next(&mut self, runner: &mut Runner) -> Result<Option<u32>> {
        if self.tokens.len() >= self.limit {
            return Ok(None);
        }
        let token = match self.top_logprobs {
            Some(count) => self.next_in_lock_step(runner, count).await,
            None => self.next_token(runner).await,
        };
        self.in_flight = self.in_flight.filter(|_| token.is_ok());
        let token = token?;
        runner.store.live.tokens.push(token);
        self.tokens.push(token);
        Ok(Some(token))
    }

    /// Reads the logits back, and draws on the host by the same rule and noise.
    async fn next_in_lock_step(&mut self, runner: &mut Runner, count: usize) -> Result<u32> {
        let (last, mut outcome) = (self.tokens.len() - 1, None);
        let draw = self.draw(last);
        let mut records = if self.rule.uses_records { self.records(runner.vocabulary) } else { Vec::new() };
        runner.adopt(&self.tokens, last, &self.marks);
        let take = |_, logits: &[f32]| {
            outcome = sample(logits, &draw, &mut records).map(|token| Logprobs::new(logits, token, count));
            Ok(())
        };
        runner.run_rest(last, None, take).await?;
        let logprobs = outcome.ok_or_else(|| non_finite(last))?;
        let token = logprobs.drawn.0;
        self.logprobs.push(logprobs);
        Ok(token)
    }

    async fn next_token(&mut self, runner: &mut Runner) -> Result<u32> {
        let length = self.tokens.len();
        if let Some(mut count) = self.in_flight {
            let most = runner.most_in_flight.min(self.limit - length);
            while count == 0 || (count < most && runner.backend.has_room()) {
                let index = length + count - 1;
                let input = if runner.most_in_flight == 1 { Input::Token(self.tokens[index]) } else { Input::Sampled };
                let batch = runner.step(vec![input], index).await?;
                runner.backend.submit(&batch, &[self.draw(index)]).await?;
                runner.commit(&batch);
                count += 1;
                self.in_flight = Some(count);
            }
        } else {
            // No further step yet, so that the first token does not wait for the decoding plan to compile.
            self.submit_prompt(runner).await?;
            self.in_flight = Some(1);
        }
        let drawn = runner.backend.take_tokens().await?;
        let token = drawn.first().ok_or_else(|| error!(Device, "a step gave no token"))?;
        let token = token.ok_or_else(|| non_finite(length - 1))?;
        self.in_flight = self.in_flight.map(|count| count - 1);
        Ok(token)
    }

    /// The draw from the row at `index`.
    fn draw(&self, index: usize) -> Draw {
        Draw { slot: SAMPLER_SLOT, position: index as u32 + 1, rule: self.rule }
    }

    async fn submit_prompt(&self, runner: &mut Runner) -> Result<()> {
        runner.backend.discard_tokens();
        let last = self.tokens.len() - 1;
        runner.adopt(&self.tokens, last, &self.marks);
        if self.rule.uses_records {
            runner.backend.set_records(SAMPLER_SLOT, &self.records(runner.vocabulary)).await?;
        }
        while let Some(batch) = runner.next_step(None, last).await? {
            runner.backend.submit(&batch, &vec![self.draw(last); batch.outputs.len()]).await?;
            runner.commit(&batch);
        }
        Ok(())
    }

    fn records(&self, vocabulary: u32) -> Vec<TokenRecord> {
        let mut records = vec![TokenRecord::default(); vocabulary as usize];
        for &(token, bias) in &self.bias {
            let total = &mut records[token as usize].bias;
            *total = (*total + bias).max(BANNED);
        }
        let prompt = self.tokens[..self.prompt_tokens].iter().filter(|&&token| token < vocabulary);
        prompt.for_each(|&token| records[token as usize].history |= 1);
        self.drawn().iter().for_each(|&token| records[token as usize].history += 2);
        records
    }
}
