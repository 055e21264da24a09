//! The calls that wait for a shared model, and which of them may use it next.
//!
//! Answers, embeddings and images overlap. An exclusive call waits for all that came before it, and holds up all that
//! come after. There is no thread: whoever waits runs the steps for all, unless the queue has a driver.

use super::pass::PassOutput;
use super::scheduler::Scheduler;
use crate::engine::cache::Sequence;
use crate::engine::execute::Runner;
use crate::engine::generate::{Progress, Update};
use crate::error::{Error, Result, ensure};
use crate::platform::BoxFuture;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;

/// Answers that may wait, besides those being written.
const MAX_QUEUED: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum CallKind {
    Answer,
    /// Embeddings or an image.
    Pass,
    Exclusive,
}

/// Why a call waits for the model.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Want {
    Model,
    /// To preprocess an image. The result is large, so only one may wait for its step.
    Encoder,
}

/// The model as far as the queue knows it.
pub trait HasRunner {
    fn runner(&mut self) -> &mut Runner;

    /// Moves to a new device, in place of one that is lost.
    fn recover(&mut self) -> BoxFuture<'_, Result<()>>;
}

/// What a step needs. One call has it at a time.
pub struct Core<M> {
    pub model: M,
    pub scheduler: Scheduler,
}

impl<M: HasRunner> Core<M> {
    /// Whether the device was lost, and has been replaced. A failure to replace it ends all work in the scheduler.
    pub async fn recover(&mut self) -> Result<bool> {
        if self.model.runner().recoverable_fault().is_none() {
            return Ok(false);
        }
        self.scheduler.forget_steps();
        self.model.recover().await.inspect_err(|cause| self.scheduler.fail_all(cause))?;
        Ok(true)
    }
}

/// What the scheduler has made for a call, and the caller has yet to take.
#[derive(Default)]
pub struct Outbox {
    pub updates: VecDeque<Update>,
    /// It is there from when an answer is handed to the scheduler.
    pub progress: Option<Progress>,
    pub output: Option<PassOutput>,
    pub failure: Option<Error>,
}

impl Outbox {
    pub(super) fn is_ready(&self) -> bool {
        let has_ended = self.progress.is_some_and(|progress| progress.finish.is_some());
        !self.updates.is_empty() || has_ended || self.output.is_some() || self.failure.is_some()
    }
}

pub(super) struct Call {
    kind: CallKind,
    pub want: Option<Want>,
    pub waker: Option<Waker>,
    pub outbox: Outbox,
}

impl Call {
    /// Whether it may still need the model itself. An answer that the scheduler has does not.
    fn is_in_line(&self) -> bool {
        self.outbox.progress.is_none()
    }
}

/// The lock is held for moments, and never across a step.
pub struct Queue<M>(Mutex<State<M>>);

pub(super) struct State<M> {
    /// `None` while a call has it.
    pub core: Option<Box<Core<M>>>,
    /// By id, and so in order of arrival.
    pub calls: BTreeMap<u64, Call>,
    /// Calls that were dropped, for the scheduler to learn of.
    pub abandoned: Vec<u64>,
    /// The answers that were queued in the scheduler when it was last here.
    queued_in_scheduler: usize,
    last_id: u64,
    /// The driver alone runs steps.
    pub has_driver: bool,
    pub driver_waker: Option<Waker>,
}

