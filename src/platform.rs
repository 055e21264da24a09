//! What differs between native programs and wasm: threads, what may cross them, the event loop, memory, files and Unicode.

mod unicode;

use std::{future::Future, pin::Pin};

pub use inner::*;
pub use unicode::{Category, category, composed, decomposed};

#[cfg(not(target_arch = "wasm32"))]
mod inner {
    use super::*;
    use rayon::prelude::*;
    use std::path::PathBuf;

    pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

    /// Keeps a step's activations near the processor's caches.
    pub const CPU_STEP_ROWS: u32 = 128;

    /// A program that asks for too much memory is refused it.
    pub const MEMORY_IS_REFUSED: bool = true;

    /// Where `WEFT_TUNING` says, which if it is empty is nowhere, or else the user's cache folder.
    pub fn tuning_path(name: &str) -> Option<PathBuf> {
        let path = |variable| std::env::var_os(variable).map(PathBuf::from);
        let is_set = |path: &PathBuf| !path.as_os_str().is_empty();
        let cache = path("XDG_CACHE_HOME").filter(is_set).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        path("WEFT_TUNING").or(cache.map(|cache| cache.join("weft").join(name))).filter(is_set)
    }

    /// Empty if there is no such file, or it is no text of up to 1 MiB.
    pub fn stored_tuning(name: &str) -> String {
        let is_small = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= 1 << 20);
        tuning_path(name).filter(is_small).and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default()
    }

    /// Lets an event loop deliver an abort during long work. A native caller has other threads for that.
    pub async fn pause() {}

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
    use std::cell::OnceCell;

    pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

    /// A step blocks the only thread.
    pub const CPU_STEP_ROWS: u32 = 32;

    /// A page that asks for too much memory may be killed.
    pub const MEMORY_IS_REFUSED: bool = false;

    /// The package reads it, and passes it in.
    pub fn stored_tuning(_: &str) -> String {
        String::new()
    }

    thread_local! {
        static PAUSE: OnceCell<js_sys::Function> = const { OnceCell::new() };
    }

    pub fn set_pause(pause: js_sys::Function) {
        PAUSE.with(|slot| drop(slot.set(pause)));
    }

    pub async fn pause() {
        if let Some(Ok(pausing)) = PAUSE.with(|slot| slot.get().map(|pause| pause.call0(pause))) {
            let _ = wasm_bindgen_futures::JsFuture::from(js_sys::Promise::resolve(&pausing)).await;
        }
    }

    pub trait Shareable {}
    impl<T> Shareable for T {}

    pub fn for_each_chunk<T>(items: &mut [T], size: usize, work: impl Fn(usize, &mut [T])) {
        items.chunks_mut(size).enumerate().for_each(|(index, chunk)| work(index, chunk));
    }

    pub fn with_threads<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}
