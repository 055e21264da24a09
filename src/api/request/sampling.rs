//! The fields that say how tokens are drawn, and when an answer ends.

use super::format;
use crate::api::fields::{COUNT, Fields, NUMBER, Rule, RuleFor, as_integer, as_list, as_string};
use crate::engine::GenerateOptions;
use crate::engine::load::SamplingSettings;
use crate::error::Result;
use serde_json::Value as Json;

pub const FIELDS: [&str; 12] = [
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    "seed",
    "stop",
    "response_format",
];

/// OpenAI's way to ban a token.
const BANNING_BIAS: f64 = -100.0;

const BIASES: RuleFor<Vec<(u32, f32)>> =
    Rule("numbers by token id", |json| json.as_object()?.iter().map(as_bias).collect());
const SEED: RuleFor<i64> = Rule("an integer from -9007199254740991 to 9007199254740991", as_integer);
const STOP: RuleFor<Vec<String>> = Rule("a string, or a list, each item a string", |json| match json {
    Json::String(text) => Some(vec![text.clone()]),
    list => as_list(list, as_string),
});

/// The engine checks the ranges of the numbers.
pub fn read(fields: &Fields) -> Result<GenerateOptions> {
    let stated = SamplingSettings {
        temperature: fields.optional("temperature", NUMBER)?,
        top_k: fields.optional("top_k", COUNT)?,
        top_p: fields.optional("top_p", NUMBER)?,
        min_p: fields.optional("min_p", NUMBER)?,
        repetition_penalty: fields.optional("repetition_penalty", NUMBER)?,
        presence_penalty: fields.optional("presence_penalty", NUMBER)?,
        frequency_penalty: fields.optional("frequency_penalty", NUMBER)?,
    };
    Ok(GenerateOptions {
        max_tokens: fields.optional("max_tokens", COUNT)?,
        stop: fields.optional("stop", STOP)?.unwrap_or_default(),
        logit_bias: fields.optional("logit_bias", BIASES)?.unwrap_or_default(),
        seed: fields.optional("seed", SEED)?.map(|seed| seed as u64),
        format: format::read(fields)?,
        strict: format::is_strict(fields),
        ..GenerateOptions::default().with_sampling(stated)
    })
}

fn as_bias((token, bias): (&String, &Json)) -> Option<(u32, f32)> {
    let token = token.parse().ok().filter(|_| token.bytes().all(|byte| byte.is_ascii_digit()))?;
    let bias = bias.as_f64()?;
    Some((token, if bias <= BANNING_BIAS { f32::MIN } else { bias as f32 }))
}
