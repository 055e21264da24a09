//! Sound, from files or samples to one channel at the rate that models hear.

#[cfg(all(feature = "audio", not(target_arch = "wasm32")))]
mod decode;
pub mod mel;
#[cfg(all(feature = "audio", not(target_arch = "wasm32")))]
mod opus;
mod resample;

pub use resample::Samples;

use crate::error::Result;
use crate::platform::{Sendable, Shareable};
use std::fmt;
use std::sync::Arc;

/// Samples a second, for every model.
pub const SAMPLE_RATE: u32 = 16_000;
/// What a reader of samples in memory gives at a time.
pub const PIECE_SAMPLES: usize = 1 << 15;

/// A recording. It is read a piece at a time, as often as it is needed. Clones share it.
#[derive(Clone)]
pub struct Audio(pub(crate) Arc<dyn Source>);

pub trait Source: Shareable {
    /// Starts from the beginning.
    fn open(&self) -> Result<Box<dyn Reader>>;
}

pub trait Reader: Sendable {
    /// Appends some samples of one channel, and gives their rate. `None` at the end.
    fn read(&mut self, samples: &mut Vec<f32>) -> Result<Option<u32>>;
}

impl Audio {
    /// One channel of samples from -1 to 1. Their rate may be from 1,000 to 768,000 a second.
    pub fn from_samples(samples: Vec<f32>, rate: u32) -> Self {
        Self(Arc::new(InMemory { samples: Arc::new(samples), rate, next: 0 }))
    }
}

impl fmt::Debug for Audio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Audio")
    }
}

#[derive(Clone)]
struct InMemory {
    samples: Arc<Vec<f32>>,
    rate: u32,
    next: usize,
}

impl Source for InMemory {
    fn open(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(self.clone()))
    }
}

impl Reader for InMemory {
    fn read(&mut self, samples: &mut Vec<f32>) -> Result<Option<u32>> {
        let piece = &self.samples[self.next..self.samples.len().min(self.next + PIECE_SAMPLES)];
        samples.extend(piece);
        self.next += piece.len();
        Ok((!piece.is_empty()).then_some(self.rate))
    }
}
