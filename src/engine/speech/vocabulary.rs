//! The tokens that steer a transcript: its start, language, task and times.

use super::languages;
use crate::error::{Result, ensure, error};
use crate::text::Tokenizer;
use std::ops::Range;
use std::sync::Arc;

/// Their order is the same in every model: text, the end, the start, languages, the other controls, and timestamps.
pub struct Vocabulary {
    pub tokenizer: Arc<Tokenizer>,
    pub end: u32,
    pub start: u32,
    pub translate: u32,
    pub transcribe: u32,
    previous: u32,
    pub no_timestamps: u32,
}

impl Vocabulary {
    /// `size` counts the model's logits.
    pub fn new(tokenizer: Arc<Tokenizer>, size: u32) -> Result<Self> {
        let token = |name: &str| {
            let spelling = format!("<|{name}|>");
            tokenizer.marker(&spelling).ok_or_else(|| error!(InvalidModel, "the tokenizer has no token {spelling}"))
        };
        let vocabulary = Self {
            end: token("endoftext")?,
            start: token("startoftranscript")?,
            translate: token("translate")?,
            transcribe: token("transcribe")?,
            previous: token("startofprev")?,
            no_timestamps: token("notimestamps")?,
            tokenizer,
        };
        let Self { end, start, translate, transcribe, previous, no_timestamps, .. } = vocabulary;
        let order = [end, start, start + 1, translate, transcribe, previous, no_timestamps, no_timestamps + 1, size];
        ensure!(
            order.is_sorted_by(|a, b| a < b),
            InvalidModel,
            "the tokenizer's control tokens are not in Whisper's order"
        );
        Ok(vocabulary)
    }

    pub fn languages(&self) -> Range<u32> {
        self.start + 1..self.translate
    }

    pub fn no_speech(&self) -> u32 {
        self.no_timestamps - 1
    }

    pub fn first_timestamp(&self) -> u32 {
        self.no_timestamps + 1
    }

    /// The row of the encoder that a timestamp names.
    pub fn time_of(&self, token: u32) -> Option<usize> {
        token.checked_sub(self.first_timestamp()).map(|row| row as usize)
    }

    pub fn code_of(&self, language: u32) -> Option<&str> {
        self.tokenizer.control_name(language)?.strip_prefix("<|")?.strip_suffix("|>")
    }

    pub fn language(&self, name: &str) -> Result<u32> {
        let code = languages::code_of(name);
        self.languages().find(|&token| self.code_of(token) == Some(&code)).ok_or_else(|| {
            let known = Vec::from_iter(self.languages().filter_map(|token| self.code_of(token))).join(", ");
            error!(InvalidInput, "the model does not know the language {name:.40?} (it knows {known})")
        })
    }

    /// What goes before the start, with the last `most` tokens of the text. The text spells no control token.
    pub fn prompt(&self, text: &str, most: usize) -> Vec<u32> {
        if text.trim().is_empty() {
            return Vec::new();
        }
        let mut tokens = self.tokenizer.encode_text(&format!(" {}", text.trim()));
        tokens.splice(..tokens.len().saturating_sub(most), [self.previous]);
        tokens
    }

    /// What the tokens of text among these spell.
    pub fn bytes(&self, tokens: &[u32]) -> Vec<u8> {
        tokens
            .iter()
            .filter(|&&token| token < self.end)
            .flat_map(|&token| self.tokenizer.bytes(token))
            .copied()
            .collect()
    }
}
