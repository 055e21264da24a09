//! Pre-tokenizers: how text is cut into the pieces that BPE merges within.

use crate::error::{Result, error};
use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input};

/// How every pattern ends. A run of spaces leaves its last one to the word that follows.
const SPACES: &str = r"|\s+(?!\S)|\s+";

pub struct Scheme {
    /// Values of `tokenizer.ggml.pre`. Conversion writes the first.
    pub names: &'static [&'static str],
    /// As `tokenizer.json` spells it, less [`SPACES`].
    pattern: &'static str,
    /// Each digit is cut out before the pattern applies.
    pub isolates_digits: bool,
    /// A piece that is a token is taken whole, whatever the merges say.
    pub ignores_merges: bool,
    pub adds_bos: bool,
    pub composes: bool,
}

pub const GPT2: Scheme = Scheme {
    names: &["gpt-2"],
    pattern: r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+",
    isolates_digits: false,
    ignores_merges: false,
    adds_bos: false,
    composes: false,
};

const LLAMA3_PATTERN: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+";

pub const SCHEMES: [Scheme; 6] = [
    GPT2,
    Scheme { names: &["smollm", "starcoder"], isolates_digits: true, ..GPT2 },
    Scheme {
        names: &["llama-bpe", "llama3", "llama-v3", "lfm2"],
        pattern: LLAMA3_PATTERN,
        ignores_merges: true,
        adds_bos: true,
        ..GPT2
    },
    Scheme { names: &["smaug-bpe", "dbrx"], pattern: LLAMA3_PATTERN, ..GPT2 },
    Scheme {
        names: &["qwen2", "deepseek-r1-qwen"],
        pattern: r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+",
        composes: true,
        ..GPT2
    },
    Scheme {
        names: &["qwen35"],
        pattern: r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+",
        composes: true,
        ..GPT2
    },
];

impl Scheme {
    pub fn named(name: &str) -> Result<&'static Self> {
        let known = SCHEMES.iter().find(|scheme| scheme.names.contains(&name));
        known.ok_or_else(|| error!(Unsupported, "the pre-tokenizer {name:?} is not supported"))
    }

    pub fn full_pattern(&self) -> String {
        format!("{}{SPACES}", self.pattern)
    }
}

/// Runs in linear time and constant stack: the one look-ahead is done by hand.
pub struct Splitter {
    /// The scheme's pattern, then a run of spaces.
    regex: Regex,
    isolates_digits: bool,
}

impl Splitter {
    pub fn new(scheme: &Scheme) -> Result<Self> {
        // Spelled out, so that Unicode's case tables stay out of the build. The long s folds to s.
        let contractions = "'(?:[sSſtTmMdD]|[rRvV][eE]|[lL][lL])";
        let pattern = scheme.pattern.replace("(?i:'s|'t|'re|'ve|'m|'ll|'d)", contractions);
        let regex =
            Regex::new_many(&[&pattern, r"\s+"]).map_err(|cause| error!(Unsupported, "pre-tokenizer: {cause}"))?;
        Ok(Self { regex, isolates_digits: scheme.isolates_digits })
    }

    pub fn split<'a>(&self, text: &'a str, mut piece: impl FnMut(&'a str)) {
        let mut start = 0;
        if self.isolates_digits {
            for (at, digit) in text.match_indices(char::is_numeric) {
                self.split_by_pattern(&text[start..at], &mut piece);
                piece(digit);
                start = at + digit.len();
            }
        }
        self.split_by_pattern(&text[start..], &mut piece);
    }

    fn split_by_pattern<'a>(&self, mut text: &'a str, piece: &mut impl FnMut(&'a str)) {
        while !text.is_empty() {
            let found = self.regex.search_half(&Input::new(text).anchored(Anchored::Yes));
            let mut end = found.map_or(text.len(), |found| found.offset());
            if found.is_some_and(|found| found.pattern().as_u32() == 1) && end < text.len() {
                let last_space = text.floor_char_boundary(end - 1);
                end = if last_space > 0 { last_space } else { end };
            }
            piece(&text[..end]);
            text = &text[end..];
        }
    }
}
