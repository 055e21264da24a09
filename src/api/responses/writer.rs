//! From the chunks of a chat completion to a response, or to its events.

use super::RecentItems;
use crate::api::failure::Failure;
use crate::platform::random_bits;
use serde_json::{Value as Json, json};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Message,
    Reasoning,
    /// The reasoning, whole, for a client that asked for a summary and reads nothing else.
    Summary,
    Call,
}

/// How the text of one kind of item is named in events and in the item.
struct Names {
    id_prefix: &'static str,
    /// The field that lists the parts, and the event that opens or closes one. A call has none.
    parts: Option<(&'static str, &'static str)>,
    part_type: &'static str,
    text_event: &'static str,
}

impl Kind {
    fn names(self) -> Names {
        let (id_prefix, parts, part_type, text_event) = match self {
            Self::Message => ("msg", Some(("content", "content_part")), "output_text", "output_text"),
            Self::Reasoning => ("rs", Some(("content", "content_part")), "reasoning_text", "reasoning_text"),
            Self::Summary => {
                ("rs", Some(("summary", "reasoning_summary_part")), "summary_text", "reasoning_summary_text")
            }
            Self::Call => ("fc", None, "", "function_call_arguments"),
        };
        Names { id_prefix, parts, part_type, text_event }
    }
}

/// The item that is being written.
struct Open {
    kind: Kind,
    item: Json,
    text: String,
    logprobs: Vec<Json>,
}

impl Open {
    fn part(&self) -> Json {
        let mut part = json!({ "type": self.kind.names().part_type, "text": self.text });
        if self.kind == Kind::Message {
            part["annotations"] = json!([]);
            part["logprobs"] = self.logprobs.clone().into();
        }
        part
    }
}

pub struct ResponseWriter {
    pub is_streamed: bool,
    response: Json,
    /// The items that are whole.
    output: Vec<Json>,
    open: Option<Open>,
    reasoning: Kind,
    /// The events that have yet to be sent, and how many there have been.
    events: String,
    event_count: u32,
    /// `None` if the request said not to store.
    recent: Option<Arc<RecentItems>>,
}

fn random_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}{:016x}", random_bits(), random_bits())
}

impl ResponseWriter {
    pub fn new(request: &Json, recent: &Arc<RecentItems>) -> Self {
        let mut response = json!({
            "id": random_id("resp"),
            "object": "response",
            "status": "in_progress",
            "error": null,
            "incomplete_details": null,
            "output": [],
            "usage": null,
            "store": false,
        });
        let echoed = json!({
            "instructions": null, "max_output_tokens": null, "metadata": {}, "parallel_tool_calls": true,
            "reasoning": null, "temperature": null, "text": { "format": { "type": "text" } }, "tool_choice": "auto",
            "tools": [], "top_p": null, "truncation": "disabled",
        });
        for (name, default) in echoed.as_object().into_iter().flatten() {
            response[name] = Some(&request[name]).filter(|given| !given.is_null()).unwrap_or(default).clone();
        }
        Self {
            is_streamed: request["stream"] == true,
            response,
            output: Vec::new(),
            open: None,
            reasoning: if request["reasoning"]["summary"].is_string() { Kind::Summary } else { Kind::Reasoning },
            events: String::new(),
            event_count: 0,
            recent: (request["store"] != false).then(|| recent.clone()),
        }
    }

    /// The events that a chunk makes. Without a stream it is nothing, or after the last chunk the whole response.
    pub fn chunk(&mut self, chunk: &Json) -> String {
        if self.response.get("model").is_none() {
            self.response["model"] = chunk["model"].clone();
            self.response["created_at"] = chunk["created"].clone();
            self.emit_response("created");
            self.emit_response("in_progress");
        }
        let choice = &chunk["choices"][0];
        let delta = &choice["delta"];
        if let Some(text) = delta["reasoning_content"].as_str() {
            self.write(self.reasoning, text, &[]);
        }
        if let Some(text) = delta["content"].as_str() {
            self.write(Kind::Message, text, choice["logprobs"]["content"].as_array().map_or(&[], Vec::as_slice));
        }
        for call in delta["tool_calls"].as_array().into_iter().flatten() {
            let function = &call["function"];
            if let Some(id) = call.get("id") {
                let item = json!({ "type": "function_call", "call_id": id, "name": function["name"], "arguments": "" });
                self.open(Kind::Call, item);
            }
            self.write(Kind::Call, function["arguments"].as_str().unwrap_or_default(), &[]);
        }
        if let Some(reason) = choice["finish_reason"].as_str() {
            self.finish(reason == "length", &chunk["usage"]);
            if !self.is_streamed {
                return self.response.to_string();
            }
        }
        std::mem::take(&mut self.events)
    }

