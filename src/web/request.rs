//! The options of a request that the package has checked.

use super::items;
use crate::error::{Result, bail};
use crate::{Format, GenerateOptions, Tool, ToolChoice};
use serde_json::Value as Json;

/// OpenAI's way to ban a token.
const BANNING_BIAS: f64 = -100.0;

pub fn options(request: &Json) -> Result<GenerateOptions> {
    let default = GenerateOptions::default();
    let number = |name: &str, default: f32| request[name].as_f64().map_or(default, |number| number as f32);
    let count = |name: &str| request[name].as_u64().map(|count| count as u32);
    let bias = |(token, bias): (&String, &Json)| {
        Some((
            token.parse().ok()?,
            bias.as_f64().map(|bias| if bias <= BANNING_BIAS { f32::MIN } else { bias as f32 })?,
        ))
    };
    Ok(GenerateOptions {
        max_tokens: count("max_tokens"),
        stop: items(&request["stop"]).filter_map(Json::as_str).map(String::from).collect(),
        temperature: number("temperature", default.temperature),
        top_k: count("top_k").unwrap_or(default.top_k),
        top_p: number("top_p", default.top_p),
        min_p: number("min_p", default.min_p),
        repetition_penalty: number("repetition_penalty", default.repetition_penalty),
        presence_penalty: number("presence_penalty", default.presence_penalty),
        frequency_penalty: number("frequency_penalty", default.frequency_penalty),
        logit_bias: request["logit_bias"].as_object().into_iter().flatten().filter_map(bias).collect(),
        seed: request["seed"].as_i64().map(|seed| seed as u64),
        format: format(&request["format"]),
        tools: items(&request["tools"]).map(Tool::from_json).collect::<Result<_>>()?,
        tool_choice: tool_choice(&request["tool_choice"])?,
        parallel_tool_calls: request["parallel_tool_calls"].as_bool().unwrap_or(default.parallel_tool_calls),
        reasoning: request["reasoning"].as_bool(),
        variables: request["variables"].as_object().cloned().unwrap_or_default(),
    })
}

fn format(format: &Json) -> Option<Format> {
    let text = |name: &str| format[name].as_str().map(String::from);
    (format.get("schema").cloned().map(Format::Schema))
        .or_else(|| text("regex").map(Format::Regex))
        .or_else(|| text("grammar").map(Format::Grammar))
        .or_else(|| format.get("json").map(|_| Format::Json))
}

fn tool_choice(choice: &Json) -> Result<ToolChoice> {
    Ok(match (choice.as_str(), choice["function"]["name"].as_str()) {
        (_, Some(name)) => ToolChoice::Named(name.into()),
        (Some("none"), _) => ToolChoice::None,
        (Some("required"), _) => ToolChoice::Required,
        (Some("auto"), _) => ToolChoice::Auto,
        _ if choice.is_null() => ToolChoice::Auto,
        _ => bail!(InvalidInput, "tool_choice must be auto, none, required or a named function"),
    })
}
