//! SentencePiece's precompiled normaliser: a table of replacements, usually NFKC, in a double-array trie.
//!
//! It is applied as `tokenizers` does, which is how these models have been trained since. That looks a short grapheme up
//! whole, where SentencePiece takes the longest match.

use super::keys;
use crate::error::{Result, error};
use crate::format::{Array, Metadata, Value};
use crate::platform::{Category, category};
use base64::prelude::{BASE64_STANDARD, Engine};

/// A grapheme of this many bytes is looked up a character at a time.
const LONG_GRAPHEME: usize = 6;

#[derive(Default)]
pub struct Charsmap {
    units: Vec<u32>,
    /// Each ends with a zero.
    replacements: String,
}

impl Charsmap {
    /// A model without one changes nothing.
    pub fn read(metadata: &Metadata) -> Result<Self> {
        let damaged = || error!(InvalidModel, "metadata {} is damaged", keys::CHARSMAP);
        let bytes = match metadata.0.get(keys::CHARSMAP) {
            None => return Ok(Self::default()),
            Some(Value::Array(Array::Ints(ints))) => ints.iter().map(|&int| int as u8).collect(),
            // Ollama has written it as the letters of its base64.
            Some(Value::Array(Array::Texts(letters))) => {
                BASE64_STANDARD.decode(letters.concat()).map_err(|_| damaged())?
            }
            Some(_) => return Err(damaged()),
        };
        let Some((size, rest)) = bytes.split_first_chunk() else { return Ok(Self::default()) };
        let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*size) as usize).ok_or_else(damaged)?;
        Ok(Self {
            units: trie.as_chunks().0.iter().map(|unit| u32::from_le_bytes(*unit)).collect(),
            replacements: str::from_utf8(replacements).map_err(|_| damaged())?.into(),
        })
    }

    pub fn apply(&self, mut text: &str) -> String {
        let mut changed = String::with_capacity(text.len());
        while !text.is_empty() {
            let grapheme;
            (grapheme, text) = text.split_at(grapheme_length(text));
            if let Some(whole) = self.replacement(grapheme).filter(|_| grapheme.len() < LONG_GRAPHEME) {
                changed += whole;
                continue;
            }
            for character in grapheme.split_inclusive(|_| true) {
                changed += self.replacement(character).unwrap_or(character);
            }
        }
        changed
    }

    /// That of the shortest key that `text` starts with.
    fn replacement(&self, text: &str) -> Option<&str> {
        let offset = |unit: u32| ((unit >> 10) << ((unit & 1 << 9) >> 6)) as usize;
        let mut at = offset(*self.units.first()?);
        for byte in text.bytes().take_while(|&byte| byte != 0) {
            at ^= usize::from(byte);
            let unit = *self.units.get(at).filter(|&&unit| unit & (1 << 31 | 0xff) == u32::from(byte))?;
            at ^= offset(unit);
            if unit & 1 << 8 != 0 {
                let start = self.units.get(at)? & !(1 << 31);
                return self.replacements.get(start as usize..)?.split('\0').next();
            }
        }
        None
    }
}

/// The bytes of the first grapheme. Unicode's further rules only join parts that are long anyway.
fn grapheme_length(text: &str) -> usize {
    if text.starts_with("\r\n") {
        return 2;
    }
    let is_joiner = |c| matches!(c, '\u{200c}' | '\u{200d}');
    let extends = |c: char| {
        let is_listed = matches!(c, '\u{e33}' | '\u{eb3}' | '\u{ff9e}' | '\u{ff9f}' | '\u{1f3fb}'..='\u{1f3ff}');
        !c.is_ascii() && (is_listed || is_joiner(c) || category(c).is_in(Category::MARKS))
    };
    let Some(first) = text.chars().next() else { return 0 };
    let rest = &text[first.len_utf8()..];
    let after = rest.trim_start_matches(extends);
    let stands_alone = after.len() < rest.len() && category(first) == Category::Control && !is_joiner(first);
    text.len() - if stands_alone { rest.len() } else { after.len() }
}
