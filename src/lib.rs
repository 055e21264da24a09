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

#![cfg_attr(not(feature = "internals"), warn(missing_docs))]
// Conversion, benchmarks and checks have no caller without the whole command.
#![cfg_attr(any(not(feature = "server"), target_arch = "wasm32"), allow(dead_code, unused_imports))]
// Nothing crosses a thread on wasm, where wgpu's types are not `Send`.
#![cfg_attr(target_arch = "wasm32", allow(clippy::arc_with_non_send_sync))]

#[cfg_attr(not(target_arch = "wasm32"), allow(dead_code, unused_imports, reason = "only the package calls some of it"))]
mod api;
mod audio;
mod backend;
mod check;
#[cfg(all(feature = "cli", not(target_arch = "wasm32")))]
#[doc(hidden)]
pub mod cli;
mod cpu;
mod engine;
mod error;
mod format;
mod gpu;
mod grammar;
mod graph;
#[cfg(all(feature = "hub", not(target_arch = "wasm32")))]
mod hub;
mod image;
mod jinja;
#[cfg(not(target_arch = "wasm32"))]
mod locate;
mod models;
mod platform;
mod random;
#[cfg(all(feature = "server", not(target_arch = "wasm32")))]
mod server;
#[cfg(not(target_arch = "wasm32"))]
mod state_file;
mod text;
#[cfg(not(target_arch = "wasm32"))]
mod tune;
#[cfg(target_arch = "wasm32")]
mod web;

pub use audio::Audio;
pub use engine::{
    Answer, Autotune, Backend, EmbedOptions, EncodedAudio, EncodedImage, Event, Exclusive, FinishReason,
    GenerateOptions, Generation, LoadOptions, Logprobs, Message, Model, Part, Pooling, Quantization, Ranked,
    RerankOptions, Row, Sampling, Segment, Sequence, SharedModel, Speculation, Tables, TokenLogprob, ToolCall,
    TranscribeOptions, Transcription, Truncation, Usage, Word,
};
pub use error::{Error, ErrorKind, Result};
pub use gpu::AttentionPath;
pub use graph::{KvType, Precision};
pub use image::Image;
pub use text::{Format, Piece, Tool, ToolChoice};
#[cfg(not(target_arch = "wasm32"))]
pub use tune::tune;
/// The version of wgpu that [`LoadOptions::device`] takes.
pub use wgpu;

/// For this project's own tests. It is no part of the API.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($name:ident)*) => { $(pub mod $name { pub use crate::$name::*; })* };
    }
    expose!(api audio backend check cpu engine format gpu graph image jinja locate models platform random text);
    #[cfg(feature = "server")]
    expose!(server);
}

/// The manual's Rust is compiled with the crate's own examples.
#[cfg(doctest)]
#[doc = include_str!("../docs/guides/first-chat.md")]
#[doc = include_str!("../docs/guides/speech-and-pictures.md")]
struct Guides;
