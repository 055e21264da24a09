//! Sequences, generation and chat, on either backend.

mod adapter;
pub mod backend;
pub mod bench;
mod chat;
mod decode;
mod device;
mod embed;
mod generate_options;
mod generation;
pub mod load;
mod location;
pub mod logprobs;
pub mod memory;
mod model;
mod options;
pub mod perplexity;
mod raw;
mod runner;
pub mod saved;
mod self_test;
mod sequences;
mod store;
mod task;
mod track;
mod vision;

pub use chat::{Message, Part};
pub use generate_options::GenerateOptions;
pub use generation::{FinishReason, Generation, Usage};
pub use model::Model;
pub use options::{Backend, Event, LoadOptions, Pooling, Quantization, Tables};
pub use raw::{EncodedImage, Row};
pub use store::Sequence;
