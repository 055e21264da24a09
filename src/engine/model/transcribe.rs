//! Speech to text.

use super::{Call, Model, SharedModel};
use crate::audio::Audio;
use crate::engine::schedule::CallKind;
use crate::engine::speech::{Decoded, Recording, Segment, Speech, Task, TranscribeOptions, Window, step_windows};
use crate::error::Result;
use std::collections::VecDeque;
use std::sync::Arc;

/// The segments of a recording. Each call goes on only as far as the next one, so drop this to stop early.
pub struct Transcription<'a> {
    owner: Owner<'a>,
    speech: Arc<Speech>,
    task: Task,
    recording: Recording,
    options: TranscribeOptions,
    ready: VecDeque<Segment>,
}

enum Owner<'a> {
    Model(&'a mut Model),
    Shared(Call),
}

impl Model {
    /// Turns speech into text, with a model such as Whisper. The recording may be of any length.
    pub fn transcribe(&mut self, audio: &Audio, options: &TranscribeOptions) -> Result<Transcription<'_>> {
        let speech = self.speech.clone()?;
        Transcription::new(Owner::Model(self), speech, audio, options)
    }

    async fn spectrum(&mut self, speech: &Speech, frames: &[f32]) -> Result<Vec<f32>> {
        self.media.spectrum(&mut self.runner, &speech.settings.spectrogram, frames, &self.options).await
    }
}

impl SharedModel {
    /// Like [`Model::transcribe`]. Recordings that are being transcribed at the same time share steps.
    pub async fn transcribe(&self, audio: &Audio, options: &TranscribeOptions) -> Result<Transcription<'static>> {
        self.enqueue(CallKind::Answer)?.transcribe(audio, options).await
    }
}

impl Call {
    pub async fn transcribe(self, audio: &Audio, options: &TranscribeOptions) -> Result<Transcription<'static>> {
        let speech = self.lock().await.model.speech.clone()?;
        Transcription::new(Owner::Shared(self), speech, audio, options)
    }
}

impl Owner<'_> {
    async fn spectrum(&mut self, speech: &Speech, frames: &[f32]) -> Result<Vec<f32>> {
        let mut lock = match self {
            Self::Model(model) => return model.spectrum(speech, frames).await,
            Self::Shared(call) => call.lock_in_turn().await,
        };
        loop {
            match lock.model.spectrum(speech, frames).await {
                Err(_) if lock.recover().await? => {}
                spectrum => return spectrum,
            }
        }
    }

    async fn decode(&mut self, mut window: Window) -> Result<Decoded> {
        let model = match self {
            Self::Model(model) => model,
            Self::Shared(call) => return call.decode(window).await,
        };
        loop {
            step_windows(&mut model.runner, &mut [&mut window]).await?;
            if let Some(result) = window.result.take() {
                return result;
            }
        }
    }
}

impl<'a> Transcription<'a> {
    fn new(owner: Owner<'a>, speech: Arc<Speech>, audio: &Audio, options: &TranscribeOptions) -> Result<Self> {
        let task = speech.task(options)?;
        let recording = Recording::new(audio, &speech)?;
        Ok(Self { owner, speech, task, recording, options: options.clone(), ready: VecDeque::new() })
    }

    /// The next segment, or `None` at the end. The first call reads the whole recording once, so a damaged file fails
    /// before it gives any text. It is safe to drop the future.
    pub async fn next(&mut self) -> Result<Option<Segment>> {
        while self.ready.is_empty() {
            while let Some(frames) = self.recording.wanted_frames()? {
                let spectrum = self.owner.spectrum(&self.speech, &frames).await?;
                self.recording.add(&spectrum);
            }
            if self.recording.frames_left() == 0 {
                break;
            }
            self.decode_window().await?;
        }
        Ok(self.ready.pop_front())
    }

    async fn decode_window(&mut self) -> Result<()> {
        let position = self.recording.position();
        let frames = self.recording.frames_left();
        // They say where the next window starts.
        self.task.timestamps |= !self.recording.is_one_window();
        let mut covered = frames;
        if let Some(features) = self.recording.window() {
            let window = Window::new(self.speech.clone(), self.task.clone(), features, position, frames);
            let decoded = self.owner.decode(window).await?;
            let segments;
            (segments, covered) = decoded.segments(&self.speech, position, frames);
            self.task.language = self.task.language.or(decoded.language);
            self.ready.extend(segments);
        }
        self.recording.advance(covered);
        if let (Some(listener), Some(total)) = (&self.options.on_progress, self.seconds()) {
            listener(self.recording.seconds_done(), total);
        }
        Ok(())
    }

    /// All the text that is still to come, without the spaces around it.
    pub async fn text(&mut self) -> Result<String> {
        let mut text = String::new();
        while let Some(segment) = self.next().await? {
            text += &segment.text;
        }
        Ok(text.trim().into())
    }

    /// The code of the language, such as `de`. Unless the options name it, it is known from the first segment on.
    pub fn language(&self) -> Option<&str> {
        self.speech.language_of(&self.task)
    }

    /// How long the recording is. It is known once [`Self::next`] has returned.
    pub fn seconds(&self) -> Option<f64> {
        self.recording.seconds()
    }
}
