//! A recording as frames of samples, and the part of its spectrogram that is still to be decoded.

use super::{FRAMES_A_SECOND, Speech};
use crate::audio::{Audio, SAMPLE_RATE, Samples};
use crate::error::Result;
use crate::graph::MAX_STEP_ROWS;
use crate::models::speech::FRAME_HOP;

/// The features keep this many powers of ten below the loudest.
const RANGE: f32 = 8.0;
/// A window whose spectrum stays below this holds no more than the noise of a quiet room, about -65 dB.
const SILENCE: f32 = -5.5;
/// The spectrogram of a recording of more windows is computed again, rather than kept.
const KEPT_WINDOWS: usize = 2;

/// Every window is scaled by the loudest moment of the whole recording, so that is read twice: first to its end, and
/// then a window at a time.
pub struct Recording {
    audio: Audio,
    frames: Frames,
    bins: usize,
    window_frames: usize,
    /// From frame `first` on.
    spectrogram: Vec<f32>,
    first: usize,
    loudest: f32,
    /// It is known once the first reading has ended.
    samples: Option<u64>,
}

impl Recording {
    pub fn new(audio: &Audio, speech: &Speech) -> Result<Self> {
        let spectrogram = speech.settings.spectrogram;
        let window_frames = speech.window_frames();
        Ok(Self {
            audio: audio.clone(),
            frames: Frames::new(audio, spectrogram.frame_size as usize, window_frames * FRAME_HOP)?,
            bins: spectrogram.bins as usize,
            window_frames,
            spectrogram: Vec::new(),
            first: 0,
            loudest: f32::MIN,
            samples: None,
        })
    }

    /// The next frames whose spectrum [`Self::window`] needs, if any. They stay the next until [`Self::add`].
    pub fn wanted_frames(&mut self) -> Result<Option<Vec<f32>>> {
        if self.samples.is_some() && self.spectrogram.len() >= self.window_frames * self.bins {
            return Ok(None);
        }
        let frames = self.frames.peek()?;
        if frames.is_empty() && self.samples.is_none() {
            self.samples = Some(self.frames.samples.count());
            if std::mem::take(&mut self.first) > 0 {
                self.spectrogram.clear();
                self.frames = Frames::new(&self.audio, self.frames.size, self.frames.least_samples)?;
                return self.wanted_frames();
            }
        }
        Ok((!frames.is_empty()).then_some(frames))
    }

    pub fn add(&mut self, spectrum: &[f32]) {
        self.frames.advance(spectrum.len() / self.bins);
        self.spectrogram.extend(spectrum);
        if self.samples.is_none() {
            self.loudest = spectrum.iter().copied().fold(self.loudest, f32::max);
            if self.spectrogram.len() > KEPT_WINDOWS * self.window_frames * self.bins {
                self.advance(self.spectrogram.len() / self.bins);
            }
        }
    }

    pub fn seconds(&self) -> Option<f64> {
        self.samples.map(|samples| samples as f64 / f64::from(SAMPLE_RATE))
    }

    pub fn seconds_done(&self) -> f64 {
        self.seconds().filter(|_| self.frames_left() == 0).unwrap_or(self.first as f64 / FRAMES_A_SECOND)
    }

    /// The frame that the next window starts at.
    pub fn position(&self) -> usize {
        self.first
    }

    /// The frames of the next window that are of the recording, and not padding.
    pub fn frames_left(&self) -> usize {
        let frames = (self.samples.unwrap_or(0) / FRAME_HOP as u64) as usize;
        frames.saturating_sub(self.first).min(self.window_frames)
    }

    pub fn is_one_window(&self) -> bool {
        self.samples.is_some_and(|samples| samples / FRAME_HOP as u64 <= self.window_frames as u64)
    }

    /// The features of the next window, unless it is silent.
    pub fn window(&self) -> Option<Vec<f32>> {
        let spectrum = &self.spectrogram[..self.spectrogram.len().min(self.window_frames * self.bins)];
        let features = spectrum.iter().map(|value| (value.max(self.loudest - RANGE) + 4.0) / 4.0);
        spectrum.iter().any(|&value| value >= SILENCE).then(|| features.collect())
    }

    pub fn advance(&mut self, frames: usize) {
        self.spectrogram.drain(..self.spectrogram.len().min(frames * self.bins));
        self.first += frames;
    }
}

/// Each frame is centred on a multiple of the hop. The signal is mirrored at its ends.
struct Frames {
    samples: Samples,
    size: usize,
    /// Silence makes a shorter recording this long.
    least_samples: usize,
    /// From the start of the next frame on. It is empty until the first is asked for.
    signal: Vec<f32>,
}

impl Frames {
    fn new(audio: &Audio, size: usize, least_samples: usize) -> Result<Self> {
        Ok(Self { samples: Samples::of(audio)?, size, least_samples, signal: Vec::new() })
    }

    /// As many as a step takes, one after another. There are none at the end.
    fn peek(&mut self) -> Result<Vec<f32>> {
        let half = self.size / 2;
        if !self.samples.has_ended() {
            let is_start = self.signal.is_empty();
            self.samples.fill(&mut self.signal, MAX_STEP_ROWS as usize * FRAME_HOP + self.size)?;
            if self.samples.has_ended() {
                let silence = (self.least_samples as u64).saturating_sub(self.samples.count()) as usize;
                self.signal.resize(self.signal.len() + silence, 0.0);
                let mirrored = Vec::from_iter(self.signal.iter().rev().skip(1).take(half).copied());
                self.signal.extend(mirrored);
            }
            if is_start {
                let mirrored = Vec::from_iter(self.signal[1..=half].iter().rev().copied());
                self.signal.splice(..0, mirrored);
            }
        }
        // The frame that is centred on the very end is left out.
        let count = (self.signal.len().saturating_sub(self.size) / FRAME_HOP).min(MAX_STEP_ROWS as usize);
        Ok((0..count).flat_map(|frame| &self.signal[frame * FRAME_HOP..][..self.size]).copied().collect())
    }

    fn advance(&mut self, frames: usize) {
        self.signal.drain(..frames * FRAME_HOP);
    }
}
