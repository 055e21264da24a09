//! A model's compiler of grammars, which is made on first use.

use super::{Format, Tokenizer};
use crate::error::{Result, error};
use crate::grammar::{Compiler, Parser};
use serde_json::{Value as Json, json};
use std::sync::Arc;

/// llguidance's trie cannot be much deeper.
const MAX_TOKEN_BYTES: usize = 512;
/// Starts the name of a token that is no text.
const SPECIAL: u8 = 0xFF;

#[derive(Default)]
pub struct Grammars(Option<Compiler>);

impl Grammars {
    pub(super) fn of_format(&mut self, tokenizer: &Arc<Tokenizer>, format: &Format, strict: bool) -> Result<Parser> {
        let request = match format {
            Format::Json => json!({ "schema": { "type": "object" } }),
            Format::Schema(schema) => json!({ "schema": schema, "strict": strict }),
            Format::Regex(regex) => json!({ "regex": regex }),
            Format::Grammar(grammar) => json!({ "grammar": grammar }),
        };
        self.parser(tokenizer, &request)
    }

    /// Its masks allow the first of the tokenizer's end tokens wherever the text may stop.
    pub(super) fn parser(&mut self, tokenizer: &Arc<Tokenizer>, request: &Json) -> Result<Parser> {
        let compiler = match self.0.take().filter(|compiler| !compiler.is_broken()) {
            Some(compiler) => compiler,
            None => compiler(tokenizer.clone())?,
        };
        self.0.insert(compiler).parser(request).map_err(|cause| error!(InvalidInput, "{cause}"))
    }
}

fn compiler(tokenizer: Arc<Tokenizer>) -> Result<Compiler> {
    let end = tokenizer.end_tokens().first().copied();
    let end = end.ok_or_else(|| error!(Unsupported, "the model has no end token, which formats and tools need"))?;
    let mut tokens = Vec::new();
    for id in 0..tokenizer.size() {
        let name = tokenizer.control_name(id).map_or(tokenizer.bytes(id), str::as_bytes);
        let mark: &[u8] = if tokenizer.is_text(id) { &[] } else { &[SPECIAL] };
        // One without bytes is never allowed.
        let is_usable = (1..=MAX_TOKEN_BYTES).contains(&name.len()) && !name.contains(&SPECIAL);
        let bytes = if is_usable { [mark, name].concat() } else { Vec::new() };
        tokens.extend((bytes.len() as u16).to_le_bytes());
        tokens.extend(bytes);
    }
    Compiler::new(&tokens, end, move |text| tokenizer.encode_text(text))
        .map_err(|cause| error!(Unsupported, "the vocabulary cannot be used with a grammar: {cause}"))
}
