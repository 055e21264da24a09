//! The turns of a chat.

use crate::engine::cache::raw::{EncodedAudio, EncodedImage, RawRows};
use crate::error::{Result, error};
use crate::text::Piece;
use serde_json::{Value as Json, json};

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: Role,
    pub(crate) content: Vec<Part>,
    pub(crate) reasoning: String,
    pub(crate) calls: Vec<ToolCall>,
    /// The call that a tool's result answers. It may be empty.
    pub(crate) tool_call_id: String,
    /// The tool's, or the speaker's. It may be empty.
    pub(crate) name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

impl Role {
    const ALL: [Self; 4] = [Self::System, Self::User, Self::Assistant, Self::Tool];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// Tells the calls of one message apart.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object. It is cut short if the answer ran into its limit.
    pub arguments: String,
}

impl ToolCall {
    /// In OpenAI's shape.
    pub(crate) fn to_json(&self) -> Json {
        json!({ "id": self.id, "type": "function", "function": { "name": self.name, "arguments": self.arguments } })
    }
}

/// A piece of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// Words.
    Text(String),
    /// From [`Model::encode_image`](crate::Model::encode_image).
    Image(EncodedImage),
    /// From [`Model::encode_audio`](crate::Model::encode_audio).
    Audio(EncodedAudio),
}

impl Message {
    /// Instructions for the whole chat.
    pub fn system(content: impl Into<String>) -> Self {
        Self::plain(Role::System, content.into())
    }

    /// What the user said.
    pub fn user(content: impl Into<String>) -> Self {
        Self::plain(Role::User, content.into())
    }

    /// What the user said and showed, in order.
    pub fn user_parts(content: Vec<Part>) -> Self {
        Self::new(Role::User, content)
    }

    /// What the model answered. [`Self::push`] adds reasoning and tool calls.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::plain(Role::Assistant, content.into())
    }

    /// What a tool returned. Like a user's message, it stays text whatever tokens it spells.
    pub fn tool(content: impl Into<String>) -> Self {
        Self::plain(Role::Tool, content.into())
    }

    /// What a tool returned for one of the calls in the last assistant message.
    pub fn tool_result(call: &ToolCall, content: impl Into<String>) -> Self {
        Self { tool_call_id: call.id.clone(), name: call.name.clone(), ..Self::tool(content) }
    }

    pub(crate) fn new(role: Role, content: Vec<Part>) -> Self {
        Self {
            role,
            content,
            reasoning: String::new(),
            calls: Vec::new(),
            tool_call_id: String::new(),
            name: String::new(),
        }
    }

    fn plain(role: Role, text: String) -> Self {
        Self::new(role, vec![Part::Text(text)])
    }

    /// Adds a piece of an answer, so that a stream builds up the message for the next turn.
    pub fn push(&mut self, piece: Piece) {
        match (piece, self.content.last_mut()) {
            (Piece::Text(text), Some(Part::Text(last))) => *last += &text,
            (Piece::Text(text), _) => self.content.push(Part::Text(text)),
            (Piece::Reasoning(text), _) => self.reasoning += &text,
            (Piece::ToolCall { index, name }, _) => {
                self.calls.push(ToolCall { id: format!("call{index:05}"), name, arguments: String::new() });
            }
            (Piece::Arguments { index, text }, _) => {
                if let Some(call) = self.calls.get_mut(index) {
                    call.arguments += &text;
                }
            }
        }
    }

    /// Its words, without the reasoning.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None }).collect()
    }

    /// What the model wrote before its answer.
    pub fn reasoning(&self) -> &str {
        &self.reasoning
    }

    /// The calls that it makes, in order.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.calls
    }

    pub(crate) fn is_user(&self) -> bool {
        self.role == Role::User
    }

    pub(crate) fn is_assistant(&self) -> bool {
        self.role == Role::Assistant
    }

    pub(crate) fn is_tool(&self) -> bool {
        self.role == Role::Tool
    }

    pub(crate) fn is_system(&self) -> bool {
        self.role == Role::System
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &EncodedImage> {
        self.content.iter().filter_map(|part| if let Part::Image(image) = part { Some(image) } else { None })
    }

    pub(crate) fn audio(&self) -> impl Iterator<Item = &EncodedImage> {
        self.content.iter().filter_map(|part| if let Part::Audio(audio) = part { Some(&audio.0) } else { None })
    }

    /// In OpenAI's shape. With text alone the content is one string, which is all that many templates take.
    pub(crate) fn to_json(&self) -> Json {
        let parts = self.content.iter().map(|part| match part {
            Part::Text(text) => json!({ "type": "text", "text": text }),
            Part::Image(image) => json!({ "type": "image", "digest": image.0.digest }),
            Part::Audio(EncodedAudio(rows)) => json!({ "type": "audio", "digest": rows.0.digest }),
        });
        let content = if self.images().chain(self.audio()).next().is_some() {
            parts.collect()
        } else {
            Json::String(self.text())
        };
        let mut json = json!({ "role": self.role.name(), "content": content });
        // Some templates ask only whether a field is there.
        for (field, text) in
            [("reasoning_content", &self.reasoning), ("tool_call_id", &self.tool_call_id), ("name", &self.name)]
        {
            if !text.is_empty() {
                json[field] = text.as_str().into();
            }
        }
        if !self.calls.is_empty() {
            json["tool_calls"] = self.calls.iter().map(ToolCall::to_json).collect();
        }
        json
    }

    /// Templates take arguments as objects, and LFM2's has another name for the reasoning.
    pub(crate) fn for_template(&self) -> Result<Json> {
        let mut json = self.to_json();
        if !self.reasoning.is_empty() {
            json["thinking"] = self.reasoning.as_str().into();
        }
        for (index, ToolCall { name, arguments, .. }) in self.calls.iter().enumerate() {
            let parsed =
                if arguments.trim().is_empty() { Ok(json!({})) } else { serde_json::from_slice(arguments.as_bytes()) };
            let refusal =
                || error!(InvalidInput, "the arguments of a call to {name} are not a JSON object: {arguments:.200}");
            json["tool_calls"][index]["function"]["arguments"] =
                parsed.ok().filter(Json::is_object).ok_or_else(refusal)?;
        }
        Ok(json)
    }

    fn from_json(json: &Json) -> Option<Self> {
        let role = Role::named(json["role"].as_str()?)?;
        let text = |field: &Json| field.as_str().unwrap_or_default().to_owned();
        let call = |call: &Json| ToolCall {
            id: text(&call["id"]),
            name: text(&call["function"]["name"]),
            arguments: text(&call["function"]["arguments"]),
        };
        Some(Self {
            reasoning: text(&json["reasoning_content"]),
            calls: json["tool_calls"].as_array().into_iter().flatten().map(call).collect(),
            tool_call_id: text(&json["tool_call_id"]),
            name: text(&json["name"]),
            ..Self::plain(role, text(&json["content"]))
        })
    }

    /// What [`Self::to_json`] gave, with its images found among `raw`.
    pub(crate) fn from_saved(json: &Json, raw: &RawRows) -> Option<Self> {
        let Some(parts) = json["content"].as_array() else { return Self::from_json(json) };
        let part = |part: &Json| match part["text"].as_str() {
            Some(text) => Some(Part::Text(text.into())),
            None => {
                let rows = raw.image(|block| part["digest"] == block.digest)?;
                Some(if part["type"] == "audio" { Part::Audio(EncodedAudio(rows)) } else { Part::Image(rows) })
            }
        };
        parts.iter().map(part).collect::<Option<_>>().map(Self::user_parts)
    }
}
