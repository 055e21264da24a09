//! The token loop: steps that serve any number of answers, with several in flight.

use super::batching::{self, Step};
use crate::engine::execute::Runner;
use crate::engine::generate::Decoder;
use crate::engine::speculate::StepTimer;
use crate::error::{Result, ensure};
use std::collections::VecDeque;
use web_time::Instant;

#[derive(Default)]
pub struct TokenLoop {
    /// For each step in flight that draws, the sampler's slot of each draw. `None` once nobody wants that token.
    in_flight: VecDeque<Vec<Option<u32>>>,
    /// The rows of the last step that had draft tokens.
    drafted_rows: usize,
    timer: StepTimer,
}

impl TokenLoop {
    /// Submits a step, or else waits for the tokens of the oldest one. The earlier decoders' prompts come first.
    ///
    /// If the future is dropped, at most a step that was half submitted is done again. After an error that is not for
    /// lack of room, every decoder must be [forgotten](Self::forget).
    pub async fn advance(&mut self, runner: &mut Runner, decoders: &mut [&mut Decoder]) -> Result<()> {
        if self.deliver_verified(runner, decoders) {
            return Ok(());
        }
        let start = Instant::now();
        let plans = runner.graphs.language.plans();
        match self.next_step(runner, decoders).await? {
            Some(step) => self.submit(runner, decoders, step).await?,
            None => self.receive(runner, decoders).await?,
        }
        self.timer.seconds += start.elapsed().as_secs_f64();
        self.timer.is_unusual |= decoders.len() > 1 || runner.graphs.language.plans() != plans;
        self.timer.report_to(&mut runner.draft_policy);
        Ok(())
    }

    /// [`Self::advance`] for one decoder, which can try again after an error.
    pub async fn advance_alone(&mut self, runner: &mut Runner, decoder: &mut Decoder) -> Result<()> {
        self.advance(runner, &mut [&mut *decoder]).await.inspect_err(|_| self.forget(decoder))
    }

    /// [`Self::advance`] that submits nothing, so that the backend comes free.
    pub async fn drain(&mut self, runner: &mut Runner, decoders: &mut [&mut Decoder]) -> Result<()> {
        self.receive(runner, decoders).await?;
        self.timer = StepTimer::default();
        Ok(())
    }

    /// Whether the backend holds tokens that an answer waits for.
    pub fn has_draws_in_flight(&self) -> bool {
        self.in_flight.iter().flatten().any(Option::is_some)
    }

    /// Abandons a decoder's draws in flight. Its next step starts again from its tokens.
    pub fn forget(&mut self, decoder: &mut Decoder) {
        decoder.in_flight = None;
        decoder.draft.abandon();
        let own = Some(decoder.sampler.slot);
        self.in_flight.iter_mut().flatten().filter(|slot| **slot == own).for_each(|slot| *slot = None);
    }

    /// Delivers one token of a verified draft, if there is any.
    fn deliver_verified(&mut self, runner: &mut Runner, decoders: &mut [&mut Decoder]) -> bool {
        for decoder in decoders {
            if let Some(token) = decoder.draft.verified.pop_front() {
                self.deliver(runner, decoder, token);
                return true;
            }
        }
        false
    }

    /// `None` if it is better to wait for the steps in flight.
    async fn next_step(&mut self, runner: &mut Runner, decoders: &mut [&mut Decoder]) -> Result<Option<Step>> {
        if !self.has_draws_in_flight() {
            self.in_flight.clear();
            runner.graphs.language.discard_tokens();
        }
        // Steps that serve several answers have rows enough.
        let draft = if let [decoder] = decoders { decoder.draft_tokens(runner) } else { Vec::new() };
        if !draft.is_empty() {
            return match self.in_flight.is_empty() {
                true => batching::with_draft(runner, decoders[0], draft).await.map(Some),
                false => Ok(None),
            };
        }
        if !self.in_flight.is_empty() && !self.may_run_ahead(runner, decoders) {
            return Ok(None);
        }
        let step = batching::assemble(runner, decoders).await?;
        self.timer.is_unusual |= step.batch.rows.len() > 1;
        Ok(Some(step).filter(|step| !step.entries.is_empty()))
    }