    /// The last event of a stream that fails.
    pub fn failure(&mut self, failure: &Failure) -> String {
        self.response["status"] = "failed".into();
        self.response["error"] = json!({ "code": failure.code, "message": failure.message });
        self.emit_response("failed");
        std::mem::take(&mut self.events)
    }

    fn write(&mut self, kind: Kind, text: &str, logprobs: &[Json]) {
        if self.open.as_ref().is_none_or(|open| open.kind != kind) {
            let item = match kind {
                Kind::Message => json!({ "type": "message", "role": "assistant", "content": [] }),
                _ => json!({ "type": "reasoning", "summary": [], "content": [] }),
            };
            self.open(kind, item);
        }
        let Some(mut open) = self.open.take() else { return };
        if !text.is_empty() {
            open.text += text;
            open.logprobs.extend_from_slice(logprobs);
            let mut fields = json!({ "delta": text });
            if kind == Kind::Message {
                fields["logprobs"] = logprobs.into();
            }
            self.emit_within(&open, &format!("{}.delta", kind.names().text_event), fields);
        }
        self.open = Some(open);
    }

    fn open(&mut self, kind: Kind, mut item: Json) {
        self.close("completed");
        item["id"] = random_id(kind.names().id_prefix).into();
        item["status"] = "in_progress".into();
        self.emit("output_item.added", json!({ "output_index": self.output.len(), "item": item }));
        let open = Open { kind, item, text: String::new(), logprobs: Vec::new() };
        if let Some((_, event)) = kind.names().parts {
            self.emit_within(&open, &format!("{event}.added"), json!({ "part": open.part() }));
        }
        self.open = Some(open);
    }

    fn close(&mut self, status: &str) {
        let Some(mut open) = self.open.take() else { return };
        let Names { parts, text_event, .. } = open.kind.names();
        let whole = match open.kind {
            Kind::Call => json!({ "arguments": open.text, "name": open.item["name"] }),
            Kind::Message => json!({ "text": open.text, "logprobs": open.logprobs }),
            _ => json!({ "text": open.text }),
        };
        self.emit_within(&open, &format!("{text_event}.done"), whole);
        match parts {
            Some((field, event)) => {
                self.emit_within(&open, &format!("{event}.done"), json!({ "part": open.part() }));
                open.item[field] = json!([open.part()]);
            }
            None => open.item["arguments"] = open.text.into(),
        }
        open.item["status"] = status.into();
        self.emit("output_item.done", json!({ "output_index": self.output.len(), "item": open.item }));
        self.recent.iter().for_each(|recent| recent.add(&open.item));
        self.output.push(open.item);
    }

    fn finish(&mut self, is_cut: bool, usage: &Json) {
        if self.open.is_none() {
            self.write(Kind::Message, "", &[]);
        }
        let status = if is_cut { "incomplete" } else { "completed" };
        self.close(status);
        self.response["status"] = status.into();
        self.response["incomplete_details"] = is_cut.then(|| json!({ "reason": "max_output_tokens" })).into();
        self.response["usage"] = json!({
            "input_tokens": usage["prompt_tokens"],
            "input_tokens_details": { "cached_tokens": usage["prompt_tokens_details"]["cached_tokens"], "cache_write_tokens": 0 },
            "output_tokens": usage["completion_tokens"],
            // Clients need the field. The reasoning is counted with the rest.
            "output_tokens_details": { "reasoning_tokens": 0 },
            "total_tokens": usage["total_tokens"],
        });
        self.emit_response(status);
    }

    fn emit_response(&mut self, name: &str) {
        self.response["output"] = self.output.clone().into();
        self.emit(name, json!({ "response": self.response }));
    }

    /// An event about the text of the open item.
    fn emit_within(&mut self, open: &Open, name: &str, mut fields: Json) {
        fields["item_id"] = open.item["id"].clone();
        fields["output_index"] = self.output.len().into();
        if let Some((list, _)) = open.kind.names().parts {
            fields[format!("{list}_index")] = 0.into();
        }
        self.emit(name, fields);
    }

    fn emit(&mut self, name: &str, mut fields: Json) {
        if self.is_streamed {
            fields["type"] = format!("response.{name}").into();
            fields["sequence_number"] = self.event_count.into();
            self.events += &format!("event: response.{name}\ndata: {fields}\n\n");
            self.event_count += 1;
        }
    }
}
