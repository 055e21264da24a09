//! A window's tokens as segments and words, with their times.

use super::languages::UNSPACED;
use super::{Decoded, FRAMES_A_SECOND, Speech};
use crate::models::speech::ROW_FRAMES;
use std::ops::Range;

/// Marks that belong to the word after them, and to the word before.
const OPENING: &str = "\"'“¡¿([{-";
const CLOSING: &str = "\"'.。,，!！?？:：”)]}、";

/// A stretch of speech, such as a sentence.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// In seconds from the start of the recording.
    pub start: f64,
    /// Likewise.
    pub end: f64,
    /// It starts with the space that parts it from the segment before, in a language that has spaces.
    pub text: String,
    /// They are there if [`TranscribeOptions::words`](crate::TranscribeOptions::words) asks for them.
    pub words: Vec<Word>,
    pub(crate) tokens: Vec<u32>,
    pub(crate) window: WindowFacts,
}

/// A word, with its punctuation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Word {
    /// In seconds from the start of the recording.
    pub start: f64,
    /// Likewise.
    pub end: f64,
    /// Without the spaces around it.
    pub text: String,
}

/// How the window of a segment was decoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindowFacts {
    pub first_frame: usize,
    pub temperature: f32,
    pub mean_logprob: f32,
    pub compression: f32,
    pub no_speech: f32,
}

impl Decoded {
    /// For a window that starts at frame `first_frame` and has so many `frames`. Also gives those that the segments
    /// cover. The next window starts after them, and hears again any text that this one cut off.
    pub fn segments(&self, speech: &Speech, first_frame: usize, frames: usize) -> (Vec<Segment>, usize) {
        let tokens = &self.attempt.tokens;
        let frame_of = |token: &u32| speech.vocabulary.time_of(*token).map(|row| ROW_FRAMES * row);
        let is_time = |at: usize| frame_of(&tokens[at]).is_some();
        // One timestamp ends a segment, and another starts the next.
        let mut ends = Vec::from_iter((1..tokens.len()).filter(|&at| is_time(at - 1) && is_time(at)));
        let is_complete = ends.is_empty() || (is_time(tokens.len() - 1) && !is_time(tokens.len() - 2));
        let covered = ends.last().filter(|_| !is_complete).and_then(|&end| frame_of(&tokens[end - 1]));
        if is_complete {
            ends.push(tokens.len());
        }

        let window = WindowFacts {
            first_frame,
            temperature: self.attempt.temperature,
            mean_logprob: self.attempt.mean_logprob(),
            compression: self.attempt.compression(speech),
            no_speech: self.no_speech,
        };
        let seconds = |frame: usize| (first_frame + frame.min(frames)) as f64 / FRAMES_A_SECOND;
        let mut segments = Vec::new();
        for (start, end) in [0].into_iter().chain(ends.iter().copied()).zip(ends.iter().copied()) {
            let own = &tokens[start..end];
            let text = String::from_utf8_lossy(&speech.vocabulary.bytes(own)).into_owned();
            if text.trim().is_empty() {
                continue;
            }
            let from = own.first().and_then(frame_of).unwrap_or(0);
            let to = own.last().and_then(frame_of).unwrap_or(frames).max(from);
            let end_of = |at: usize| seconds((ROW_FRAMES * self.token_ends[at]).clamp(from, to));
            let timed = |(places, text): (Range<usize>, String)| Word {
                start: places.start.checked_sub(1).map_or(seconds(from), end_of),
                end: end_of(places.end - 1),
                text: text.trim().into(),
            };
            let words = if self.token_ends.is_empty() { Vec::new() } else { self.words(speech, start..end) };
            let words = words.into_iter().map(timed).collect();
            segments.push(Segment { start: seconds(from), end: seconds(to), text, words, tokens: own.into(), window });
        }
        (segments, covered.filter(|&covered| covered > 0).unwrap_or(frames))
    }

    /// The words among the tokens at these places, each with the places of its own.
    fn words(&self, speech: &Speech, places: Range<usize>) -> Vec<(Range<usize>, String)> {
        let vocabulary = &speech.vocabulary;
        let code = self.language.and_then(|language| vocabulary.code_of(language));
        let has_spaces = !UNSPACED.contains(&code.unwrap_or_default());
        let mut words: Vec<(Range<usize>, String)> = Vec::new();
        let mut first = None;
        for at in places.filter(|&at| self.attempt.tokens[at] < vocabulary.end) {
            let start = *first.get_or_insert(at);
            let bytes = vocabulary.bytes(&self.attempt.tokens[start..=at]);
            // A token may end within a character.
            if std::str::from_utf8(&bytes).is_err_and(|cause| cause.error_len().is_none()) {
                continue;
            }
            first = None;
            let text = String::from_utf8_lossy(&bytes);
            let is_among = |text: &str, marks: &str| text.chars().all(|mark| marks.contains(mark));
            let goes_on = |last: &str| {
                let is_within = has_spaces && !text.starts_with(' ');
                is_within || is_among(last.trim(), OPENING) || is_among(&text, CLOSING)
            };
            match words.last_mut() {
                Some((places, last)) if goes_on(last) => {
                    places.end = at + 1;
                    *last += &text;
                }
                _ => words.push((start..at + 1, text.into())),
            }
        }
        words.retain(|(_, text)| !text.trim().is_empty());
        words
    }
}
