//! The choice of a chat completion.

use super::Choice;
use super::delta::{CallDelta, CallStart, Delta};
use crate::engine::{Logprobs, TokenLogprob};
use serde_json::{Value as Json, json};

pub fn choice(choice: &Choice, is_streamed: bool) -> Json {
    let Delta { text, reasoning, calls, logprobs } = &choice.delta;
    let mut message = json!({});
    if choice.is_first {
        message["role"] = "assistant".into();
    }
    if !is_streamed || !text.is_empty() {
        message["content"] = text.as_str().into();
    }
    if !is_streamed {
        message["refusal"] = Json::Null;
    }
    if !reasoning.is_empty() {
        message["reasoning_content"] = reasoning.as_str().into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.iter().map(|call| tool_call(call, is_streamed)).collect();
    }

    let mut json = json!({ "index": choice.index });
    json[if is_streamed { "delta" } else { "message" }] = message;
    json["logprobs"] = match choice.has_logprobs {
        true => json!({ "content": Json::from_iter(logprobs.iter().map(with_top)), "refusal": null }),
        false => Json::Null,
    };
    json["finish_reason"] = choice.finish_reason().into();
    json
}

fn tool_call(CallDelta { index, start, arguments }: &CallDelta, is_streamed: bool) -> Json {
    let mut json = json!({});
    if is_streamed {
        json["index"] = (*index).into();
    }
    if let Some(CallStart { id, name }) = start {
        json["id"] = id.as_str().into();
        json["type"] = "function".into();
        json["function"]["name"] = name.as_str().into();
    }
    json["function"]["arguments"] = arguments.as_str().into();
    json
}

fn with_top(Logprobs { drawn, top }: &Logprobs) -> Json {
    let mut json = token(drawn);
    json["top_logprobs"] = top.iter().map(token).collect();
    json
}

fn token(TokenLogprob { text, bytes, logprob, .. }: &TokenLogprob) -> Json {
    json!({ "token": text, "bytes": bytes, "logprob": logprob })
}
