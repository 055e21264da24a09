//! What differs between native programs and wasm: threads, what may cross them, the event loop, memory and Unicode.

mod background;
mod stored;
#[cfg(not(target_arch = "wasm32"))]
mod threads;
mod unicode;
#[cfg(all(target_arch = "wasm32", feature = "wasm-threads"))]
pub mod wasm_threads;

use std::{future::Future, pin::Pin};

pub use background::{Background, Stopping, sleep};
pub use inner::*;
pub use stored::{MemoryText, StoredText};
#[cfg(not(target_arch = "wasm32"))]
pub use threads::*;
pub use unicode::{Category, category, composed, decomposed};

/// How a message names an option: by the command's flag, or as the npm package has it.
pub fn option_name(flag: &'static str, in_package: &'static str) -> &'static str {
    if cfg!(target_arch = "wasm32") { in_package } else { flag }
}

#[cfg(not(target_arch = "wasm32"))]
mod inner {
    use super::*;

    pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

    /// Keeps a step's activations near the processor's caches.
    pub const CPU_STEP_ROWS: u32 = 128;

    /// For work that calls a driver. Any thread can.
    pub use super::for_each_chunk as for_each_chunk_of_calls;

    /// A program that asks for too much memory is refused it.
    pub const MEMORY_IS_REFUSED: bool = true;

    /// Lets an event loop deliver an abort during long work. A native caller has other threads for that.
    pub async fn pause() {}

    /// A native program has all of its code.
    pub async fn load_deferred_code() -> crate::error::Result<()> {
        Ok(())
    }

    /// For ids that should differ from those of other runs. They are no secret.
    pub fn random_bits() -> u64 {
        use std::hash::{BuildHasher, RandomState};
        RandomState::new().hash_one(())
    }

    /// `Send + Sync` wherever threads exist.
    pub trait Shareable: Send + Sync {}
    impl<T: Send + Sync> Shareable for T {}

    /// `Send` wherever threads exist.
    pub trait Sendable: Send {}
    impl<T: Send> Sendable for T {}
}

#[cfg(target_arch = "wasm32")]
mod inner {
    use super::*;
    use std::cell::OnceCell;

    pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

    /// A step blocks the event loop.
    pub const CPU_STEP_ROWS: u32 = 32;

    /// A page that asks for too much memory may be killed.
    pub const MEMORY_IS_REFUSED: bool = false;

    thread_local! {
        static PAUSE: OnceCell<js_sys::Function> = const { OnceCell::new() };
        static LOAD_DEFERRED_CODE: OnceCell<js_sys::Function> = const { OnceCell::new() };
    }

    /// The standard library has no randomness here.
    pub fn random_bits() -> u64 {
        (js_sys::Math::random() * 2f64.powi(53)) as u64
    }

    pub fn set_pause(pause: js_sys::Function) {
        PAUSE.with(|slot| drop(slot.set(pause)));
    }

    pub fn set_code_loader(load: js_sys::Function) {
        LOAD_DEFERRED_CODE.with(|slot| drop(slot.set(load)));
    }

    /// Fetches the code that plain chat does not need. Await it before the first call into any of the modules that
    /// `www/bindgen/split.rs` lists.
    pub async fn load_deferred_code() -> crate::error::Result<()> {
        let Some(Ok(loading)) = LOAD_DEFERRED_CODE.with(|slot| slot.get().map(|load| load.call0(load))) else {
            return Ok(());
        };
        let loaded = wasm_bindgen_futures::JsFuture::from(js_sys::Promise::resolve(&loading)).await;
        let message = |cause| wasm_bindgen::JsCast::unchecked_into::<js_sys::Error>(cause).message();
        loaded.map(drop).map_err(|cause| crate::error::error!(Io, "{}", String::from(message(cause))))
    }

    pub async fn pause() {
        if let Some(Ok(pausing)) = PAUSE.with(|slot| slot.get().map(|pause| pause.call0(pause))) {
            let _ = wasm_bindgen_futures::JsFuture::from(js_sys::Promise::resolve(&pausing)).await;
        }
    }

    pub trait Shareable {}
    impl<T> Shareable for T {}

    pub trait Sendable {}
    impl<T> Sendable for T {}

    /// For work that calls JavaScript, which only this thread can.
    pub fn for_each_chunk_of_calls<T>(items: &mut [T], size: usize, work: impl Fn(usize, &mut [T])) {
        items.chunks_mut(size).enumerate().for_each(|(index, chunk)| work(index, chunk));
    }

    #[cfg(feature = "wasm-threads")]
    pub use super::wasm_threads::for_each_chunk;
    #[cfg(not(feature = "wasm-threads"))]
    pub use for_each_chunk_of_calls as for_each_chunk;

    pub fn with_threads<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    #[derive(Clone)]
    pub struct Threads;

    impl Threads {
        pub fn shared() -> Self {
            Self
        }
    }
}
