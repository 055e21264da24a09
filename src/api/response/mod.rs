//! Responses and chunks, and their JSON.

mod chat;
mod completion;
mod delta;
mod embeddings;
mod totals;

pub use delta::Delta;
pub use embeddings::EmbeddingResponse;
pub use totals::Totals;

use crate::engine::FinishReason;
use crate::platform::random_bits;
use completion::TextOffsets;
use serde_json::{Value as Json, json};
use web_time::{SystemTime, UNIX_EPOCH};

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    Chat,
    Completion,
}

/// What all the chunks of an answer have in common.
#[derive(Clone)]
struct Envelope {
    endpoint: Endpoint,
    id: String,
    /// Seconds since 1970.
    created: u64,
    model: String,
    is_streamed: bool,
}

/// A whole answer, or one chunk of it.
pub struct Response {
    envelope: Envelope,
    /// A chunk that only has the usage has none.
    choices: Vec<Choice>,
    pub totals: Option<Totals>,
}

pub struct Choice {
    index: usize,
    delta: Delta,
    is_first: bool,
    has_logprobs: bool,
    /// Where each token with log probabilities starts in the answer's text.
    text_offsets: Vec<usize>,
    finish: Option<FinishReason>,
}

/// Makes the responses of one request, in order.
pub struct Shaper {
    envelope: Envelope,
    has_logprobs: bool,
    /// For each choice that has begun.
    text_offsets: Vec<Option<TextOffsets>>,
}

impl Shaper {
    pub fn new(endpoint: Endpoint, model: &str, choices: usize, is_streamed: bool, has_logprobs: bool) -> Self {
        let id = random_id(if endpoint == Endpoint::Chat { "chatcmpl-" } else { "cmpl-" });
        let created = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let envelope = Envelope { endpoint, id, created, model: model.into(), is_streamed };
        Self { envelope, has_logprobs, text_offsets: Vec::from_iter((0..choices).map(|_| None)) }
    }

    pub fn choice(&mut self, index: usize, delta: Delta, finish: Option<FinishReason>) -> Choice {
        let is_first = self.text_offsets[index].is_none();
        let offsets = self.text_offsets[index].get_or_insert_default();
        let text_offsets = delta.logprobs.iter().map(|token| offsets.advance(&token.drawn.bytes)).collect();
        Choice { index, delta, is_first, has_logprobs: self.has_logprobs, text_offsets, finish }
    }

    pub fn response(&self, choices: Vec<Choice>, totals: Option<Totals>) -> Response {
        Response { envelope: self.envelope.clone(), choices, totals }
    }
}

impl Response {
    pub fn to_json(&self) -> Json {
        let Envelope { endpoint, id, created, model, is_streamed } = &self.envelope;
        let object = match endpoint {
            Endpoint::Chat if *is_streamed => "chat.completion.chunk",
            Endpoint::Chat => "chat.completion",
            Endpoint::Completion => "text_completion",
        };
        let choices = Json::from_iter(self.choices.iter().map(|choice| match endpoint {
            Endpoint::Chat => chat::choice(choice, *is_streamed),
            Endpoint::Completion => completion::choice(choice),
        }));
        let mut json = json!({ "id": id, "created": created, "model": model, "object": object });
        json["choices"] = choices;
        if let Some(totals) = &self.totals {
            json["usage"] = totals.usage();
            json["timings"] = totals.timings();
            if totals.truncates {
                json["dropped_messages"] = totals.usage.dropped_messages.into();
            }
        }
        json
    }
}

impl Choice {
    fn finish_reason(&self) -> Option<&'static str> {
        self.finish.map(|reason| match reason {
            FinishReason::Stop => "stop",
            FinishReason::Length => "length",
            FinishReason::ToolCalls => "tool_calls",
        })
    }
}

fn random_id(prefix: &str) -> String {
    format!("{prefix}{:x}", random_bits())
}
