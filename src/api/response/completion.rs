//! The choice of a text completion.

use super::Choice;
use crate::engine::Logprobs;
use serde_json::{Map, Value as Json, json};

pub fn choice(choice: &Choice) -> Json {
    let tokens = &choice.delta.logprobs;
    let list = |item: fn(&Logprobs) -> Json| Json::from_iter(tokens.iter().map(item));
    let logprobs = choice.has_logprobs.then(|| {
        json!({
            "tokens": list(|token| token.drawn.text.as_str().into()),
            "token_logprobs": list(|token| token.drawn.logprob.into()),
            "top_logprobs": list(top_by_text),
            "text_offset": choice.text_offsets,
        })
    });
    json!({ "index": choice.index, "text": choice.delta.text, "logprobs": logprobs, "finish_reason": choice.finish_reason() })
}

/// Where two tokens print alike, the likelier one is kept.
fn top_by_text(Logprobs { top, .. }: &Logprobs) -> Json {
    let mut by_text = Map::new();
    for token in top {
        by_text.entry(token.text.as_str()).or_insert(token.logprob.into());
    }
    by_text.into()
}

/// Counts an answer's text in UTF-16 code units, as JavaScript indexes it.
#[derive(Default)]
pub struct TextOffsets {
    units: usize,
    /// The start of a character whose other bytes are in later tokens.
    unfinished: Vec<u8>,
}

impl TextOffsets {
    /// Returns where the token with these bytes starts.
    pub fn advance(&mut self, bytes: &[u8]) -> usize {
        let start = self.units;
        self.unfinished.extend(bytes);
        let last = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last).is_err_and(|cause| cause.error_len().is_none());
        let finished = self.unfinished.len() - if may_go_on { last.len() } else { 0 };
        self.units += String::from_utf8_lossy(&self.unfinished[..finished]).encode_utf16().count();
        self.unfinished.drain(..finished);
        start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_count_whole_characters_in_utf16() {
        let tokens: [&[u8]; 7] = [b"ab", b"\xf0\x9f", b"\x98\x80", b"\xff", b"\xc5", b"c", b""];
        let mut offsets = TextOffsets::default();
        assert_eq!(tokens.map(|bytes| offsets.advance(bytes)), [0, 2, 2, 4, 5, 5, 7]);
    }
}
