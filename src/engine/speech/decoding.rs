//! One attempt at a window's tokens, and whether another is needed.

use super::{Speech, rules};
use crate::random::Random;

/// Text that compresses further than this repeats itself.
const MAX_COMPRESSION: f32 = 2.4;
/// Below this mean log probability, the model is guessing.
const MIN_LOGPROB: f32 = -1.0;
const TEMPERATURE_STEP: f32 = 0.2;
/// So many tokens apart, a long text is tested for a loop.
const LOOP_TEST_TOKENS: usize = 16;

#[derive(Clone, Default)]
pub struct Attempt {
    pub temperature: f32,
    /// Without the token that ends them.
    pub tokens: Vec<u32>,
    logprob: f32,
    pub has_ended: bool,
}

impl Attempt {
    pub fn at(temperature: f32) -> Self {
        Self { temperature, ..Self::default() }
    }

    /// Draws the next of up to `room` tokens.
    pub fn push(
        &mut self,
        speech: &Speech,
        has_timestamps: bool,
        room: usize,
        logits: &mut [f32],
        random: &mut Random,
    ) {
        rules::suppress(speech, &self.tokens, has_timestamps, logits);
        let token = rules::draw(logits, self.temperature, random);
        self.logprob += logits[token] - rules::log_sum_exp(logits);
        if token == speech.vocabulary.end as usize {
            self.has_ended = true;
            return;
        }
        self.tokens.push(token as u32);
        let length = self.tokens.len();
        let may_loop = length >= speech.context / 2 && length.is_multiple_of(LOOP_TEST_TOKENS);
        self.has_ended = length >= room || (may_loop && self.repeats(speech));
    }

    pub fn mean_logprob(&self) -> f32 {
        self.logprob / (self.tokens.len() + 1) as f32
    }

    pub fn is_unsure(&self) -> bool {
        self.mean_logprob() < MIN_LOGPROB
    }

    pub fn compression(&self, speech: &Speech) -> f32 {
        let text = speech.vocabulary.bytes(&self.tokens);
        text.len() as f32 / miniz_oxide::deflate::compress_to_vec_zlib(&text, 6).len() as f32
    }

    pub fn repeats(&self, speech: &Speech) -> bool {
        self.compression(speech) > MAX_COMPRESSION
    }

    /// The attempt after this one, unless the temperature is at its highest.
    pub fn hotter(&self) -> Option<Self> {
        let temperature = self.temperature + TEMPERATURE_STEP;
        (temperature < 1.0 + TEMPERATURE_STEP / 2.0).then(|| Self::at(temperature.min(1.0)))
    }
}
