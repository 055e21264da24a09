//! Sequences, generation and chat, on either backend.

pub mod backend;
pub mod bench;
mod chat;
mod decode;
mod generation;
pub mod load;
pub mod logprobs;
pub mod memory;
mod model;
mod options;
pub mod perplexity;
mod runner;
pub mod saved;
mod self_test;
mod sequences;
mod store;
mod track;

pub use chat::Message;
pub use generation::{FinishReason, Generation, Usage};
pub use model::Model;
pub use options::{Backend, Event, GenerateOptions, LoadOptions, Quantization};
pub use store::Sequence;
