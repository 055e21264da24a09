//! The thread of a loaded model. It runs all of that model's requests, and ends once it has none and can get none.

use super::job::Job;
use crate::engine::{Model, SharedModel};
use crate::error::{Result, error};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Poll;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{oneshot, watch};

/// As much as a program's main thread has. Templates and grammars recurse.
const STACK_BYTES: usize = 8 << 20;

pub struct Worker {
    jobs: UnboundedSender<Job>,
    state: Arc<State>,
    /// Its sender goes with the thread, after the model.
    alive: watch::Receiver<()>,
}

#[derive(Default)]
struct State {
    jobs: AtomicUsize,
    is_lost: AtomicBool,
}

impl Worker {
    /// Returns once the model has loaded.
    pub async fn start(name: String, load: impl FnOnce() -> Result<Model> + Send + 'static) -> Result<Self> {
        let (jobs, receiver) = mpsc::unbounded_channel();
        let (is_alive, alive) = watch::channel(());
        let (tell, loaded) = oneshot::channel();
        let worker = Self { jobs, state: Arc::default(), alive };
        let state = worker.state.clone();
        let run = move || {
            match load() {
                Ok(model) => {
                    let _ = tell.send(Ok(()));
                    pollster::block_on(run_jobs(&model.share(), &name, receiver, &state));
                }
                Err(cause) => drop(tell.send(Err(cause))),
            }
            drop(is_alive);
        };
        let thread = std::thread::Builder::new().name("weft-model".into()).stack_size(STACK_BYTES);
        thread.spawn(run).map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
        loaded.await.map_err(|_| error!(Device, "the model's thread has stopped"))??;
        Ok(worker)
    }

    /// If the thread has stopped, the job is dropped, which closes its channel.
    pub fn submit(&self, job: Job) {
        self.state.jobs.fetch_add(1, Ordering::Relaxed);
        let _ = self.jobs.send(job);
    }

    pub fn is_idle(&self) -> bool {
        self.state.jobs.load(Ordering::Relaxed) == 0
    }

    /// Whether its device was lost, or its thread has panicked.
    pub fn is_lost(&self) -> bool {
        self.state.is_lost.load(Ordering::Relaxed) || self.jobs.is_closed()
    }

    /// Returns once its jobs have ended and its memory is free.
    pub async fn stop(self: Arc<Self>) {
        let mut alive = self.alive.clone();
        drop(self);
        let _ = alive.changed().await;
    }
}

async fn run_jobs(model: &SharedModel, name: &str, mut jobs: UnboundedReceiver<Job>, state: &State) {
    let run = |job: Job| async move {
        job.run(model, name, || state.is_lost.store(true, Ordering::Relaxed)).await;
        state.jobs.fetch_sub(1, Ordering::Relaxed);
    };
    let mut running = FuturesUnordered::from_iter([model.drive().boxed_local()]);
    let mut is_open = true;
    std::future::poll_fn(|context| {
        while is_open && let Poll::Ready(job) = jobs.poll_recv(context) {
            is_open = job.is_some();
            running.extend(job.map(|job| run(job).boxed_local()));
        }
        while let Poll::Ready(Some(())) = running.poll_next_unpin(context) {}
        // The driver never ends.
        if !is_open && running.len() == 1 { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