    /// All wait for any that cannot, so that they stay in the same steps.
    fn may_run_ahead(&self, runner: &Runner, decoders: &[&mut Decoder]) -> bool {
        let depth = (runner.max_in_flight / decoders.len().max(1)).max(runner.max_in_flight.min(2));
        self.in_flight.len() < depth
            && runner.graphs.language.has_room()
            && decoders.iter().all(|decoder| decoder.may_run_ahead())
    }

    async fn submit(&mut self, runner: &mut Runner, decoders: &mut [&mut Decoder], step: Step) -> Result<()> {
        let drawing = step.entries.iter().filter(|entry| !entry.draws.is_empty());
        let drawing = Vec::from_iter(drawing.map(|entry| entry.decoder));
        let mut host_draws = Vec::new();
        // Log probabilities need the logits on the host.
        if drawing.iter().any(|&at| decoders[at].sampler.top_logprobs.is_some()) {
            let draw = |logits: &[f32]| {
                host_draws.push(decoders[drawing[host_draws.len()]].draw_on_host(logits));
                Ok(())
            };
            runner.graphs.language.run(&step.batch, draw).await?;
        } else {
            self.submit_with_draws(runner, decoders, &step, &drawing).await?;
        }

        runner.steps_run += 1;
        for entry in step.entries {
            let decoder = &mut decoders[entry.decoder];
            runner.commit(&decoder.sequence, &step.batch, entry.rows);
            decoder.report_prompt(runner);
            decoder.in_flight = decoder.in_flight.map(|count| count + entry.draws.len().min(1));
            if !entry.draft.is_empty() {
                decoder.draft.in_flight = entry.draft;
                self.drafted_rows = entry.rows;
            }
            if decoder.has_failed() {
                self.forget(decoder);
            }
        }
        for (&at, draw) in drawing.iter().zip(host_draws) {
            if !decoders[at].has_failed() {
                decoders[at].sampler.logprobs.extend(draw.logprobs);
                self.deliver(runner, decoders[at], draw.token);
            }
        }
        Ok(())
    }

    /// `drawing` has the places of the decoders that draw.
    async fn submit_with_draws(
        &mut self,
        runner: &mut Runner,
        decoders: &mut [&mut Decoder],
        step: &Step,
        drawing: &[usize],
    ) -> Result<()> {
        let backend = &mut runner.graphs.language;
        for &at in drawing {
            if decoders[at].sampler.needs_records {
                backend.set_records(decoders[at].sampler.slot, &decoders[at].records()).await?;
                decoders[at].sampler.needs_records = false;
            }
        }
        let draws = Vec::from_iter(step.entries.iter().flat_map(|entry| &entry.draws).copied());
        let masks = || drawing.iter().filter_map(|&at| decoders[at].mask()).collect();
        backend.submit(&step.batch, &draws, masks).await?;
        if !draws.is_empty() {
            self.in_flight.push_back(draws.iter().map(|draw| Some(draw.slot)).collect());
        }
        Ok(())
    }

    /// Waits for the tokens of the oldest step in flight, if there is one.
    async fn receive(&mut self, runner: &mut Runner, decoders: &mut [&mut Decoder]) -> Result<()> {
        let Some(slots) = self.in_flight.front() else { return Ok(()) };
        let tokens = runner.graphs.language.take_tokens().await?;
        ensure!(tokens.len() == slots.len(), Device, "a step gave no token");
        self.timer.rows = Some(1);
        for (slot, &token) in self.in_flight.pop_front().into_iter().flatten().zip(&tokens) {
            let Some(decoder) = decoders.iter_mut().find(|decoder| Some(decoder.sampler.slot) == slot) else {
                continue;
            };
            if !decoder.draft.in_flight.is_empty() {
                // Every draw of the step is this answer's.
                self.timer.rows = Some(self.drafted_rows);
                decoder.in_flight = Some(decoder.draft.verify(&tokens));
                break;
            }
            self.deliver(runner, decoder, token);
        }
        Ok(())
    }

    fn deliver(&mut self, runner: &mut Runner, decoder: &mut Decoder, token: Option<u32>) {
        if let Err(cause) = decoder.receive(runner, token) {
            decoder.fail(cause);
            self.forget(decoder);
        }
    }
}
