//! One call's place in the queue, and its use of the model.

use super::pass::{Pass, PassOutput};
use super::queue::{CallKind, Core, HasRunner, Outbox, Queue, Want};
use crate::engine::generate::Writer;
use crate::error::{Error, Result};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::Poll;

/// Dropping it gives up the place, and whatever the scheduler does for it.
pub struct Ticket<M: HasRunner> {
    queue: Arc<Queue<M>>,
    id: u64,
}

/// What ends a wait.
enum Woken<M: HasRunner> {
    /// The call has the model.
    Due(Lock<M>),
    /// Its outbox has something.
    Ready,
    /// Nobody else is running the next step.
    ToStep(Lock<M>),
}

impl<M: HasRunner> Ticket<M> {
    /// Takes the last place.
    pub fn new(queue: &Arc<Queue<M>>, kind: CallKind) -> Result<Self> {
        Ok(Self { id: queue.join(kind)?, queue: queue.clone() })
    }

    pub fn another(&self, kind: CallKind) -> Result<Self> {
        Self::new(&self.queue, kind)
    }

    /// The model between two steps, once this call may have it.
    pub async fn lock(&self) -> Lock<M> {
        self.lock_for(Want::Model).await
    }

    /// The same, after other tasks of this thread have had a turn.
    pub async fn lock_in_turn(&self) -> Lock<M> {
        yield_now().await;
        self.lock().await
    }

    /// The same, once no other image waits to be encoded.
    pub async fn lock_for_image(&self) -> Lock<M> {
        self.lock_for(Want::Encoder).await
    }

    /// Hands an answer to the scheduler.
    pub fn start(&self, mut lock: Lock<M>, writer: Writer) {
        self.with_outbox(|outbox| outbox.progress = Some(writer.progress()));
        lock.scheduler.add_answer(self.id, writer);
    }

    /// Hands a pass to the scheduler, and waits for its output.
    pub async fn run(&self, mut lock: Lock<M>, pass: Pass) -> Result<PassOutput> {
        // The future of an earlier pass may have been dropped.
        lock.scheduler.remove_pass(self.id);
        self.with_outbox(|outbox| *outbox = Outbox::default());
        lock.scheduler.add_pass(self.id, pass);
        drop(lock);
        self.ready().await;
        let taken = |outbox: &mut Outbox| outbox.output.take().ok_or_else(|| outbox.failure.take());
        self.with_outbox(taken).map_err(|cause: Option<Error>| cause.expect("a pass ends in an output or a failure"))
    }

    pub fn is_ready(&self) -> bool {
        self.with_outbox(|outbox| outbox.is_ready())
    }

    /// Returns once its outbox has something.
    pub async fn ready(&self) {
        if self.is_ready() {
            return;
        }
        // Requests that were made together start together.
        yield_now().await;
        while let Woken::ToStep(lock) = self.wait(None).await {
            lock.step().await;
        }
    }

    pub fn with_outbox<T>(&self, work: impl FnOnce(&mut Outbox) -> T) -> T {
        work(&mut self.queue.state().calls.get_mut(&self.id).expect("a call lasts as long as its ticket").outbox)
    }

    async fn lock_for(&self, want: Want) -> Lock<M> {
        loop {
            match self.wait(Some(want)).await {
                Woken::Due(lock) => return lock,
                Woken::ToStep(lock) => lock.step().await,
                Woken::Ready => unreachable!("a call that wants the model does not look at its outbox"),
            }
        }
    }

    async fn wait(&self, want: Option<Want>) -> Woken<M> {
        std::future::poll_fn(|context| {
            let mut state = self.queue.state();
            let call = state.calls.get_mut(&self.id).expect("a call lasts as long as its ticket");
            call.want = want;
            if want.is_none() && call.outbox.is_ready() {
                return Poll::Ready(Woken::Ready);
            }
            let is_due = state.due() == Some(self.id);
            let takes_model = is_due || (!state.has_driver && state.is_step_due());
            let core = if takes_model { state.core.take() } else { None };
            let call = state.calls.get_mut(&self.id).expect("a call lasts as long as its ticket");
            if !takes_model {
                call.waker = Some(context.waker().clone());
                return Poll::Pending;
            }
            call.waker = None;
            let lock = Lock { core, queue: self.queue.clone() };
            if !is_due {
                return Poll::Ready(Woken::ToStep(lock));
            }
            call.want = None;
            Poll::Ready(Woken::Due(lock))
        })
        .await
    }
}

impl<M: HasRunner> Drop for Ticket<M> {
    fn drop(&mut self) {
        self.queue.change(|state| {
            state.calls.remove(&self.id);
            state.abandoned.push(self.id);
        });
    }
}

/// Runs every step of the queue from now on, and never ends.
///
/// On an executor that takes its tasks in order, each call then has a turn between any two steps. Otherwise each of the
/// calls that wait could run a step, before another had sent its token or seen that its client has gone.
pub async fn drive<M: HasRunner>(queue: &Arc<Queue<M>>) {
    queue.state().has_driver = true;
    loop {
        let core = std::future::poll_fn(|context| {
            let mut state = queue.state();
            if state.is_step_due() {
                return Poll::Ready(state.core.take());
            }
            state.driver_waker = Some(context.waker().clone());
            Poll::Pending
        });
        Lock { core: core.await, queue: queue.clone() }.step().await;
    }
}

/// The model and its scheduler, which go back to the queue when this is dropped.
pub struct Lock<M: HasRunner> {
    core: Option<Box<Core<M>>>,
    queue: Arc<Queue<M>>,
}

impl<M: HasRunner> Lock<M> {
    async fn step(mut self) {
        if self.recover().await.is_ok() {
            let Core { model, scheduler } = &mut *self;
            scheduler.advance(model.runner()).await;
        }
        drop(self);
        yield_now().await;
    }
}

impl<M: HasRunner> Deref for Lock<M> {
    type Target = Core<M>;

    fn deref(&self) -> &Core<M> {
        self.core.as_ref().expect("only dropping takes the model")
    }
}

impl<M: HasRunner> DerefMut for Lock<M> {
    fn deref_mut(&mut self) -> &mut Core<M> {
        self.core.as_mut().expect("only dropping takes the model")
    }
}

impl<M: HasRunner> Drop for Lock<M> {
    fn drop(&mut self) {
        self.queue.change(|state| state.core = self.core.take());
    }
}

/// A step on the CPU never waits, so other tasks of the same thread would have no chance to join in.
async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if has_yielded {
            return Poll::Ready(());
        }
        has_yielded = true;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
