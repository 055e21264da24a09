//! Constrained decoding: the mask of the tokens that may come next in an answer.
//!
//! Reasoning and the text before a call are free, and never reach a parser.

use super::harmony::Headers;
use super::sections::{Section, Sections};
use super::{Piece, Tokenizer};
use crate::error::{Error, Result, ensure, error};
use crate::grammar::Parser;
use std::sync::Arc;

pub struct Matcher {
    tokenizer: Arc<Tokenizer>,
    is_end: fn(&Tokenizer, u32) -> bool,
    sections: Sections,
    /// With both a format and tools, each stays until a token rules it out.
    text: Option<Parser>,
    calls: Option<Parser>,
    /// The white space that is still to come between the reasoning and a grammar.
    gap: Vec<u32>,
    /// Where a grammar holds for Harmony's messages.
    pub(super) headers: Option<Headers>,
    /// The answer's text, and each call's tool and arguments, for the check of what the grammars have relaxed.
    written_text: String,
    written_calls: Vec<(String, String)>,
}

fn failed(cause: String) -> Error {
    error!(InvalidInput, "the answer cannot be held to its grammar: {cause}")
}

fn set(mask: &mut [u32], token: u32, is_allowed: bool) {
    let word = &mut mask[token as usize / 32];
    let bit = token % 32;
    *word = *word & !(1 << bit) | u32::from(is_allowed) << bit;
}

impl Matcher {
    pub(super) fn new(
        tokenizer: Arc<Tokenizer>,
        is_end: fn(&Tokenizer, u32) -> bool,
        sections: Sections,
        text: Option<Parser>,
        calls: Option<Parser>,
    ) -> Self {
        Self {
            tokenizer,
            is_end,
            sections,
            text,
            calls,
            gap: Vec::new(),
            headers: None,
            written_text: String::new(),
            written_calls: Vec::new(),
        }
    }

