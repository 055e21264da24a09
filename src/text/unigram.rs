//! SentencePiece's Unigram model, as in XLM-RoBERTa: each word becomes the tokens whose scores have the highest sum.

use super::charsmap::Charsmap;
use super::keys;
use super::sentencepiece::SPACE;
use super::vocabulary::{Vocabulary, missing, spellings};
use crate::error::{Result, ensure, error};
use crate::format::Metadata;

/// An unknown character scores so much less than the worst token.
const UNKNOWN_PENALTY: f64 = 10.0;

pub struct Unigram {
    charsmap: Charsmap,
    scores: Vec<f64>,
    unknown: u32,
    unknown_score: f64,
    /// No token is spelled with more bytes.
    longest: usize,
    pub adds_space: bool,
    /// A run of spaces counts as one.
    squeezes_spaces: bool,
    /// Spaces at the end of a text are dropped.
    trims: bool,
}

/// The best tokens for the start of a word, by the last of them.
#[derive(Clone, Copy)]
struct Path {
    score: f64,
    start: usize,
    id: u32,
}

impl Unigram {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        let scores = metadata.floats(keys::SCORES)?.ok_or_else(|| missing(keys::SCORES))?;
        ensure!(scores.len() >= vocabulary.size() as usize, InvalidModel, "token scores do not match tokens");
        let texts =
            || (0..).zip(spellings(metadata).unwrap_or_default()).filter(|(id, _)| vocabulary.kind(*id).is_text());
        let unknown = vocabulary.named(metadata, "unknown")?;
        let squeezes_spaces = metadata.flag(keys::SQUEEZES_SPACES)? == Some(true);
        Ok(Self {
            charsmap: Charsmap::read(metadata)?,
            unknown: unknown.ok_or_else(|| error!(InvalidModel, "the Unigram vocabulary has no unknown token"))?,
            unknown_score: texts().map(|(id, _)| scores[id as usize]).fold(0.0, f64::min) - UNKNOWN_PENALTY,
            longest: texts().map(|(_, text)| text.len()).max().unwrap_or(0),
            scores: scores.into(),
            adds_space: metadata.flag(keys::ADDS_SPACE)? != Some(false),
            trims: squeezes_spaces && metadata.flag(keys::KEEPS_LAST_SPACE)? != Some(true),
            squeezes_spaces,
        })
    }

    pub fn normalize(&self, text: &str) -> String {
        self.charsmap.apply(text)
    }

    pub fn encode(&self, text: &str, vocabulary: &Vocabulary, ids: &mut Vec<u32>) {
        let is_space = |c: char| if self.trims { c.is_whitespace() } else { c == ' ' };
        let mut spelled = String::with_capacity(text.len());
        let mut follows_space = false;
        for character in if self.trims { text.trim_end() } else { text }.chars() {
            // A word that starts with the sign itself gets no second one.
            let is_repeated = is_space(character) && self.squeezes_spaces || character == '▁' && self.trims;
            if !(is_repeated && follows_space) {
                spelled.push(if is_space(character) { '▁' } else { character });
            }
            follows_space = is_space(character);
        }
        if self.adds_space && !spelled.is_empty() && !spelled.starts_with(SPACE) {
            spelled.insert_str(0, SPACE);
        }
        let mut start = 0;
        let mut paths = Vec::new();
        for end in spelled.match_indices(SPACE).map(|(at, _)| at).chain([spelled.len()]) {
            self.encode_word(&spelled[std::mem::replace(&mut start, end)..end], vocabulary, &mut paths, ids);
        }
    }

    /// The Viterbi algorithm. `paths` is only room for its work.
    fn encode_word(&self, word: &str, vocabulary: &Vocabulary, paths: &mut Vec<Path>, ids: &mut Vec<u32>) {
        paths.clear();
        paths.resize(word.len() + 1, Path { score: f64::NEG_INFINITY, start: 0, id: self.unknown });
        paths[0].score = 0.0;
        for (start, first) in word.char_indices() {
            let shortest = start + first.len_utf8();
            for end in shortest..=word.len().min(start + self.longest).max(shortest) {
                let (id, own) = match word.get(start..end).and_then(|piece| vocabulary.id(piece)) {
                    Some(id) => (id, self.scores[id as usize]),
                    None if end == shortest => (self.unknown, self.unknown_score),
                    None => continue,
                };
                let score = paths[start].score + own;
                if score > paths[end].score {
                    paths[end] = Path { score, start, id };
                }
            }
        }
        let first = ids.len();
        let mut end = word.len();
        while end > 0 {
            let Path { start, id, .. } = paths[end];
            // A run of unknown characters is one token.
            if id != self.unknown || ids[first..].last() != Some(&id) {
                ids.push(id);
            }
            end = start;
        }
        ids[first..].reverse();
    }
}
