//! One answer, from a request that the package has checked.

use super::rows::{self, Attachments};
use super::{request, tell};
use crate::engine::logprobs::Logprobs;
use crate::error::Result;
use crate::text::Tokenizer;
use crate::{FinishReason, Model};
use js_sys::Function;
use serde_json::{Value as Json, json};
use web_time::Instant;

fn describe(tokenizer: &Tokenizer, logprobs: &Logprobs) -> Json {
    let one = |&(token, logprob): &(u32, f32)| {
        let bytes = tokenizer.bytes(token);
        let text = tokenizer.control_name(token).map_or_else(|| String::from_utf8_lossy(bytes), Into::into);
        json!({ "token": text, "bytes": bytes, "logprob": logprob })
    };
    let mut described = one(&logprobs.drawn);
    described["top_logprobs"] = logprobs.top.iter().map(one).collect();
    described
}

pub async fn run(model: &mut Model, request: &Json, attachments: &Attachments, listener: &Function) -> Result<Json> {
    let (options, tokenizer, started) = (request::options(request)?, model.tokenizer.clone()?, Instant::now());
    let mut generation = match &request["prompt"] {
        Json::String(text) => model.complete(text, &options)?,
        list @ Json::Array(_) => {
            let ids = rows::ids(model, list, attachments).await?;
            model.complete_tokens(ids, &options)?
        }
        _ => {
            let messages = rows::messages(model, &request["messages"], attachments).await?;
            model.chat(&messages, &options)?
        }
    };
    generation.decoder.top_logprobs = request["top_logprobs"].as_u64().map(|count| count as usize);
    tell(listener, &json!({ "started": true }));

    // A token is described along with its text, so those of a stop string never are.
    let (mut text_bytes, mut token_bytes) = (0, 0);
    while let Some(text) = generation.next().await? {
        text_bytes += text.len();
        let mut logprobs = Vec::new();
        let out_bytes = text_bytes + generation.reply.dropped();
        let is_out = |token_bytes, next: &Logprobs| token_bytes < out_bytes && !generation.is_end(next.drawn.0);
        for next in &generation.decoder.logprobs {
            if !is_out(token_bytes, next) {
                break;
            }
            token_bytes += tokenizer.bytes(next.drawn.0).len();
            logprobs.push(describe(&tokenizer, next));
        }
        generation.decoder.logprobs.drain(..logprobs.len());
        tell(listener, &json!({ "text": text, "logprobs": logprobs }));
    }

    // Tokens that print nothing may end an answer that was cut short.
    if generation.finish_reason() == Some(FinishReason::Length) && !generation.decoder.logprobs.is_empty() {
        let logprobs = Vec::from_iter(generation.decoder.logprobs.iter().map(|rest| describe(&tokenizer, rest)));
        tell(listener, &json!({ "text": "", "logprobs": logprobs }));
    }

    let (usage, ended) = (generation.usage(), Instant::now());
    let first = generation.first_token_at.unwrap_or(ended);
    Ok(json!({
        "finish": if generation.finish_reason() == Some(FinishReason::Stop) { "stop" } else { "length" },
        "prompt": usage.prompt_tokens,
        "cached": usage.cached_tokens,
        "drawn": usage.completion_tokens,
        "promptMs": (first - started).as_secs_f64() * 1e3,
        "drawnMs": (ended - first).as_secs_f64() * 1e3,
    }))
}
