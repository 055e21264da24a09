//! A request for a response, as the chat request that means the same. That request's own checks judge the values.

use super::RecentItems;
use crate::api::fields::{COUNT, FLAG, Fields, OBJECTS, Rule, TEXT, as_objects};
use crate::api::request::{IGNORED, SAMPLING_FIELDS};
use crate::error::{Result, bail, ensure, error};
use serde_json::{Value as Json, json};

/// These mean the same in a chat request.
fn shared_fields() -> Vec<&'static str> {
    let is_renamed = |name: &&str| ["max_tokens", "response_format"].contains(name);
    let sampling = SAMPLING_FIELDS.into_iter().filter(|name| !is_renamed(name));
    ["model"].into_iter().chain(sampling).chain(["parallel_tool_calls", "truncation", "chat_template_kwargs"]).collect()
}

const OWN: [&str; 14] = [
    "input",
    "instructions",
    "max_output_tokens",
    "text",
    "reasoning",
    "tools",
    "tool_choice",
    "stream",
    "include",
    "top_logprobs",
    "background",
    // These are about the padding of events, tools that run at OpenAI, and the client itself.
    "stream_options",
    "max_tool_calls",
    "client_metadata",
];
const STORED_STATE: [&str; 3] = ["previous_response_id", "conversation", "prompt"];

pub fn as_chat_request(body: &Json, recent: &RecentItems) -> Result<Json> {
    const WHAT: &str = "a request for a response";
    let fields = Fields::of_request(body, WHAT)?.ignoring(IGNORED);
    if let Some(name) = STORED_STATE.into_iter().find(|name| fields.has(name)) {
        bail!(
            Unsupported,
            "{name} is not supported, since no response is stored; send the whole conversation as input"
        );
    }
    let shared = shared_fields();
    fields.allow_only_in(WHAT, &[&shared[..], &OWN].concat())?;
    fields.allow_only_value("background", false.into())?;
    fields.optional("stream", FLAG)?;

    let mut chat = Json::from_iter(shared.into_iter().map(|name| (name, body[name].clone())));
    chat["stream"] = true.into();
    chat["messages"] = messages(&fields, recent)?.into();
    chat["max_tokens"] = fields.optional("max_output_tokens", COUNT)?.into();
    let tools = fields.optional("tools", OBJECTS)?.unwrap_or_default().iter().enumerate();
    chat["tools"] = tools.map(|(index, tool)| function(tool, format!("tools[{index}]"))).collect::<Result<_>>()?;
    chat["tool_choice"] = tool_choice(&body["tool_choice"])?;
    if fields.has("text") {
        fields.inside("text")?.allow_only(&["format", "verbosity"])?;
        chat["response_format"] = response_format(&body["text"]["format"]);
        chat["verbosity"] = body["text"]["verbosity"].clone();
    }
    if fields.has("reasoning") {
        fields.inside("reasoning")?.allow_only(&["effort", "summary", "generate_summary"])?;
        chat["reasoning_effort"] = body["reasoning"]["effort"].clone();
    }
    if body["include"].as_array().is_some_and(|names| names.contains(&"message.output_text.logprobs".into())) {
        chat["logprobs"] = true.into();
        chat["top_logprobs"] = body["top_logprobs"].clone();
    }
    Ok(chat)
}

/// A chat request has the other fields inside one that is named for the type.
fn nested(flat: &Json, kind: &str) -> Json {
    let inner = flat.as_object().into_iter().flatten().filter(|(name, _)| *name != "type");
    json!({ "type": kind, kind: Json::from_iter(inner.map(|(name, value)| (name, value.clone()))) })
}

fn function(flat: &Json, path: String) -> Result<Json> {
    Fields::at(flat, path)?.type_among(&["function"]).map(|kind| nested(flat, kind))
}

fn tool_choice(choice: &Json) -> Result<Json> {
    if !choice.is_object() {
        return Ok(choice.clone());
    }
    let fields = Fields::at(choice, "tool_choice".into())?;
    let kind = fields.type_among(&["function", "allowed_tools"])?;
    let mut choice = nested(choice, kind);
    if kind == "allowed_tools" {
        let tools = fields.required("tools", OBJECTS)?.iter().map(|tool| function(tool, fields.path_of("tools")));
        choice[kind]["tools"] = tools.collect::<Result<_>>()?;
    }
    Ok(choice)
}

fn response_format(format: &Json) -> Json {
    if format["type"] == "json_schema" { nested(format, "json_schema") } else { format.clone() }
}

