//! A recording at [`SAMPLE_RATE`].

use super::{Audio, Reader, SAMPLE_RATE};
use crate::error::{Result, ensure, error};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler, SincInterpolationParameters, SincInterpolationType, WindowFunction};
use std::ops::RangeInclusive;

const RATES: RangeInclusive<u32> = 1_000..=768_000;
const CHUNK_SAMPLES: usize = 1024;
/// The filter's length in samples of the lower rate. It leaves all up to about 7.5 kHz as it is.
const FILTER_SAMPLES: u32 = 96;
/// Far above 1, since some tools write floats on the scale of integers. The spectrum of more would overflow.
const MAX_SAMPLE: f32 = 1e12;

pub struct Samples {
    reader: Box<dyn Reader>,
    /// The recording's own, once a piece has been read.
    rate: Option<u32>,
    resampler: Option<Async<f32>>,
    /// Read, and not yet resampled.
    input: Vec<f32>,
    taken: u64,
    given: u64,
    /// The samples that the filter still gives before the recording's first.
    delay: usize,
    has_ended: bool,
}

impl Samples {
    pub fn of(audio: &Audio) -> Result<Self> {
        let reader = audio.0.open()?;
        Ok(Self {
            reader,
            rate: None,
            resampler: None,
            input: Vec::new(),
            taken: 0,
            given: 0,
            delay: 0,
            has_ended: false,
        })
    }

    /// Appends to `out` until it has `wanted` samples or more, or the recording has ended.
    pub fn fill(&mut self, out: &mut Vec<f32>, wanted: usize) -> Result<()> {
        while out.len() < wanted && !self.has_ended {
            self.read_piece()?;
            self.resample(out)?;
        }
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// How many it has given so far.
    pub fn count(&self) -> u64 {
        self.given
    }

    fn read_piece(&mut self) -> Result<()> {
        let before = self.input.len();
        let Some(rate) = self.reader.read(&mut self.input)? else {
            ensure!(self.taken > 0, InvalidInput, "the audio is empty: it has no samples");
            self.has_ended = true;
            return Ok(());
        };
        let piece = &self.input[before..];
        let is_sound = piece.iter().all(|sample| sample.abs() < MAX_SAMPLE);
        ensure!(is_sound, InvalidInput, "the audio has a sample that is a NaN, infinite or far too large");
        self.taken += piece.len() as u64;
        if self.rate.is_none() && rate != SAMPLE_RATE {
            let resampler = self.resampler.insert(resampler(rate)?);
            self.delay = resampler.output_delay();
        }
        let first = *self.rate.get_or_insert(rate);
        ensure!(rate == first, Unsupported, "the audio's sample rate changes from {first} to {rate}");
        Ok(())
    }

    fn resample(&mut self, out: &mut Vec<f32>) -> Result<()> {
        let (Some(resampler), Some(rate)) = (&mut self.resampler, self.rate) else {
            self.given += self.input.len() as u64;
            out.append(&mut self.input);
            return Ok(());
        };
        let due = (self.taken * u64::from(SAMPLE_RATE)).div_ceil(rate.into());
        let failed = |cause: &dyn std::fmt::Display| error!(InvalidInput, "the audio cannot be resampled: {cause}");
        while self.input.len() >= CHUNK_SAMPLES || (self.has_ended && self.given < due) {
            // Zeros push the last samples out of the filter.
            self.input.resize(self.input.len().max(CHUNK_SAMPLES), 0.0);
            let chunk = InterleavedSlice::new(&self.input, 1, CHUNK_SAMPLES).map_err(|cause| failed(&cause))?;
            let resampled = resampler.process(&chunk, None).map_err(|cause| failed(&cause))?.take_data();
            self.input.drain(..CHUNK_SAMPLES);
            let skipped = self.delay.min(resampled.len());
            self.delay -= skipped;
            let kept = (due - self.given).min((resampled.len() - skipped) as u64);
            out.extend(&resampled[skipped..][..kept as usize]);
            self.given += kept;
        }
        Ok(())
    }
}

fn resampler(rate: u32) -> Result<Async<f32>> {
    let (least, most) = RATES.into_inner();
    ensure!(RATES.contains(&rate), InvalidInput, "a sample rate must be from {least} to {most}, not {rate}");
    let length = (FILTER_SAMPLES * rate / SAMPLE_RATE).max(FILTER_SAMPLES);
    let filter = SincInterpolationParameters::new(length as usize, WindowFunction::Blackman)
        .interpolation(SincInterpolationType::Linear);
    Async::new_sinc(f64::from(SAMPLE_RATE) / f64::from(rate), 1.0, &filter, CHUNK_SAMPLES, 1, FixedAsync::Input)
        .map_err(|cause| error!(InvalidInput, "audio at a rate of {rate} cannot be resampled: {cause}"))
}
