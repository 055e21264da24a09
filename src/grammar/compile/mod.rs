//! Compiles a request, with llguidance for all but GBNF.

mod calls;
mod fields;
mod gbnf;
mod lark;
mod parser;
mod relax;
mod schema;
mod strings;
mod validate;

pub use parser::Parser;

use super::{about, dialect, kinds};
use llguidance::ParserFactory;
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use parser::Engine;
use serde_json::Value as Json;
use std::fmt::Display;
use std::sync::Arc;

type Result<T> = std::result::Result<T, String>;

/// Of a regular expression or a grammar.
const MAX_SOURCE_BYTES: usize = 128 << 10;

struct Vocabulary<F> {
    trie: TokTrie,
    tokenize: F,
}

impl<F: Fn(&str) -> Vec<u32> + Send> TokenizerEnv for Vocabulary<F> {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let tokens = self.trie.tokenize_with_greedy_fallback(bytes, &self.tokenize);
        // A tokenizer may normalise its text, and a grammar's must stay as it is.
        if self.trie.decode_raw(&tokens) == bytes { tokens } else { self.trie.greedy_tokenize(bytes) }
    }
}

pub struct Compiler(ParserFactory);

impl Compiler {
    /// In `tokens`, each token's bytes follow their length, a little-endian `u16`. Those of a token that is no text
    /// start with 0xFF. A mask allows `end` wherever the text may stop.
    pub fn new(
        mut tokens: &[u8],
        end: u32,
        tokenize: impl Fn(&str) -> Vec<u32> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut words = Vec::new();
        while let Some((length, rest)) = tokens.split_first_chunk() {
            let (word, rest) = rest.split_at(u16::from_le_bytes(*length).into());
            words.push(word.to_vec());
            tokens = rest;
        }
        let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, end), &words);
        let vocabulary: TokEnv = Arc::new(Vocabulary { trie, tokenize });
        let mut factory = ParserFactory::new_simple(&vocabulary).map_err(cause)?;
        let limits = factory.quiet().limits_mut();
        limits.verbose_errors = false;
        // An object's optional properties each take a few items at once, and there may be 1,000 of them.
        limits.max_items_in_row = 50_000;
        limits.step_max_items = 20_000_000;
        Ok(Self(factory))
    }

    /// Only an instance of the wasm module can break.
    pub fn is_broken(&self) -> bool {
        false
    }

    /// `request` has one of `schema`, `regex`, `grammar` and `calls`. With a schema, it may be `strict`.
    pub fn parser(&self, request: &Json) -> Result<Parser> {
        with_deep_stack(|| {
            if let Some(schema) = request.get("schema") {
                let compiled = self.of_schema(schema, request["strict"] == true);
                compiled.map_err(|cause| format!("the JSON schema is refused: {cause}"))
            } else if let Some(regex) = request["regex"].as_str() {
                let compiled = within_limit(regex).and_then(|()| self.lark(format!("start: {}", lark::regex(regex)?)));
                compiled.map_err(|cause| format!("the regular expression is refused: {cause}"))
            } else if let Some(source) = request["grammar"].as_str() {
                self.of_grammar(source).map_err(|cause| format!("the grammar is refused: {cause}"))
            } else {
                calls::parser(self, &request["calls"]).map_err(|cause| format!("the tools are refused: {cause}"))
            }
        })
    }

    fn of_schema(&self, schema: &Json, is_strict: bool) -> Result<Parser> {
        let (mut parser, relaxed) = relax::compiled(schema, &|schema| self.schema(schema))?;
        parser.note_relaxed("", schema, &relaxed, is_strict);
        Ok(parser)
    }

    fn of_grammar(&self, source: &str) -> Result<Parser> {
        within_limit(source)?;
        if !gbnf::is_gbnf(source) {
            return self.lark(source.into());
        }
        let matcher = gbnf::Matcher::new(source, self.0.tok_env().clone())?;
        let named_tokens = matcher.named_tokens();
        let mut parser = Parser::new(Engine::Gbnf(Box::new(matcher)))?;
        parser.about.named_tokens = named_tokens;
        Ok(parser)
    }

    fn schema(&self, schema: &Json) -> Result<Parser> {
        self.compile(TopLevelGrammar::from_json_schema(schema::compact(schema))).map_err(schema::reworded)
    }

    fn lark(&self, source: String) -> Result<Parser> {
        self.compile(TopLevelGrammar::from_lark(source))
    }

    fn compile(&self, grammar: TopLevelGrammar) -> Result<Parser> {
        let matcher = llguidance::Matcher::new(Ok(self.0.create_parser(grammar).map_err(cause)?));
        Parser::new(Engine::Llguidance(Box::new(matcher)))
    }
}

fn within_limit(source: &str) -> Result<()> {
    match source.len() {
        size @ ..=MAX_SOURCE_BYTES if size > 0 => Ok(()),
        0 => Err("it is empty".into()),
        size => Err(format!("it has {size} bytes, and the limit is {MAX_SOURCE_BYTES}")),
    }
}

/// One line, without llguidance's notes for its own developers.
fn cause(error: impl Display) -> String {
    let whole = format!("{error:#}");
    let wanted = ["\n<non-verbose/>", "\n<backtrace>"]
        .iter()
        .fold(&*whole, |text, note| text.split(note).next().unwrap_or(text));
    format!("{:.600}", Vec::from_iter(wanted.split_whitespace()).join(" "))
}

/// llguidance recurses along a chain of rules or properties, deeper than a caller's thread may allow.
#[cfg(not(target_arch = "wasm32"))]
fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work);
        let thread = thread.map_err(|cause| format!("cannot start a thread to compile a grammar: {cause}"))?;
        thread.join().unwrap_or_else(|_| Err("the grammar's compiler failed".into()))
    })
}

/// An overflow traps, and the package then starts another instance.
#[cfg(target_arch = "wasm32")]
fn with_deep_stack<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    work()
}
