//! A chat's messages.

use super::tools::read_call;
use crate::api::fields::{Fields, OBJECTS, Rule, TEXT, as_objects};
use crate::engine::Message;
use crate::engine::generate::Role;
use crate::error::{Result, bail, ensure, error};
use serde_json::Value as Json;
use std::collections::HashMap;

pub struct RequestMessage {
    /// It has no content yet, since pictures have to be read and encoded.
    pub message: Message,
    pub content: Vec<PartSource>,
}

pub enum PartSource {
    Text(String),
    ImageUrl(String),
    /// The `data` of an `input_audio` part.
    Audio(String),
}

pub fn read(messages: &[Json]) -> Result<Vec<RequestMessage>> {
    // The tool of each call so far, by id. Some templates name it beside the result.
    let mut tool_names = HashMap::new();
    let mut all = Vec::new();
    for (index, json) in messages.iter().enumerate() {
        let fields =
            Fields::at(json, format!("messages[{index}]"))?.ignoring(&["annotations", "parsed", "cache_control"]);
        let role = read_role(&fields)?;
        let mut message = Message::new(role, Vec::new());
        message.reasoning = fields.optional("reasoning_content", TEXT)?.unwrap_or_default().into();
        for (at, call) in fields.optional("tool_calls", OBJECTS)?.unwrap_or_default().iter().enumerate() {
            let call = read_call(call, fields.path_of(&format!("tool_calls[{at}]")))?;
            tool_names.insert(call.id.clone(), call.name.clone());
            message.calls.push(call);
        }
        if let Some(id) = fields.optional("tool_call_id", TEXT)? {
            let path = fields.path_of("tool_call_id");
            let unknown =
                || error!(InvalidInput, "{path} is \"{id}\", and no earlier message has a tool call with that id");
            message.name = tool_names.get(id).ok_or_else(unknown)?.clone();
            message.tool_call_id = id.into();
        }
        if let Some(name) = fields.optional("name", TEXT)? {
            message.name = name.into();
        }
        let refusal = fields.optional("refusal", TEXT)?;
        let may_be_empty = !message.calls.is_empty() || refusal.is_some();
        let content = match fields.has("content") || !may_be_empty {
            true => read_content(&fields, role)?,
            false => vec![PartSource::Text(refusal.unwrap_or_default().into())],
        };
        all.push(RequestMessage { message, content });
    }
    Ok(all)
}

/// It also refuses the fields that the role does not have.
fn read_role(fields: &Fields) -> Result<Role> {
    let name = fields.required("role", TEXT)?;
    let role = Role::named(if name == "developer" { "system" } else { name });
    let role = role.ok_or_else(|| error!(Unsupported, "the role \"{name}\" is not supported"))?;
    let known: &[&str] = match role {
        Role::System | Role::User => &["role", "content", "name"],
        Role::Assistant => &["role", "content", "reasoning_content", "tool_calls", "name", "refusal"],
        Role::Tool => &["role", "content", "tool_call_id", "name"],
    };
    fields.allow_only_in(&format!("a message of the role {name}"), known)?;
    Ok(role)
}

fn read_content(message: &Fields, role: Role) -> Result<Vec<PartSource>> {
    if let Ok(text) = message.required("content", TEXT) {
        return Ok(vec![PartSource::Text(text.into())]);
    }
    let mut parts = Vec::new();
    let given = message.required("content", Rule("a string, or a list, each item an object", as_objects))?;
    for (index, part) in given.iter().enumerate() {
        let part = Fields::at(part, message.path_of(&format!("content[{index}]")))?;
        let part = read_part(&part.ignoring(&["prompt_cache_breakpoint", "cache_control"]))?;
        let is_text = matches!(part, PartSource::Text(_));
        ensure!(is_text || role == Role::User, Unsupported, "only a user's message may hold an image or audio");
        parts.push(part);
    }
    Ok(parts)
}

fn read_part(part: &Fields) -> Result<PartSource> {
    let kind = part.required("type", TEXT)?;
    let source = match kind {
        "text" | "refusal" => PartSource::Text(part.required(kind, TEXT)?.into()),
        "image_url" => PartSource::ImageUrl(read_image_url(&part.inside(kind)?)?),
        "input_audio" => {
            let audio = part.inside(kind)?;
            // The format is told from the content.
            audio.allow_only(&["data", "format"])?;
            PartSource::Audio(audio.required("data", TEXT)?.into())
        }
        _ => bail!(Unsupported, "content of type {kind} is not supported"),
    };
    part.allow_only(&["type", kind])?;
    Ok(source)
}

fn read_image_url(image: &Fields) -> Result<String> {
    image.allow_only(&["url", "detail"])?;
    // It is a wish about the price. The load option for pixels sets the size.
    let is_detail = |json: &Json| ["auto", "low", "high", "original"].iter().any(|word| json == word).then_some(());
    image.optional("detail", Rule(r#""auto" or "low" or "high" or "original""#, is_detail))?;
    Ok(image.required("url", TEXT)?.into())
}
