//! The sampling settings that a model's makers recommend, and those that a request states.

use crate::format::Metadata;
use serde_json::Value as Json;

/// When an answer takes the sampling settings of the model's files: `generation_config.json`, or GGUF's
/// `general.sampling`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampling {
    /// If its options leave every sampling field at its default, and have no bias and no seed.
    #[default]
    Auto,
    /// Always, for each field that its options leave at the default.
    Model,
    /// Never.
    Off,
}

impl Sampling {
    pub(crate) const NAMES: &[(&str, Self)] = &[("auto", Self::Auto), ("model", Self::Model), ("off", Self::Off)];
}

/// Each is `None` where it is not stated.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SamplingSettings {
    pub temperature: Option<f32>,
    pub top_k: Option<u32>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    pub repetition_penalty: Option<f32>,
    pub presence_penalty: Option<f32>,
    pub frequency_penalty: Option<f32>,
}

/// transformers' name of each setting, and GGUF's.
const NAMES: [(&str, &str); 7] = [
    ("temperature", "temp"),
    ("top_k", "top_k"),
    ("top_p", "top_p"),
    ("min_p", "min_p"),
    ("repetition_penalty", "penalty_repeat"),
    ("presence_penalty", "penalty_present"),
    ("frequency_penalty", "penalty_freq"),
];

fn key(name: &str) -> String {
    format!("general.sampling.{name}")
}

impl SamplingSettings {
    pub fn of_model(metadata: &Metadata) -> Self {
        Self::of_numbers(NAMES.map(|(_, name)| metadata.float(&key(name)).ok().flatten()))
    }

    /// From `generation_config.json`.
    pub fn of_checkpoint(config: &Json) -> Self {
        let stated = Self::of_numbers(NAMES.map(|(name, _)| config[name].as_f64()));
        match config["do_sample"].as_bool() {
            // transformers leaves its own default out of the file.
            Some(true) => Self { temperature: stated.temperature.or(Some(1.0)), ..stated },
            Some(false) => Self { temperature: Some(0.0), ..stated },
            None => stated,
        }
    }

    /// A value that a request could not have is left out, since it would fail every request.
    fn of_numbers([temperature, top_k, top_p, min_p, repetition, presence, frequency]: [Option<f64>; 7]) -> Self {
        let within = |value: Option<f64>, low, high| value.filter(|value| (low..=high).contains(value));
        let number = |value, low, high| within(value, low, high).map(|value| value as f32);
        Self {
            temperature: number(temperature, 0.0, 100.0),
            top_k: within(top_k, 0.0, u32::MAX.into()).map(|count| count as u32),
            top_p: number(top_p, 0.0, 1.0),
            min_p: number(min_p, 0.0, 1.0),
            repetition_penalty: number(repetition, 0.01, 100.0),
            presence_penalty: number(presence, -100.0, 100.0),
            frequency_penalty: number(frequency, -100.0, 100.0),
        }
    }

    /// Writes what [`Self::of_model`] reads.
    pub fn describe(self, metadata: &mut Metadata) {
        let Self { temperature, top_k, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty } = self;
        let numbers = [temperature, None, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty];
        for ((_, name), number) in NAMES.into_iter().zip(numbers) {
            if let Some(number) = number {
                metadata.set(key(name), f64::from(number));
            }
        }
        if let Some(count) = top_k {
            metadata.set(key("top_k"), count);
        }
    }

    /// These, and `base` for what they do not state.
    pub fn or(self, base: Self) -> Self {
        Self {
            temperature: self.temperature.or(base.temperature),
            top_k: self.top_k.or(base.top_k),
            top_p: self.top_p.or(base.top_p),
            min_p: self.min_p.or(base.min_p),
            repetition_penalty: self.repetition_penalty.or(base.repetition_penalty),
            presence_penalty: self.presence_penalty.or(base.presence_penalty),
            frequency_penalty: self.frequency_penalty.or(base.frequency_penalty),
        }
    }
}
