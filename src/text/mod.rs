//! Text in and out: tokenizers, chat templates, streaming, reasoning and tool calls.

mod added;
mod byte_level;
mod calls;
mod charsmap;
mod conversation;
mod grammars;
mod harmony;
pub mod import;
mod index;
pub mod keys;
mod longest;
mod markers;
mod matcher;
mod merging;
mod pattern;
mod placeholders;
mod reply;
mod request;
mod schemes;
mod sections;
mod sentencepiece;
mod standard_templates;
mod stream;
mod template;
mod thinking;
mod tokenizer;
mod trie;
mod unigram;
mod vocabulary;
mod wordpiece;

pub use conversation::{Conversation, continuation};
pub use grammars::Grammars;
pub use matcher::Matcher;
pub use reply::{Piece, Reply};
pub use request::{Format, Request, Tool, ToolChoice};
pub use schemes::{check_pre_tokenizer, override_pre_tokenizer};
pub use stream::TextStream;
pub use template::ChatTemplate;
pub use tokenizer::{Specials, Tokenizer};

/// Several times as fast as the default hasher, which shows when a vocabulary loads.
type Table<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
