//! Which tokens may come next in a transcript, and the choice among them.

use super::Speech;
use crate::random::Random;
use std::ops::Range;

/// Tokens whose logit is this far below the highest add nothing to a sum of probabilities.
const NEGLIGIBLE: f32 = 25.0;

/// Takes out the tokens that may not follow those `written` so far.
pub fn suppress(speech: &Speech, written: &[u32], has_timestamps: bool, logits: &mut [f32]) {
    let settings = &speech.settings;
    let first_only = settings.suppressed_first.iter().filter(|_| written.is_empty());
    for &token in settings.suppressed.iter().chain(first_only) {
        ban(logits, token..token.saturating_add(1));
    }
    let end = speech.vocabulary.end as usize;
    let first_timestamp = speech.vocabulary.first_timestamp() as usize;
    ban(logits, end + 1..if has_timestamps { first_timestamp } else { usize::MAX });
    if has_timestamps {
        order_timestamps(speech, written, logits);
        // Many timestamps share what would be the probability of one.
        let (text, timestamps) = logits.split_at(first_timestamp);
        if log_sum_exp(timestamps) > highest(text) {
            ban(logits, 0..first_timestamp);
        }
    }
}

/// Text stands between two timestamps, of which the second is later. The next text starts no earlier than that.
fn order_timestamps(speech: &Speech, written: &[u32], logits: &mut [f32]) {
    let vocabulary = &speech.vocabulary;
    let first = vocabulary.first_timestamp() as usize;
    let is_time = |token: &u32| vocabulary.time_of(*token).is_some();
    let after_latest = written.iter().rfind(|token| is_time(token)).map_or(first, |&token| token as usize + 1);
    match written {
        [] => {
            let latest =
                speech.settings.max_first_timestamp.map_or(usize::MAX, |rows| first.saturating_add(rows as usize));
            ban(logits, 0..first);
            ban(logits, latest.saturating_add(1)..usize::MAX);
        }
        // A text has ended.
        [.., before, last] if is_time(last) && !is_time(before) => {
            ban(logits, 0..vocabulary.end as usize);
            ban(logits, first..after_latest - 1);
        }
        // A text starts.
        [.., last] if is_time(last) => ban(logits, first..usize::MAX),
        _ => ban(logits, first..after_latest),
    }
}

fn ban(logits: &mut [f32], tokens: Range<usize>) {
    let length = logits.len();
    logits[tokens.start.min(length)..tokens.end.min(length)].fill(f32::NEG_INFINITY);
}

fn highest(logits: &[f32]) -> f32 {
    logits.iter().fold(f32::NEG_INFINITY, |highest, &logit| if logit > highest { logit } else { highest })
}

/// Of equal ones, the first.
pub fn likeliest(logits: &[f32]) -> usize {
    let highest = highest(logits);
    logits.iter().position(|&logit| logit == highest).unwrap_or(0)
}

pub fn log_sum_exp(logits: &[f32]) -> f32 {
    let highest = highest(logits);
    let counted = logits.iter().filter(|&&logit| logit > highest - NEGLIGIBLE);
    highest + counted.map(|logit| (logit - highest).exp()).sum::<f32>().ln()
}

pub fn draw(logits: &[f32], temperature: f32, random: &mut Random) -> usize {
    let best = likeliest(logits);
    if temperature == 0.0 {
        return best;
    }
    let weights = Vec::from_iter(logits.iter().map(|logit| f64::from(((logit - logits[best]) / temperature).exp())));
    let mut left = weights.iter().sum::<f64>() * (random.bits() >> 11) as f64 / (1u64 << 53) as f64;
    let reaches = |weight: &f64| {
        left -= weight;
        left < 0.0
    };
    weights.iter().position(reaches).unwrap_or(best)
}
