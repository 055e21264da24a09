//! Native threads, none of which outlives the models that use it.

use rayon::prelude::*;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};

/// Waits for its thread when dropped. A thread that still runs while the program exits can crash inside a driver.
pub struct JoinOnDrop(Option<JoinHandle<()>>);

impl JoinOnDrop {
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        thread::Builder::new().name(name.into()).spawn(work).map(|handle| Self(Some(handle)))
    }
}

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let is_another = |handle: &JoinHandle<()>| handle.thread().id() != thread::current().id();
        if let Some(handle) = self.0.take().filter(is_another) {
            // Its panic has been printed, and whoever waited for its result has been told.
            let _ = handle.join();
        }
    }
}

/// The fields drop in this order: the pool tells its workers to end, and then they are joined.
struct Pool {
    rayon: rayon::ThreadPool,
    _workers: Vec<JoinOnDrop>,
}

/// A share in the worker threads, which end with the last share. Those of rayon's global pool would never end.
#[derive(Clone)]
pub struct Threads(Option<Arc<Pool>>);

impl Threads {
    pub fn shared() -> Self {
        static LIVE: Mutex<Weak<Pool>> = Mutex::new(Weak::new());
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        let pool = live.upgrade().or_else(start_pool);
        *live = pool.as_ref().map_or_else(Weak::new, Arc::downgrade);
        Self(pool)
    }
}

/// `None` if the system refuses the threads.
fn start_pool() -> Option<Arc<Pool>> {
    let mut workers = Vec::new();
    let spawn = |worker: rayon::ThreadBuilder| {
        workers.push(JoinOnDrop::spawn("weft-worker", || worker.run())?);
        Ok(())
    };
    let rayon = rayon::ThreadPoolBuilder::new().spawn_handler(spawn).build().ok()?;
    Some(Arc::new(Pool { rayon, _workers: workers }))
}

fn is_in_a_pool() -> bool {
    rayon::current_thread_index().is_some()
}

/// Runs `work` inside the thread pool, so that workers stay awake between its parallel loops.
pub fn with_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if is_in_a_pool() {
        return work();
    }
    match Threads::shared().0 {
        Some(pool) => pool.rayon.install(work),
        None => work(),
    }
}

/// Calls `work(index, chunk)` for every chunk, on all cores.
pub fn for_each_chunk<T: Send>(items: &mut [T], size: usize, work: impl Fn(usize, &mut [T]) + Sync) {
    if items.len() <= size {
        return items.chunks_mut(size).for_each(|chunk| work(0, chunk));
    }
    let work = |(index, chunk)| work(index, chunk);
    with_threads(|| match is_in_a_pool() {
        true => items.par_chunks_mut(size).enumerate().for_each(work),
        false => items.chunks_mut(size).enumerate().for_each(work),
    });
}
