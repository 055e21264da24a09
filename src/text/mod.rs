//! Text in and out: tokenizers, chat templates and streaming.

mod added;
mod byte_level;
pub mod import;
mod index;
mod keys;
mod longest;
mod matcher;
mod merging;
mod pattern;
mod reply;
mod request;
mod schemes;
mod sentencepiece;
mod stream;
mod template;
mod tokenizer;
mod trie;
mod vocabulary;
mod wordpiece;

pub use matcher::{Grammars, Matcher};
pub use reply::{Piece, Reply};
pub use request::{Format, Tool, ToolChoice};
pub use schemes::{check_pre_tokenizer, override_pre_tokenizer};
pub use stream::TextStream;
pub use template::ChatTemplate;
pub use tokenizer::{Specials, Tokenizer};

/// Several times as fast as the default hasher, which shows when a vocabulary loads.
type Table<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
