//! Text in and out: tokenizers, chat templates and streaming.

mod added;
mod bpe;
pub mod import;
mod longest;
mod python;
mod split;
mod stream;
mod template;
mod tokenizer;

pub use stream::TextStream;
pub use template::ChatTemplate;
pub use tokenizer::{Specials, Tokenizer};

/// GGUF's `tokenizer.ggml.token_type`.
mod token_type {
    pub const NORMAL: i64 = 1;
    pub const UNKNOWN: i64 = 2;
    pub const CONTROL: i64 = 3;
    pub const USER_DEFINED: i64 = 4;
    pub const UNUSED: i64 = 5;
}
