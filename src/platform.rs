//! What differs between native programs and wasm: threads, and what may cross them.

use std::{future::Future, pin::Pin};

pub use inner::*;

#[cfg(not(target_arch = "wasm32"))]
mod inner {
    use super::*;
    use rayon::prelude::*;

    pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

    /// `Send + Sync` wherever threads exist.
    pub trait Shareable: Send + Sync {}
    impl<T: Send + Sync> Shareable for T {}

    /// Calls `work(index, chunk)` for every chunk, on all cores.
    pub fn for_each_chunk<T: Send>(items: &mut [T], size: usize, work: impl Fn(usize, &mut [T]) + Sync) {
        items.par_chunks_mut(size).enumerate().for_each(|(index, chunk)| work(index, chunk));
    }

    /// Runs `work` inside the thread pool, so that workers stay awake between its parallel loops.
    pub fn with_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        rayon::scope(|_| work())
    }
}

#[cfg(target_arch = "wasm32")]
mod inner {
    use super::*;

    pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

    pub trait Shareable {}
    impl<T> Shareable for T {}

    pub fn for_each_chunk<T>(items: &mut [T], size: usize, work: impl Fn(usize, &mut [T])) {
        items.chunks_mut(size).enumerate().for_each(|(index, chunk)| work(index, chunk));
    }

    pub fn with_threads<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}
