//! The tokenizer of a model with random weights.

use crate::format::Metadata;
use crate::text::byte_level::SPELLING;
use crate::text::keys::{self, token_type};

/// The bytes, an end token, and made-up words up to `size`.
pub fn describe_synthetic(size: u32, metadata: &mut Metadata) {
    let mut tokens: Vec<String> = SPELLING.map(String::from).into();
    tokens.extend(["<|endoftext|>", "Ġt", "he", "Ġthe"].map(String::from));
    tokens.extend((tokens.len() as u32..size).map(|id| format!("Ġw{id}")));
    let mut types = vec![token_type::NORMAL; tokens.len()];
    types[256] = token_type::CONTROL;
    metadata.set(keys::MODEL, "gpt2");
    metadata.set(keys::PRE, "gpt-2");
    metadata.set(keys::TOKENS, tokens);
    metadata.set(keys::TYPES, types);
    metadata.set(keys::token_id("bos"), 256);
    metadata.set(keys::token_id("eos"), 256);
    metadata.set(keys::MERGES, Vec::from(["Ġ t", "h e", "Ġt he"].map(String::from)));
    metadata.set(keys::TEMPLATE, "{% for message in messages %}{{ message.content }}\n{% endfor %}");
}
