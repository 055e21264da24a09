//! Harmony, the format of gpt-oss. An answer is several messages, and the header of each says what it is:
//!
//! ```text
//! <|channel|>analysis<|message|>REASONING<|end|><|start|>assistant<|channel|>final<|message|>TEXT<|return|>
//! <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS<|call|>
//! ```

use super::markers::Markers;
use super::{ChatTemplate, Tokenizer};
use crate::grammar::dialect::HARMONY;

const CHANNEL: &str = "<|channel|>";
pub const MESSAGE: &str = "<|message|>";
pub const END: &str = "<|end|>";
/// The prompt ends in this, and each later message starts with it.
const AUTHOR: &str = "<|start|>assistant";
const ANALYSIS: &str = "<|channel|>analysis";
/// A prompt that ends in it gets an answer without reasoning.
pub const NO_REASONING: &str = "<|channel|>analysis<|message|><|end|><|start|>assistant";

pub fn is_used(template: &ChatTemplate, tokenizer: &Tokenizer) -> bool {
    template.mentions(CHANNEL) && [CHANNEL, MESSAGE, END].iter().all(|marker| tokenizer.marker(marker).is_some())
}

/// The template's word for one of OpenAI's levels of reasoning.
pub fn effort(level: &str) -> &'static str {
    match level {
        "none" | "minimal" | "low" => "low",
        "medium" => "medium",
        _ => "high",
    }
}

pub fn is_of_reasoning(header: &[u8], markers: &Markers) -> bool {
    find(header, &markers.of_markup(ANALYSIS)).is_some()
}

pub fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).position(|window| window == wanted)
}

/// The headers that a message may have under a grammar, and the tokens so far of the one being written.
pub struct Headers {
    /// Those of the answer's first message, then those of a later one.
    allowed: [Vec<Vec<u32>>; 2],
    written: Vec<u32>,
    is_later: bool,
}

impl Headers {
    /// A call's header goes up to where its grammar takes over.
    pub fn new(tokenizer: &Tokenizer, may_reason: bool, has_text: bool, has_calls: bool) -> Self {
        let last = [
            has_text.then(|| format!("{CHANNEL}final{MESSAGE}")),
            has_calls.then(|| format!("{CHANNEL}commentary {}", HARMONY.trigger.unwrap_or_default())),
        ];
        let first = may_reason.then(|| [ANALYSIS, MESSAGE].concat());
        let encode = |before: &str, header: &String| tokenizer.encode_continuation(&[before, header].concat());
        let allowed = [
            last.iter().chain([&first]).flatten().map(|header| encode("", header)).collect(),
            last.iter().flatten().map(|header| encode(AUTHOR, header)).collect(),
        ];
        Self { allowed, written: Vec::new(), is_later: false }
    }

    pub fn next_tokens(&self) -> impl Iterator<Item = u32> {
        let rests =
            self.allowed[usize::from(self.is_later)].iter().filter_map(|header| header.strip_prefix(&*self.written));
        rests.filter_map(|rest| rest.first().copied())
    }

    /// Takes a token of a header. `ends` says whether it is the last.
    pub fn push(&mut self, token: u32, ends: bool) {
        self.written.push(token);
        if ends {
            self.written.clear();
            self.is_later = true;
        }
    }
}
