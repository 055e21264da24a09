//! Decides which requests are running, what the next step is for, and which sequences are kept for later requests.

use super::batching::rows_beside_answers;
use super::pass::{Pass, PassOutput};
use super::token_loop::TokenLoop;
use crate::engine::cache::Sequence;
use crate::engine::execute::Runner;
use crate::engine::generate::Writer;
use crate::engine::speech::{Window, step_windows};
use crate::error::{Error, ErrorKind, Result};
use std::collections::VecDeque;

/// Sequences of answers that have ended. They hold only the state that no running one has needed.
const KEPT_SEQUENCES: usize = 16;

pub struct Request {
    /// Ids are in order of arrival.
    pub id: u64,
    pub writer: Writer,
    has_run: bool,
    /// The rows of its prompt that it waits for another to compute.
    awaited: Option<usize>,
}

#[derive(Default)]
pub struct Scheduler {
    token_loop: TokenLoop,
    /// In order of arrival.
    running: Vec<Request>,
    queued: VecDeque<Request>,
    /// The cache had no room for another request, and none has left since.
    is_cache_full: bool,
    /// They take turns with the token loop, a step each, and with each other.
    passes: VecDeque<(u64, Pass)>,
    /// How many steps the token loop had taken when a pass last took one.
    steps_at_last_pass: usize,
    pub finished_passes: Vec<(u64, Result<PassOutput>)>,
    /// The latest comes last.
    kept: VecDeque<Sequence>,
}

impl Scheduler {
    pub fn add_answer(&mut self, id: u64, writer: Writer) {
        self.queued.push_back(Request { id, writer, has_run: false, awaited: None });
    }

    pub fn add_pass(&mut self, id: u64, pass: Pass) {
        self.passes.push_back((id, pass));
    }

    pub fn answers(&mut self) -> impl Iterator<Item = &mut Request> {
        self.running.iter_mut().chain(&mut self.queued)
    }

    pub fn queued_answers(&self) -> usize {
        self.queued.len()
    }

    /// The id of the pass whose step is next.
    pub fn next_pass(&self) -> Option<u64> {
        self.passes.front().map(|(id, _)| *id)
    }

    pub fn has_image_to_encode(&self) -> bool {
        self.passes.iter().any(|(_, pass)| matches!(pass, Pass::Encode(_)))
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && self.queued.is_empty() && self.passes.is_empty()
    }

    pub fn remove(&mut self, runner: &mut Runner, id: u64) {
        if let Some(at) = self.running.iter().position(|request| request.id == id) {
            let request = self.stop(runner, at);
            self.keep(request.writer.decoder.sequence);
            self.is_cache_full = false;
        }
        self.queued.retain(|request| request.id != id);
        self.remove_pass(id);
    }

    pub fn remove_pass(&mut self, id: u64) {
        self.passes.retain(|(own, _)| *own != id);
    }

    /// Lets later requests go on from a sequence.
    pub fn keep(&mut self, sequence: Sequence) {
        self.kept.retain(|kept| !kept.is(&sequence));
        self.kept.push_back(sequence);
        self.kept.drain(..self.kept.len().saturating_sub(KEPT_SEQUENCES));
    }

    /// The sequence of the answer that ended last.
    pub fn latest(&self) -> Option<&Sequence> {
        self.kept.back()
    }

    /// Takes the work a little further. It is safe to drop the future. A failure goes to the requests that it hit.
    pub async fn advance(&mut self, runner: &mut Runner) {
        self.start_queued(runner);
        let has_had_step = self.running.is_empty() || runner.steps_run != self.steps_at_last_pass;
        let is_pass_due = !self.passes.is_empty() && has_had_step;
        // A pass reads its output back, which would discard the tokens of steps in flight.
        if is_pass_due && !self.token_loop.has_draws_in_flight() {
            return self.advance_pass(runner).await;
        }
        let mut decoders = Vec::from_iter(self.running.iter_mut().map(|request| &mut request.writer.decoder));
        let advanced = match is_pass_due {
            true => self.token_loop.drain(runner, &mut decoders).await,
            false => self.token_loop.advance(runner, &mut decoders).await,
        };
        match advanced {
            Ok(()) => {}
            Err(_) if runner.recoverable_fault().is_some() => {}
            Err(cause) if is_lack_of_room(&cause) && decoders.len() > 1 => self.preempt_latest(runner),
            Err(cause) => {
                for decoder in decoders {
                    decoder.fail(cause.clone());
                    self.token_loop.forget(decoder);
                }
            }
        }
    }

    /// Gives up the steps in flight. Each answer starts again from its tokens.
    pub fn forget_steps(&mut self) {
        for request in &mut self.running {
            self.token_loop.forget(&mut request.writer.decoder);
        }
        self.passes.iter_mut().filter_map(|(_, pass)| pass.window()).for_each(Window::forget_state);
    }

