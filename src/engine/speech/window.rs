//! The decoding of one window: what it needs of the model next, and what it makes of the result.

use super::decoding::Attempt;
use super::{Speech, alignment, rules};
use crate::error::Result;
use crate::models::speech::ROW_FRAMES;
use crate::random::Random;
use std::sync::Arc;

/// With more than this probability of no speech, text that the model is unsure of is left out.
const NO_SPEECH: f32 = 0.6;

/// What a recording's windows are decoded for.
#[derive(Clone)]
pub struct Task {
    pub(super) prompt: Vec<u32>,
    /// Without one, the next window with speech detects it.
    pub language: Option<u32>,
    pub(super) translate: bool,
    pub timestamps: bool,
    pub(super) words: bool,
    pub(super) temperature: f32,
}

/// What a window says.
pub struct Decoded {
    pub language: Option<u32>,
    /// It has no tokens where there is no speech.
    pub(super) attempt: Attempt,
    pub(super) no_speech: f32,
    /// For each token, the row of the encoder at which it ends. Only a task with words has them.
    pub(super) token_ends: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Encoding,
    Logits,
    Alignment,
}

pub struct Window {
    pub(super) speech: Arc<Speech>,
    pub(super) task: Task,
    pub(super) features: Vec<f32>,
    /// Those of the recording, which padding follows.
    frames: usize,
    random: Random,
    /// Whose pages it uses. It waits while it has none.
    pub(super) slot: Option<u32>,
    /// Those of the alignment heads, or none without words. They are there once the slot has its encoding.
    pub(super) keys: Option<Vec<f32>>,
    /// The leading tokens whose rows the slot holds.
    pub(super) computed: usize,
    no_speech: Option<f32>,
    attempt: Attempt,
    /// The first attempt, if that repeated itself. It stands unless a later one is sound, since people repeat themselves too.
    repeating: Option<Attempt>,
    pub result: Option<Result<Decoded>>,
}

impl Window {
    /// `position` is its first frame in the recording.
    pub fn new(speech: Arc<Speech>, task: Task, features: Vec<f32>, position: usize, frames: usize) -> Self {
        Self {
            attempt: Attempt::at(task.temperature),
            random: Random::new(position as u64),
            speech,
            task,
            features,
            frames,
            slot: None,
            keys: None,
            computed: 0,
            no_speech: None,
            repeating: None,
            result: None,
        }
    }

    /// After the loss of the device, it goes on from its tokens.
    pub fn forget_state(&mut self) {
        self.keys = None;
        self.computed = 0;
    }

    pub(super) fn need(&self) -> Need {
        match self.keys {
            None => Need::Encoding,
            Some(_) if self.attempt.has_ended => Need::Alignment,
            Some(_) => Need::Logits,
        }
    }

    /// The decoder's input so far.
    pub(super) fn tokens(&self) -> Vec<u32> {
        let vocabulary = &self.speech.vocabulary;
        let Some(language) = self.task.language else { return vec![vocabulary.start] };
        let mut tokens = self.task.prompt.clone();
        tokens.push(vocabulary.start);
        if self.speech.settings.is_multilingual {
            tokens.extend([language, if self.task.translate { vocabulary.translate } else { vocabulary.transcribe }]);
        }
        tokens.extend((!self.task.timestamps).then_some(vocabulary.no_timestamps));
        tokens.extend(&self.attempt.tokens);
        tokens
    }

    /// The places among `length` tokens whose output it needs next.
    pub(super) fn outputs(&self, length: usize) -> Vec<usize> {
        match self.need() {
            Need::Alignment => (length - self.attempt.tokens.len()..length).collect(),
            // The start of the transcript tells whether there is any speech.
            _ if self.no_speech.is_none() && self.task.prompt.len() + 1 < length => {
                vec![self.task.prompt.len(), length - 1]
            }
            _ => vec![length - 1],
        }
    }

    /// Takes the logits of its [`Self::outputs`], each `width` long, for `length` tokens.
    pub(super) fn take_logits(&mut self, logits: &mut [f32], width: usize, length: usize) {
        let speech = self.speech.clone();
        let at_start = &logits[..width];
        let no_speech = || (at_start[speech.vocabulary.no_speech() as usize] - rules::log_sum_exp(at_start)).exp();
        self.no_speech.get_or_insert_with(no_speech);
        if self.task.language.is_none() {
            let languages = speech.vocabulary.languages();
            let place = rules::likeliest(&at_start[languages.start as usize..languages.end as usize]);
            self.task.language = Some(languages.start + place as u32);
            return;
        }
        let before = length - self.attempt.tokens.len();
        let last = logits.len() - width;
        self.attempt.push(
            &speech,
            self.task.timestamps,
            speech.context - before,
            &mut logits[last..],
            &mut self.random,
        );
        self.computed = length;
        if self.attempt.has_ended {
            self.computed = before - 1;
            self.judge_attempt();
        }
    }

    fn judge_attempt(&mut self) {
        if self.no_speech > Some(NO_SPEECH) && self.attempt.is_unsure() && self.repeating.is_none() {
            self.attempt.tokens.clear();
            self.task.language = None;
            return self.finish(Vec::new());
        }
        if self.attempt.repeats(&self.speech) || (self.repeating.is_some() && self.attempt.is_unsure()) {
            let first = self.repeating.get_or_insert_with(|| self.attempt.clone());
            self.attempt = self.attempt.hotter().unwrap_or_else(|| first.clone());
        }
        if self.attempt.has_ended && (!self.task.words || self.attempt.tokens.is_empty()) {
            self.finish(Vec::new());
        }
    }

    /// Takes those of the alignment heads, for each token of its text.
    pub(super) fn take_queries(&mut self, queries: &[f32]) {
        let keys = self.keys.as_deref().unwrap_or_default();
        let heads = alignment::Heads {
            queries,
            keys,
            width: keys.len() / self.speech.rows,
            size: self.speech.settings.head_size,
        };
        self.finish(alignment::token_ends(&heads, (self.frames / ROW_FRAMES).max(1)));
    }

    fn finish(&mut self, token_ends: Vec<usize>) {
        let attempt = std::mem::take(&mut self.attempt);
        let no_speech = self.no_speech.unwrap_or(0.0);
        self.result = Some(Ok(Decoded { language: self.task.language, attempt, no_speech, token_ends }));
    }
}
