//! Decoding and resampling audio.

use crate::support::*;
use weft_llm::internals::audio::Samples;
use weft_llm::{Audio, ErrorKind, Result};

const FILES: [&str; 7] = ["stereo.wav", "stereo.mp3", "six.flac", "stereo.m4a", "vorbis.ogg", "opus.ogg", "opus.webm"];

fn bytes_of(name: &str) -> Vec<u8> {
    std::fs::read(fixture("sounds").join(name)).unwrap()
}

/// At 16 kHz.
pub fn samples_of(audio: Result<Audio>) -> Result<Vec<f32>> {
    let mut samples = Vec::new();
    Samples::of(&audio?)?.fill(&mut samples, 1 << 22)?;
    Ok(samples)
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(x, y)| x * y).sum::<f32>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

#[test]
fn every_format_gives_the_sound_that_was_encoded() {
    let source = samples_of(Audio::decode(bytes_of("source.wav"))).unwrap();
    assert_eq!(source.len(), 9600);
    for name in FILES {
        let samples = samples_of(Audio::decode(bytes_of(name))).unwrap();
        // The last packet may be padded, by up to 120 ms.
        assert!((9500..11_600).contains(&samples.len()), "{name}: {}", samples.len());
        // Some containers do not say how long their encoder's delay is.
        let best = (0..400).map(|delay| cosine(&samples[delay..], &source)).fold(0.0, f32::max);
        assert!(best > 0.9, "{name}: {best}");
    }
}

#[test]
fn resampling_keeps_a_tone_in_place_and_drops_one_that_is_too_high() {
    let tone = |hertz: f64, rate: u32| {
        Vec::from_iter(
            (0..rate).map(|at| (std::f64::consts::TAU * hertz * f64::from(at) / f64::from(rate)).sin() as f32),
        )
    };
    for rate in [8000, 11_025, 44_100, 48_000, 44_101] {
        let samples = samples_of(Ok(Audio::from_samples(tone(200.0, rate), rate))).unwrap();
        assert!(samples.len().abs_diff(16_000) <= 1, "{rate}: {}", samples.len());
        assert_close(&samples[500..15_500], &tone(200.0, 16_000)[500..15_500], 1e-2, &rate.to_string());
    }
    let aliased = samples_of(Ok(Audio::from_samples(tone(11_000.0, 48_000), 48_000))).unwrap();
    assert!(aliased[500..15_500].iter().all(|sample| sample.abs() < 1e-3));
}

#[test]
fn what_is_no_audio_is_refused_with_its_cause() {
    let source = bytes_of("source.wav");
    for (audio, cause) in [
        (Audio::decode(Vec::new()), "empty"),
        (Audio::decode(b"Dear diary, ".repeat(99)), "WAV"),
        (Audio::decode(source[..30].into()), "not a whole"),
        (Audio::decode(bytes_of("six.flac")[..12_000].into()), "damaged"),
        (Ok(Audio::from_samples(vec![0.0, f32::NAN], 16_000)), "NaN"),
        (Ok(Audio::from_samples(vec![0.0; 9], 0)), "rate"),
    ] {
        let error = samples_of(audio).expect_err(cause);
        assert!(matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported), "{error}");
        assert_mentions(error, cause);
    }
}

#[test]
fn a_file_with_changed_bytes_gives_finite_samples_or_an_error() {
    for name in FILES {
        let whole = bytes_of(name);
        for trial in 0..40 {
            let mut bytes = whole.clone();
            let at = if trial % 2 == 0 { 2 * trial } else { trial * 7919 % bytes.len() };
            bytes[at..].iter_mut().take(3).for_each(|byte| *byte ^= 0xa7);
            let samples = samples_of(Audio::decode(bytes)).unwrap_or_default();
            assert!(samples.iter().all(|sample| sample.is_finite()), "{name} at {at}");
        }
    }
}