impl<M: HasRunner> Queue<M> {
    /// Requests may go on from `sequence`.
    pub fn new(model: M, sequence: Sequence) -> Self {
        let mut scheduler = Scheduler::default();
        scheduler.keep(sequence);
        let core = Some(Box::new(Core { model, scheduler }));
        Self(Mutex::new(State {
            core,
            calls: BTreeMap::new(),
            abandoned: Vec::new(),
            queued_in_scheduler: 0,
            last_id: 0,
            has_driver: false,
            driver_waker: None,
        }))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State<M>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a call at the end, and returns its id.
    pub(super) fn join(&self, kind: CallKind) -> Result<u64> {
        let mut state = self.state();
        if kind == CallKind::Answer {
            let in_line = state.calls.values().filter(|call| call.kind == kind && call.is_in_line()).count();
            let has_room = in_line + state.queued_in_scheduler < MAX_QUEUED;
            ensure!(has_room, Busy, "{MAX_QUEUED} requests are already waiting for the model");
        }
        state.last_id += 1;
        let id = state.last_id;
        state.calls.insert(id, Call { kind, want: None, waker: None, outbox: Outbox::default() });
        Ok(id)
    }

    /// Makes a change, and wakes the calls that it may concern.
    pub(super) fn change(&self, change: impl FnOnce(&mut State<M>)) {
        let wakers = {
            let mut state = self.state();
            change(&mut state);
            state.deliver();
            state.take_wakers()
        };
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl<M: HasRunner> State<M> {
    /// The earliest call that waits for the model, and may have it now.
    pub fn due(&self) -> Option<u64> {
        let scheduler = &self.core.as_ref()?.scheduler;
        let is_encoding = scheduler.has_image_to_encode();
        for (place, (&id, call)) in self.calls.iter().filter(|(_, call)| call.is_in_line()).enumerate() {
            match (call.kind, call.want) {
                (CallKind::Exclusive, want) => {
                    return (want.is_some() && place == 0 && scheduler.is_idle()).then_some(id);
                }
                (_, Some(Want::Model)) => return Some(id),
                (_, Some(Want::Encoder)) if !is_encoding => return Some(id),
                _ => {}
            }
        }
        None
    }

    /// Whether there is a step to run, and no call is to have the model first.
    pub fn is_step_due(&self) -> bool {
        self.due().is_none() && self.core.as_ref().is_some_and(|core| !core.scheduler.is_idle())
    }

    /// Fills the outboxes, and takes the requests that are over out of the scheduler.
    fn deliver(&mut self) {
        let Some(core) = &mut self.core else { return };
        let mut over = std::mem::take(&mut self.abandoned);
        for request in core.scheduler.answers() {
            let Some(Call { outbox, .. }) = self.calls.get_mut(&request.id) else { continue };
            outbox.failure = request.writer.read().err();
            outbox.updates.append(&mut request.writer.updates);
            outbox.progress = Some(request.writer.progress());
            if outbox.failure.is_some() || request.writer.finish.is_some() {
                over.push(request.id);
            }
        }
        for (id, result) in core.scheduler.finished_passes.drain(..) {
            let Some(Call { outbox, .. }) = self.calls.get_mut(&id) else { continue };
            match result {
                Ok(output) => outbox.output = Some(output),
                Err(cause) => outbox.failure = Some(cause),
            }
        }
        for id in over {
            core.scheduler.remove(core.model.runner(), id);
        }
        self.queued_in_scheduler = core.scheduler.queued_answers();
    }

    /// Thousands of passes may wait, so each is woken only for its own sake, or to run a step where nobody else might.
    fn take_wakers(&mut self) -> Vec<Waker> {
        let goes_on_waiting = |call: &Call| call.waker.is_some() && !call.outbox.is_ready();
        let first_waiting = self.calls.iter().find(|(_, call)| goes_on_waiting(call)).map(|(id, _)| *id);
        let next_pass = self.core.as_ref().and_then(|core| core.scheduler.next_pass());
        let chosen = [self.due(), first_waiting, next_pass];
        let is_concerned = |id: u64, call: &Call| {
            call.kind == CallKind::Answer || call.outbox.is_ready() || chosen.contains(&Some(id))
        };
        let concerned = self.calls.iter_mut().filter(|(id, call)| is_concerned(**id, call));
        concerned.filter_map(|(_, call)| call.waker.take()).chain(self.driver_waker.take()).collect()
    }
}
