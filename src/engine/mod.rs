//! Everything between a model's graphs and its callers.
//!
//! Each folder imports only those before it in this order: `load`, `cache`, `speculate`, `execute`, `media`,
//! `speech`, `generate`, `schedule`, `model`. The benchmarks and perplexity use any of them.

pub mod bench;
pub mod cache;
pub mod execute;
pub mod generate;
pub mod load;
pub mod media;
pub mod model;
pub mod perplexity;
pub mod schedule;
pub mod speculate;
pub mod speech;

pub use cache::Sequence;
pub use cache::raw::{EncodedAudio, EncodedImage, Row};
pub use generate::{FinishReason, GenerateOptions, Logprobs, Message, Part, TokenLogprob, ToolCall, Truncation, Usage};
pub use load::{Autotune, Backend, Event, LoadOptions, Pooling, Quantization, Sampling, Speculation, Tables};
pub use model::{
    Answer, EmbedOptions, Exclusive, Generation, Model, Ranked, RerankOptions, SharedModel, Transcription,
};
pub use speech::{Segment, TranscribeOptions, Word};