    /// What the grammars do not enforce.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.text.iter().chain(&self.calls).flat_map(|parser| parser.about.notices.clone())
    }

    /// Takes the start of the text from the prompt.
    pub(super) fn go_on_from(&mut self, text: &str) -> Result<()> {
        if let Some(parser) = &mut self.text {
            let fits = parser.consume(&self.tokenizer.encode_text(text)).map_err(failed)?;
            ensure!(fits, InvalidInput, "the last message is not the start of a text in the answer's format");
            self.written_text = text.into();
        }
        Ok(())
    }

    /// Where calls start in what the reasoning holds back, if it ends in whole ones. Models forget to close it.
    pub fn calls_in_reasoning(&mut self) -> Result<Option<usize>> {
        let Some(parser) = &mut self.calls else { return Ok(None) };
        for at in self.sections.triggers_in_reasoning() {
            let calls = self.sections.held()[at..].trim_ascii_end();
            if parser.accepts(&self.sections.layout.markers.encode(&self.tokenizer, calls)).map_err(failed)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    pub fn record(&mut self, piece: &Piece) {
        match (piece, self.written_calls.last_mut()) {
            (Piece::Text(text), _) => self.written_text += text,
            (Piece::ToolCall { name, .. }, _) => self.written_calls.push((name.clone(), String::new())),
            (Piece::Arguments { text, .. }, Some((_, arguments))) => *arguments += text,
            _ => {}
        }
    }

    /// Refuses a strict answer that breaks a part of its schema which the grammar has relaxed.
    pub fn check_finished(&mut self) -> Result<()> {
        let unfit = |what: &str, cause| error!(InvalidOutput, "{what} does not fit its strict schema: {cause}");
        if let Some(parser) = self.text.as_mut().filter(|_| self.written_calls.is_empty()) {
            parser.check("", &self.written_text).map_err(|cause| unfit("the answer", cause))?;
        }
        let Some(parser) = &mut self.calls else { return Ok(()) };
        for (name, arguments) in &self.written_calls {
            parser.check(name, arguments).map_err(|cause| unfit(&format!("a call to {name}"), cause))?;
        }
        Ok(())
    }

    /// Bit `id % 32` of word `id / 32` is set for each token of the tokenizer that is allowed. `None` allows all.
    pub fn mask(&mut self) -> Result<Option<Vec<u32>>> {
        let mut mask = if let Some(&token) = self.gap.first() {
            let mut mask = self.filled(false);
            set(&mut mask, token, true);
            mask
        } else if let Some(headers) = self.headers.as_ref().filter(|_| self.sections.section == Section::Header) {
            let mut mask = self.filled(false);
            headers.next_tokens().for_each(|token| set(&mut mask, token, true));
            mask
        } else if self.is_parsing() {
            self.parsers_mask()?
        } else if self.sections.layout.is_constrained {
            // Reasoning that ended the answer would leave it without its format, unless it ends in calls.
            let mut mask = self.filled(true);
            let may_end = self.calls_in_reasoning()?.is_some();
            self.allow_ends(&mut mask, may_end);
            mask
        } else if self.sections.awaited().is_empty() {
            return Ok(None);
        } else {
            self.filled(true)
        };
        // A lone parser that is already at work judges every byte of a token, and may force one that overruns.
        if !self.is_parsing() || (self.text.is_some() && self.calls.is_some()) {
            self.ban_overruns(&mut mask);
        }
        Ok(Some(mask))
    }

    /// Takes a token that was drawn. It may be the one that ends the answer.
    pub fn consume(&mut self, token: u32) -> Result<()> {
        if (self.is_end)(&self.tokenizer, token) {
            return Ok(());
        }
        let before = self.sections.section;
        let was_parsing = self.is_parsing();
        let calls = self.follow(token);
        let layout = self.sections.layout.clone();
        if let (Some(headers), Section::Header) = (&mut self.headers, before) {
            headers.push(token, self.sections.section != Section::Header);
            // The header has decided between the two grammars.
            self.calls.take_if(|_| self.sections.section == Section::Text);
        }
        match (before, self.sections.section) {
            _ if !self.gap.is_empty() => {
                self.gap.remove(0);
            }
            _ if layout.parses_reasoning => self.parse(&[token])?,
            (_, Section::Reasoning) => {}
            (Section::Reasoning, _) if layout.is_constrained => {
                self.gap = self.tokenizer.encode_text(layout.thinking.map_or("", |thinking| thinking.gap));
            }
            _ if was_parsing => self.parse(&[token])?,
            (_, Section::Calls) => self.parse(&layout.markers.encode(&self.tokenizer, &calls))?,
            _ => {}
        }
        Ok(())
    }

    /// The tokens that must come next, which count as consumed.
    pub fn take_forced(&mut self) -> Result<Vec<u32>> {
        let mut tokens = std::mem::take(&mut self.gap);
        let is_settled = self.is_parsing() && self.sections.section != Section::Start;
        // While both parsers are left, neither can force a token.
        if is_settled && let (Some(parser), None) | (None, Some(parser)) = (&mut self.text, &mut self.calls) {
            tokens.extend(parser.take_forced().map_err(failed)?);
        }
        for &token in &tokens {
            self.follow(token);
        }
        Ok(tokens)
    }

    fn is_parsing(&self) -> bool {
        match self.sections.section {
            Section::Reasoning => self.sections.layout.parses_reasoning,
            Section::Start | Section::Text => self.sections.layout.is_constrained,
            Section::Calls => true,
            Section::Header => false,
        }
    }

    /// Returns the bytes that this adds to the calls.
    fn follow(&mut self, token: u32) -> Vec<u8> {
        let bytes = self.sections.layout.markers.of_token(&self.tokenizer, token);
        let mut calls = Vec::new();
        self.sections.push(&bytes, &mut |section, bytes| {
            if section == Section::Calls {
                calls.extend_from_slice(bytes);
            }
        });
        calls
    }

    fn parse(&mut self, tokens: &[u32]) -> Result<()> {
        if self.sections.section == Section::Calls {
            self.text = None;
        }
        for slot in [&mut self.text, &mut self.calls] {
            if let Some(parser) = slot
                && !parser.consume(tokens).map_err(failed)?
            {
                *slot = None;
            }
        }
        ensure!(self.text.is_some() || self.calls.is_some(), InvalidInput, "a token broke the answer's grammar");
        Ok(())
    }

    fn filled(&self, is_allowed: bool) -> Vec<u32> {
        let size = self.tokenizer.size();
        let mut mask = vec![if is_allowed { u32::MAX } else { 0 }; size.div_ceil(32) as usize];
        (size..size.next_multiple_of(32)).for_each(|token| set(&mut mask, token, false));
        mask
    }

    fn parsers_mask(&mut self) -> Result<Vec<u32>> {
        let mut mask = self.filled(false);
        for parser in [&mut self.text, &mut self.calls].into_iter().flatten() {
            mask.iter_mut().zip(parser.mask().map_err(failed)?).for_each(|(word, allowed)| *word |= allowed);
        }
        let end = self.tokenizer.end_tokens()[0];
        let may_end = mask[end as usize / 32] >> (end % 32) & 1 == 1;
        set(&mut mask, end, false);
        self.allow_ends(&mut mask, may_end);
        let layout = &self.sections.layout;
        let open = layout.thinking.and_then(|thinking| layout.markers.token(thinking.open));
        if let (Section::Start, Some(open)) = (self.sections.section, open.filter(|_| !layout.parses_reasoning)) {
            set(&mut mask, open, true);
        }
        Ok(mask)
    }

    fn allow_ends(&self, mask: &mut [u32], is_allowed: bool) {
        let ends = self.tokenizer.end_tokens().iter().filter(|&&token| (self.is_end)(&self.tokenizer, token));
        ends.for_each(|&token| set(mask, token, is_allowed));
    }

    /// A token that finished a marker and went on would put bytes before the parser that it has had no say in.
    fn ban_overruns(&self, mask: &mut [u32]) {
        let awaited = self.sections.awaited();
        let Some(shortest) = awaited.iter().map(|end| end.len()).min() else { return };
        for token in 0..self.tokenizer.size() {
            let bytes = self.tokenizer.bytes(token);
            if bytes.len() > shortest && awaited.iter().any(|end| bytes.len() > end.len() && bytes.starts_with(end)) {
                set(mask, token, false);
            }
        }
    }
}
