//! The tokens of one answer: its prompt, and those drawn or forced so far.

use super::options::PromptListener;
use super::prompt::Prompt;
use super::sampler::{HostDraw, Sampler};
use crate::engine::cache::Sequence;
use crate::engine::execute::{Runner, non_finite};
use crate::engine::load::Speculation;
use crate::engine::speculate::Draft;
use crate::error::{Error, Result};
use crate::graph::{Precision, TokenMask, TokenRecord};

pub struct Decoder {
    pub sequence: Sequence,
    /// The prompt, then the answer.
    pub tokens: Vec<u32>,
    checkpoint_positions: Vec<usize>,
    pub prompt_tokens: usize,
    /// Prompt tokens whose state was already in place.
    pub cached_tokens: usize,
    /// Tokens of the answer that have been taken.
    pub taken: usize,
    /// The length at which `tokens` ends.
    limit: usize,
    pub sampler: Sampler,
    pub precision: Precision,
    pub draft: Draft,
    /// Draws submitted and not yet received. `None` until its sequence has its tokens.
    pub in_flight: Option<usize>,
    pub has_drawn: bool,
    pub on_prompt: PromptListener,
    failure: Option<Error>,
}

impl Decoder {
    /// The sequence stays as it is until the first step.
    pub fn new(
        runner: &Runner,
        sequence: Sequence,
        Prompt { tokens, checkpoint_positions }: Prompt,
        max_tokens: Option<u32>,
        sampler: Sampler,
    ) -> Result<Self> {
        runner.check_prompt(&tokens, 1)?;
        // The last token always runs, for its logits.
        let last = tokens.len() - 1;
        // Penalties and biases would have to be taken back with a rejected draft token.
        let may_draft = runner.draft_policy.mode != Speculation::Off && !sampler.uses_records();
        let precision = runner.answer_precision(sampler.top_logprobs.is_some());
        Ok(Self {
            checkpoint_positions: checkpoint_positions.into_iter().map(|position| position.min(last)).collect(),
            prompt_tokens: tokens.len(),
            cached_tokens: runner.cache.reusable(Some(&sequence), &tokens, last, precision),
            taken: 0,
            limit: tokens.len().saturating_add(max_tokens.unwrap_or(u32::MAX) as usize).min(runner.context as usize),
            sequence,
            tokens,
            sampler,
            precision,
            draft: Draft::new(may_draft),
            in_flight: None,
            has_drawn: false,
            on_prompt: PromptListener::default(),
            failure: None,
        })
    }

    /// The next token of the answer, if it is known. After an error, the answer can start again from its tokens.
    pub fn take(&mut self) -> Result<Option<u32>> {
        // Forced tokens wait for the first draw, so that the time to the first token is that of the prompt.
        let known = self.tokens.get(self.prompt_tokens + self.taken).filter(|_| self.has_drawn || self.room() == 0);
        match known {
            Some(&token) => {
                self.taken += 1;
                Ok(Some(token))
            }
            None => self.failure.take().map_or(Ok(None), Err),
        }
    }

    /// How many more tokens it may have.
    pub fn room(&self) -> usize {
        self.limit - self.tokens.len()
    }

    /// Whether it has a use for another step.
    pub fn wants_draw(&self) -> bool {
        self.failure.is_none() && self.in_flight.unwrap_or(0) < self.room()
    }

    /// Whether its next step can start before the host has seen its last token.
    pub fn may_run_ahead(&self) -> bool {
        // The first token is not held back for the next step, since the plan for decoding may have to compile.
        let awaits_first_token = !self.has_drawn && self.in_flight.unwrap_or(0) > 0;
        !self.sampler.is_lock_step() && self.draft.in_flight.is_empty() && !awaits_first_token
    }

    /// The tokens that are worth trying after its own, once no step is in flight.
    pub fn draft_tokens(&self, runner: &Runner) -> Vec<u32> {
        let is_going = !self.sampler.is_lock_step() && self.in_flight.is_some() && self.wants_draw();
        let Some(drafter) = self.draft.drafter.as_ref().filter(|_| is_going) else { return Vec::new() };
        let state = &runner.cache[&self.sequence];
        if state.checkpoint_positions.iter().any(|&position| position > state.rows) {
            return Vec::new();
        }
        let known = self.tokens.len().saturating_sub(state.rows).max(1);
        let most = (runner.graphs.language.max_draws() as usize).min(known + self.room() - 1);
        let count = runner.draft_policy.draft_length(drafter.acceptance_rate, known, most, state.is_recurrent);
        if [0, count].iter().any(|added| runner.changes_rope(&self.sequence, self.tokens.len() + added)) {
            return Vec::new();
        }
        // Other ids stand for rows of images.
        drafter.draft(&self.tokens).take(count).take_while(|&token| token < runner.vocabulary).collect()
    }

    /// Tells the listener how far the steps so far go through the prompt.
    pub fn report_prompt(&self, runner: &Runner) {
        if let (Some(listener), false) = (&self.on_prompt.0, self.has_drawn) {
            listener(runner.cache[&self.sequence].rows.min(self.prompt_tokens), self.prompt_tokens);
        }
    }

    pub fn fail(&mut self, cause: Error) {
        self.failure.get_or_insert(cause);
        self.in_flight = None;
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Makes its tokens those of its sequence.
    pub fn start(&mut self, runner: &mut Runner) {
        self.append_forced();
        let state = &mut runner.cache[&self.sequence];
        state.switch_precision(self.precision);
        state.set_tokens(&self.tokens, self.tokens.len() - 1, &self.checkpoint_positions);
        self.in_flight = Some(0);
        self.sampler.needs_records = self.sampler.uses_records();
    }

    /// Takes the token of its oldest draw in flight. `None` stands for a non-finite logit.
    pub fn receive(&mut self, runner: &mut Runner, token: Option<u32>) -> Result<()> {
        let length = self.tokens.len();
        let Some(token) = token else { return Err(non_finite(length - 1)) };
        self.tokens.push(token);
        self.in_flight = self.in_flight.map(|count| count - 1);
        self.has_drawn = true;
        runner.note_progress();
        let state = &mut runner.cache[&self.sequence];
        if self.in_flight == Some(0) && state.rows > length {
            // These are the rows of rejected draft tokens.
            state.cut(length);
        }
        let mut consumed = Ok(());
        if let Some(grammar) = &mut self.sampler.grammar {
            consumed = grammar.consume(token);
        } else if let Some(drafter) = &mut self.draft.drafter {
            drafter.follow(&self.tokens);
        }
        if consumed.is_ok() {
            self.append_forced();
        }
        state.tokens.extend(&self.tokens[length..]);
        consumed
    }

    /// Forced tokens need no draws, so they run in one step.
    fn append_forced(&mut self) {
        let room = self.room();
        match self.sampler.take_forced() {
            Ok(forced) => self.tokens.extend(forced.into_iter().take(room)),
            Err(cause) => self.failure = Some(cause),
        }
    }

    /// What its grammar allows next, if it has one.
    pub fn mask(&mut self) -> Option<TokenMask> {
        self.sampler.mask(|cause| self.failure = Some(cause))
    }

    pub fn records(&self) -> Vec<TokenRecord> {
        let (prompt, answer) = self.tokens.split_at(self.prompt_tokens);
        self.sampler.records(prompt, answer)
    }

    pub fn draw_on_host(&mut self, logits: &[f32]) -> HostDraw {
        let mask = self.mask().map(|mask| mask.words).unwrap_or_default();
        let (prompt, answer) = self.tokens.split_at(self.prompt_tokens);
        self.sampler.draw_on_host(logits, prompt, answer, &mask)
    }
}
