//! The wasm-bindgen shell that the npm package in `www/` drives. Settings and results cross it as JSON.

mod attachments;
mod call;
mod device;
mod diagnostics;
mod engine;
mod files;
mod routes;
mod speech;

use crate::api::error_code;
use crate::error::{Error, Result, error};
use crate::format::{choose_gguf, parse_json};
use js_sys::{Function, Promise, Reflect};
use serde_json::Value as Json;
use sha2::Digest;
use std::cell::OnceCell;
use std::pin::{Pin, pin};
use std::task::Poll;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, future_to_promise};

thread_local! {
    static ON_PANIC: OnceCell<Function> = const { OnceCell::new() };
}

/// `pause` gives a promise that lets the event loop run. `on_panic` is told the message of a panic, after which no
/// pending promise settles. `load_code` gives a promise that rejects with a string, unless the deferred code has loaded.
#[wasm_bindgen]
pub fn start(pause: Function, on_panic: Function, load_code: Function, has_relaxed_simd: bool) {
    #[cfg(target_feature = "simd128")]
    crate::cpu::IS_RELAXED.store(has_relaxed_simd, std::sync::atomic::Ordering::Relaxed);
    crate::platform::set_pause(pause);
    crate::platform::set_code_loader(load_code);
    ON_PANIC.with(|slot| drop(slot.set(on_panic)));
    std::panic::set_hook(Box::new(|panic| {
        #[cfg(feature = "wasm-threads")]
        crate::platform::wasm_threads::note_panic(panic.to_string());
        ON_PANIC.with(|slot| slot.get().map(|listener| listener.call1(&JsValue::NULL, &panic.to_string().into())));
    }));
}

/// How many helper threads the CPU backend uses. Call it before any is started.
#[cfg(feature = "wasm-threads")]
#[wasm_bindgen(js_name = setHelpers)]
pub fn set_helpers(count: u32) {
    // Two threads must not both find it empty.
    std::sync::LazyLock::force(&crate::format::codebooks::TABLE);
    crate::platform::wasm_threads::set_helpers(count);
}

/// The crate's version.
#[wasm_bindgen]
pub fn version() -> String {
    env!("CARGO_PKG_VERSION").into()
}

/// The GGUF file among a repository's `files` that a hub id means.
#[wasm_bindgen(js_name = chooseGguf)]
pub fn choose_file(files: Vec<String>, tag: Option<String>) -> Result<Option<String>> {
    choose_gguf(&files, tag.as_deref())
}

/// Browsers can hash only what is whole in memory.
#[wasm_bindgen]
#[derive(Default)]
pub struct Sha256(sha2::Sha256);

#[wasm_bindgen]
impl Sha256 {
    /// Of no bytes so far.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds bytes.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// In hexadecimal.
    pub fn digest(&self) -> String {
        self.0.clone().finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        let thrown = js_sys::Error::new(&error.to_string());
        let _ = Reflect::set(&thrown, &"weftCode".into(), &error_code(error.kind()).into());
        if let Some((tokens, context)) = error.tokens().zip(error.context()) {
            let _ = Reflect::set(&thrown, &"tokens".into(), &tokens.into());
            let _ = Reflect::set(&thrown, &"context".into(), &context.into());
        }
        thrown.into()
    }
}

fn parse(text: &str) -> Result<Json> {
    parse_json(text.as_bytes(), "the request").map_err(|cause| error!(InvalidInput, "{cause}"))
}

/// What the package's promise of a file, or of bytes, gives.
async fn settled(promise: Promise) -> Result<JsValue> {
    JsFuture::from(promise).await.map_err(|cause| {
        let message = Reflect::get(&cause, &"message".into()).ok().and_then(|message| message.as_string());
        error!(Io, "{}", message.as_deref().unwrap_or("a file could not be read"))
    })
}

/// A listener that throws must not break the work.
fn tell(listener: &Function, event: &Json) {
    let _ = listener.call1(&JsValue::NULL, &event.to_string().into());
}

/// Runs `work` until it ends or `cancel` settles. It is dropped before the promise settles, either way.
fn cancellable(cancel: Promise, work: impl Future<Output = Result<JsValue>> + 'static) -> Promise {
    race(cancel, Box::pin(work))
}

fn race(cancel: Promise, mut work: Pin<Box<dyn Future<Output = Result<JsValue>>>>) -> Promise {
    future_to_promise(async move {
        let mut cancel = pin!(JsFuture::from(cancel));
        let result = std::future::poll_fn(|context| match cancel.as_mut().poll(context) {
            Poll::Ready(_) => Poll::Ready(Err(error!(InvalidInput, "the call was cancelled"))),
            Poll::Pending => work.as_mut().poll(context),
        })
        .await;
        drop(work);
        Ok(result?)
    })
}
