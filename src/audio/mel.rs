//! The two matrices of a mel spectrogram: a windowed Fourier transform, and triangular filters.

use super::SAMPLE_RATE;
use std::f64::consts::TAU;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MelScale {
    /// Linear up to 1 kHz, with filters of equal area.
    Slaney,
    /// Logarithmic throughout, with filters of equal height.
    Htk,
}

const SLANEY_HERTZ_A_MEL: f64 = 200.0 / 3.0;
const SLANEY_KNEE_MEL: f64 = 15.0;
/// So many mels above the knee, the frequency is 6.4 times as high.
const SLANEY_SPAN_MELS: f64 = 27.0;

impl MelScale {
    fn mel_of(self, hertz: f64) -> f64 {
        match self {
            Self::Slaney if hertz < 1000.0 => hertz / SLANEY_HERTZ_A_MEL,
            Self::Slaney => SLANEY_KNEE_MEL + SLANEY_SPAN_MELS * (hertz / 1000.0).ln() / 6.4f64.ln(),
            Self::Htk => (1.0 + hertz / 700.0).ln(),
        }
    }

    fn hertz_of(self, mel: f64) -> f64 {
        match self {
            Self::Slaney if mel < SLANEY_KNEE_MEL => mel * SLANEY_HERTZ_A_MEL,
            Self::Slaney => 1000.0 * 6.4f64.powf((mel - SLANEY_KNEE_MEL) / SLANEY_SPAN_MELS),
            Self::Htk => 700.0 * (mel.exp() - 1.0),
        }
    }

    /// A row of `bins` weights for each filter, over a transform of `fft_size`. They reach up to half the sample rate.
    pub fn filters(self, count: u32, fft_size: u32, bins: u32) -> Vec<f32> {
        let rate = f64::from(SAMPLE_RATE);
        let edge = |at: u32| self.hertz_of(self.mel_of(rate / 2.0) * f64::from(at) / f64::from(count + 1));
        let mut weights = Vec::new();
        for filter in 0..count {
            let [low, centre, high] = [0, 1, 2].map(|at| edge(filter + at));
            let height = if self == Self::Slaney { 2.0 / (high - low) } else { 1.0 };
            weights.extend((0..bins).map(|bin| {
                let hertz = rate * f64::from(bin) / f64::from(fft_size);
                let share = ((hertz - low) / (centre - low)).min((high - hertz) / (high - centre));
                (height * share.max(0.0)) as f32
            }));
        }
        weights
    }
}

/// For each bin, a row of `frame_size` weights: `wave` at the bin's frequency, under a periodic Hann window.
pub fn transform(frame_size: u32, fft_size: u32, bins: u32, wave: fn(f64) -> f64) -> Vec<f32> {
    let over_a_turn = |count: u32| (0..count).map(move |at| TAU * f64::from(at) / f64::from(count));
    let window = Vec::from_iter(over_a_turn(frame_size).map(|angle| 0.5 - 0.5 * angle.cos()));
    let wave = Vec::from_iter(over_a_turn(fft_size).map(wave));
    let mut weights = Vec::new();
    for bin in 0..bins as usize {
        weights.extend(window.iter().enumerate().map(|(at, window)| (window * wave[bin * at % wave.len()]) as f32));
    }
    weights
}
