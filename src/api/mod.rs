//! OpenAI's requests, responses, chunks and error codes, for any transport.
//!
//! `request` checks a body and gives it types. [`start`] and [`Retrieval`] run it on a shared model, and `response` shapes
//! what comes back.

pub mod body;
pub mod failure;
pub mod fields;
mod inputs;
pub mod request;
pub mod response;
pub mod responses;
mod retrieval;
mod serve;
pub mod transcription;

pub use inputs::{Attachments, read_rows};
pub use retrieval::Retrieval;
pub use serve::{Responses, count_tokens, enqueue_answer, start};

use crate::error::ErrorKind;

/// These never change meaning.
pub fn error_code(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::InvalidInput => "invalid_input",
        ErrorKind::Io => "io",
        ErrorKind::InvalidModel => "invalid_model",
        ErrorKind::Unsupported => "unsupported",
        ErrorKind::ContextFull => "context_full",
        ErrorKind::Template => "template",
        ErrorKind::NoAdapter => "no_adapter",
        ErrorKind::OutOfMemory => "out_of_memory",
        ErrorKind::Device => "device",
        ErrorKind::NonFinite => "non_finite",
        ErrorKind::InvalidState => "invalid_state",
        ErrorKind::Busy => "busy",
        ErrorKind::InvalidOutput => "invalid_output",
    }
}
