//! Weft runs language models on WebGPU: Vulkan, Metal or DX12 natively, with a CPU fallback.
//!
//! ```no_run
//! use weft_llm::{GenerateOptions, LoadOptions, Message, Model};
//!
//! # pollster::block_on(async {
//! let mut model = Model::load("HuggingFaceTB/SmolLM2-135M-Instruct", &LoadOptions::default()).await?;
//! let mut answer = model.chat(&[Message::user("What is the capital of France?")], &GenerateOptions::default())?;
//! while let Some(text) = answer.next().await? {
//!     print!("{text}");
//! }
//! # weft_llm::Result::Ok(()) });
//! ```
//!
//! The futures work on any executor. To share a GPU device with the rest of a program, set
//! [`LoadOptions::device`].

#![warn(missing_docs)]
// Nothing crosses a thread on wasm, where wgpu's types are not `Send`.
#![cfg_attr(target_arch = "wasm32", allow(clippy::arc_with_non_send_sync))]

mod error;
mod platform;

#[cfg(all(feature = "hub", not(target_arch = "wasm32")))]
mod hub;
#[cfg(target_arch = "wasm32")]
mod web;

// These are public only for the project's own command and tests. Any release may change them.
#[cfg(not(target_arch = "wasm32"))]
#[doc(hidden)]
pub mod check;
#[cfg(all(feature = "cli", not(target_arch = "wasm32")))]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod cpu;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod gpu;
#[doc(hidden)]
pub mod graph;
#[cfg(not(target_arch = "wasm32"))]
#[doc(hidden)]
pub mod locate;
#[doc(hidden)]
pub mod models;
#[doc(hidden)]
pub mod random;
#[doc(hidden)]
pub mod text;

#[doc(inline)]
pub use engine::{
    Backend, Event, FinishReason, GenerateOptions, Generation, LoadOptions, Message, Model, Quantization, Usage,
};
pub use error::{Error, ErrorKind, Result};
#[doc(inline)]
pub use graph::KvType;
/// The version of wgpu that [`LoadOptions::device`] takes.
pub use wgpu;