    pub fn fail_all(&mut self, cause: &Error) {
        self.answers().for_each(|request| request.writer.decoder.fail(cause.clone()));
        self.finished_passes.extend(self.passes.drain(..).map(|(id, _)| (id, Err(cause.clone()))));
    }

    /// A model that transcribes has no other work.
    async fn advance_windows(&mut self, runner: &mut Runner) {
        let mut windows = Vec::from_iter(self.passes.iter_mut().filter_map(|(_, pass)| pass.window()));
        if let Err(cause) = step_windows(runner, &mut windows).await
            && runner.recoverable_fault().is_none()
        {
            windows[0].result = Some(Err(cause));
        }
        self.passes.retain_mut(|(id, pass)| {
            let Some(result) = pass.window().and_then(|window| window.result.take()) else { return true };
            self.finished_passes.push((*id, result.map(PassOutput::Transcript)));
            false
        });
    }

    async fn advance_pass(&mut self, runner: &mut Runner) {
        if matches!(self.passes.front(), Some((_, Pass::Transcribe(_)))) {
            return self.advance_windows(runner).await;
        }
        let has_answers = !self.running.is_empty();
        let rows = has_answers.then(|| rows_beside_answers(runner, 0));
        let Some((id, pass)) = self.passes.front_mut() else { return };
        let result = pass.step(runner, rows).await;
        self.steps_at_last_pass = runner.steps_run;
        match (result.transpose(), pass) {
            (Some(Err(_)), _) if runner.recoverable_fault().is_some() => {}
            // It tries again between their steps, until they have left it room.
            (Some(Err(cause)), Pass::Embed(_)) if is_lack_of_room(&cause) && has_answers => self.passes.rotate_left(1),
            (Some(result), _) => {
                self.finished_passes.push((*id, result));
                self.passes.pop_front();
            }
            // Another pass could evict a long text's state again and again, so that stays in front.
            (None, Pass::Embed(embedding)) if embedding.is_within_text() => {}
            (None, _) => self.passes.rotate_left(1),
        }
    }

    fn start_queued(&mut self, runner: &mut Runner) {
        let mut at = 0;
        while at < self.queued.len() && self.running.len() < runner.max_running as usize && !self.is_cache_full {
            // A prefix that another is computing is worth the wait.
            let request = &mut self.queued[at];
            let decoder = &request.writer.decoder;
            request.awaited = runner.cache.expect_prefix(&decoder.tokens, request.awaited, decoder.precision);
            if request.awaited.is_some() {
                at += 1;
            } else if let Some(request) = self.queued.remove(at) {
                self.start(runner, request);
            }
        }
    }

    fn start(&mut self, runner: &mut Runner, mut request: Request) {
        let decoder = &mut request.writer.decoder;
        let sequence = decoder.sequence.clone();
        let is_free = |slot: &u32| self.running.iter().all(|other| other.writer.decoder.sampler.slot != *slot);
        decoder.sampler.slot = (0..runner.max_running).find(is_free).unwrap_or(0);
        runner.cache.inherit(&sequence, decoder.precision);
        decoder.start(runner);
        runner.cache[&sequence].is_running = true;
        if !request.has_run {
            request.has_run = true;
            decoder.cached_tokens = runner.cache[&sequence].rows.min(decoder.prompt_tokens - 1);
        }
        self.kept.retain(|kept| !runner.cache.continues(&sequence, kept));
        // Better to find now that the prompt does not fit, than after half of it.
        let reserved = runner.cache.reserve(&sequence, decoder.tokens.len());
        self.running.insert(self.running.partition_point(|other| other.id < request.id), request);
        if reserved.is_err() && self.running.len() > 1 {
            self.preempt_latest(runner);
        }
    }

    /// The latest request is queued again. It has its tokens, and computes whatever state it loses meanwhile.
    fn preempt_latest(&mut self, runner: &mut Runner) {
        let request = self.stop(runner, self.running.len() - 1);
        self.queued.insert(self.queued.partition_point(|other| other.id < request.id), request);
        self.is_cache_full = true;
    }

    fn stop(&mut self, runner: &mut Runner, at: usize) -> Request {
        let mut request = self.running.remove(at);
        self.token_loop.forget(&mut request.writer.decoder);
        let state = &mut runner.cache[&request.writer.decoder.sequence];
        state.is_running = false;
        state.drop_overrun();
        request
    }
}

fn is_lack_of_room(cause: &Error) -> bool {
    matches!(cause.kind(), ErrorKind::ContextFull | ErrorKind::OutOfMemory)
}