fn messages(request: &Fields, recent: &RecentItems) -> Result<Vec<Json>> {
    let instructions = request.optional("instructions", TEXT)?;
    let mut messages = Vec::from_iter(instructions.map(|text| json!({ "role": "system", "content": text })));
    if let Ok(text) = request.required("input", TEXT) {
        messages.push(json!({ "role": "user", "content": text }));
        return Ok(messages);
    }
    let items = request.required("input", Rule("a string, or a list, each item an object", as_objects))?;
    for (index, item) in items.iter().enumerate() {
        let path = format!("input[{index}]");
        let is_reference = item["type"] == "item_reference" || (item["type"].is_null() && item["role"].is_null());
        let referent = match item["id"].as_str().filter(|_| is_reference) {
            Some(id) => &recent.get(id).ok_or_else(|| {
                error!(InvalidInput, "{path} refers to an item that is no longer known; send the item itself, as clients do with store: false")
            })?,
            None => item,
        };
        add_item(&mut messages, referent, path)?;
    }
    Ok(messages)
}

fn add_item(messages: &mut Vec<Json>, item: &Json, path: String) -> Result<()> {
    let ignored = &["type", "id", "status", "phase", "encrypted_content", "parsed_arguments"];
    let fields = Fields::at(item, path)?.ignoring(ignored);
    let kinds = ["message", "reasoning", "function_call", "function_call_output"];
    match if fields.has("type") { fields.type_among(&kinds)? } else { "message" } {
        "message" => {
            fields.allow_only(&["role", "content"])?;
            let content = content(&fields, "content")?;
            match fields.required("role", TEXT)? {
                "assistant" => assistants_turn(messages, false)["content"] = content,
                role => messages.push(json!({ "role": role, "content": content })),
            }
        }
        "reasoning" => {
            fields.allow_only(&["summary", "content"])?;
            let whole = fields.optional("content", OBJECTS)?.filter(|parts| !parts.is_empty());
            let parts = whole.or(fields.optional("summary", OBJECTS)?).unwrap_or_default();
            let text = String::from_iter(parts.iter().filter_map(|part| part["text"].as_str()));
            assistants_turn(messages, false)["reasoning_content"] = text.into();
        }
        "function_call" => {
            fields.allow_only(&["call_id", "name", "arguments"])?;
            let function =
                json!({ "name": fields.required("name", TEXT)?, "arguments": fields.required("arguments", TEXT)? });
            let call = json!({ "type": "function", "id": fields.required("call_id", TEXT)?, "function": function });
            let calls = &mut assistants_turn(messages, true)["tool_calls"];
            *calls = calls.as_array().into_iter().flatten().cloned().chain([call]).collect();
        }
        _ => {
            fields.allow_only(&["call_id", "output", "name"])?;
            let id = fields.required("call_id", TEXT)?;
            messages.push(json!({ "role": "tool", "tool_call_id": id, "content": content(&fields, "output")? }));
        }
    }
    Ok(())
}

/// An assistant's reasoning, text and calls are items of their own, in that order, and parts of one message.
fn assistants_turn(messages: &mut Vec<Json>, is_for_call: bool) -> &mut Json {
    let has_room = |last: &Json| is_for_call || (last["content"] == "" && last["tool_calls"].is_null());
    if !messages.last().is_some_and(|last| last["role"] == "assistant" && has_room(last)) {
        messages.push(json!({ "role": "assistant", "content": "" }));
    }
    messages.last_mut().expect("there is one by now")
}

fn content(item: &Fields, name: &str) -> Result<Json> {
    if let Ok(text) = item.required(name, TEXT) {
        return Ok(text.into());
    }
    let parts = item.required(name, Rule("a string, or a list, each item an object", as_objects))?;
    let read = |(index, part): (usize, &Json)| {
        let fields = Fields::at(part, item.path_of(&format!("{name}[{index}]")))?;
        Ok(match fields.type_among(&["input_text", "output_text", "text", "refusal", "input_image"])? {
            "input_image" => {
                ensure!(
                    !fields.has("file_id"),
                    Unsupported,
                    "{} is not supported; send image_url",
                    fields.path_of("file_id")
                );
                json!({ "type": "image_url", "image_url": { "url": fields.required("image_url", TEXT)? } })
            }
            "refusal" => json!({ "type": "text", "text": fields.required("refusal", TEXT)? }),
            _ => json!({ "type": "text", "text": fields.required("text", TEXT)? }),
        })
    };
    parts.iter().enumerate().map(read).collect()
}
