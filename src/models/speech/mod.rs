//! What models of sound share: the spectrogram, and what decoding must know of a model that transcribes.

mod spectrogram;

pub use spectrogram::{FRAME_HOP, Spectrogram};

use crate::error::{Result, error};
use crate::format::Metadata;
use crate::format::blocks::UNIT;

/// The settings, without the family's name.
pub mod keys {
    pub const MEL_BINS: &str = "encoder.mel_bins";
    pub const HEADS: &str = "attention.head_count";
    pub const WIDTH: &str = "embedding_length";
    pub const IS_MULTILINGUAL: &str = "multilingual";
    pub const SUPPRESSED: &str = "suppress_tokens";
    pub const SUPPRESSED_FIRST: &str = "begin_suppress_tokens";
    pub const MAX_FIRST_TIMESTAMP: &str = "max_initial_timestamp_index";
}

/// The frames of the spectrogram that one row of the encoder stands for. A timestamp counts rows.
pub const ROW_FRAMES: usize = 2;
/// The frames that a row's two convolutions reach: its first, and two on either side.
const ROW_REACH: usize = 5;
/// The frames that one convolution takes.
pub const TAPS: u32 = 3;

/// The columns that the first convolution reads at once. The fast kernels need whole units, so its weights are padded.
pub fn tap_columns(bins: u32) -> u32 {
    (TAPS * bins).next_multiple_of(UNIT as u32)
}

pub struct SpeechSettings {
    pub spectrogram: Spectrogram,
    pub head_size: usize,
    pub is_multilingual: bool,
    /// Tokens that are never written, and those that a window's text never starts with.
    pub suppressed: Vec<usize>,
    pub suppressed_first: Vec<usize>,
    /// The latest timestamp that a window's text may start with.
    pub max_first_timestamp: Option<u32>,
}

impl SpeechSettings {
    pub fn of(metadata: &Metadata) -> Result<Self> {
        let family = metadata.text("general.architecture")?.unwrap_or_default();
        let key = |setting: &str| format!("{family}.{setting}");
        let size = |setting: &str| {
            let size = metadata.int(&key(setting))?.filter(|&size| size > 0);
            size.ok_or_else(|| error!(InvalidModel, "metadata {} is missing", key(setting)))
        };
        let tokens = |setting: &str| {
            let listed = metadata.ints(&key(setting))?.unwrap_or_default();
            Ok(listed.iter().filter_map(|&token| usize::try_from(token).ok()).collect())
        };
        Ok(Self {
            spectrogram: Spectrogram::of_whisper(size(keys::MEL_BINS)?),
            head_size: (size(keys::WIDTH)? / size(keys::HEADS)?) as usize,
            is_multilingual: metadata.flag(&key(keys::IS_MULTILINGUAL))? == Some(true),
            suppressed: tokens(keys::SUPPRESSED)?,
            suppressed_first: tokens(keys::SUPPRESSED_FIRST)?,
            max_first_timestamp: metadata.int(&key(keys::MAX_FIRST_TIMESTAMP))?,
        })
    }

    /// The encoder's raw rows for a window's features, which zeros follow. Each has the frames in its reach, and then
    /// whether a frame comes before its own, and then zeros as far as the last tap reads.
    pub fn encoder_input(&self, features: &[f32], rows: usize) -> Vec<f32> {
        let bins = self.spectrogram.bins as usize;
        let mut padded = vec![0.0; ROW_REACH / 2 * bins];
        padded.extend(features);
        padded.resize((ROW_FRAMES * rows + ROW_REACH) * bins, 0.0);
        let last_tap = (TAPS as usize - 1) * bins;
        let width = (ROW_REACH * bins + 1).max(last_tap + tap_columns(bins as u32) as usize);
        let mut raw = Vec::with_capacity(rows * width);
        for row in 0..rows {
            raw.extend(&padded[ROW_FRAMES * row * bins..][..ROW_REACH * bins]);
            raw.push(f32::from(row > 0));
            raw.resize((row + 1) * width, 0.0);
        }
        raw
    }
}
