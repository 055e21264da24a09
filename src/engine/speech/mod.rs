//! Speech to text: a recording is cut into windows, each window is decoded, and its tokens become timed segments.

mod alignment;
mod decoding;
mod languages;
mod recording;
mod rules;
mod segments;
mod step;
mod vocabulary;
mod window;

pub use languages::language_name;
pub use recording::Recording;
pub use segments::{Segment, Word};
pub use step::step_windows;
pub use window::{Decoded, Task, Window};

use crate::engine::execute::Runner;
use crate::error::{Result, ensure};
use crate::format::Metadata;
use crate::models::speech::{ROW_FRAMES, SpeechSettings};
use crate::text::Tokenizer;
use std::sync::Arc;
use vocabulary::Vocabulary;

pub const FRAMES_A_SECOND: f64 = 100.0;

/// How to transcribe. Start from `TranscribeOptions::default()` and set what you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct TranscribeOptions {
    /// The language that is spoken, as a code such as `de` or a name such as `german`. By default it is detected.
    pub language: Option<String>,
    /// Write English, whatever the language.
    pub translate: bool,
    /// Text to go on from, which suggests spellings and a style. Only its last 223 tokens count.
    pub prompt: Option<String>,
    /// Time each segment. Without this, a recording of up to 30 seconds is one segment.
    pub timestamps: bool,
    /// Time each word too.
    pub words: bool,
    /// From 0 to 1. Text that repeats itself is decoded again at higher ones.
    pub temperature: f32,
    /// Called after each window with the seconds that are done, and those of the whole recording.
    pub on_progress: Option<Arc<dyn Fn(f64, f64) + Send + Sync>>,
}

/// What transcribing needs of a model, besides its graph.
pub struct Speech {
    pub settings: SpeechSettings,
    vocabulary: Vocabulary,
    /// The encoder's.
    rows: usize,
    /// The most tokens of a window, with its prompt.
    context: usize,
}

impl Speech {
    pub fn new(metadata: &Metadata, tokenizer: Arc<Tokenizer>, runner: &Runner) -> Result<Self> {
        let context = runner.context as usize;
        ensure!(context >= 16, InvalidInput, "transcribing needs a context of 16 tokens or more, not {context}");
        Ok(Self {
            settings: SpeechSettings::of(metadata)?,
            vocabulary: Vocabulary::new(tokenizer, runner.vocabulary)?,
            rows: runner.encoder_rows.unwrap_or(0) as usize,
            context,
        })
    }

    pub fn window_frames(&self) -> usize {
        ROW_FRAMES * self.rows
    }

    /// Checks the options. Timestamps are left to them, although a long recording will need those.
    pub fn task(&self, options: &TranscribeOptions) -> Result<Task> {
        let &TranscribeOptions { translate, timestamps, words, temperature, .. } = options;
        ensure!(
            (0.0..=1.0).contains(&temperature),
            InvalidInput,
            "the temperature must be from 0 to 1, not {temperature}"
        );
        let named = options.language.as_deref().filter(|name| !["", "auto"].contains(name));
        let mut language = named.map(|name| self.vocabulary.language(name)).transpose()?;
        if !self.settings.is_multilingual {
            let english = self.vocabulary.language("en")?;
            let is_english = *language.get_or_insert(english) == english;
            ensure!(is_english, InvalidInput, "this model hears only English, and not {}", named.unwrap_or_default());
        }
        let prompt = self.vocabulary.prompt(options.prompt.as_deref().unwrap_or_default(), self.context / 2 - 1);
        Ok(Task { prompt, language, translate, timestamps: timestamps || words, words, temperature })
    }

    /// The code of a task's language, once that is known.
    pub fn language_of(&self, task: &Task) -> Option<&str> {
        self.vocabulary.code_of(task.language?)
    }
}
