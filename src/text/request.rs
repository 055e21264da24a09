//! What a caller can ask of an answer's shape.

use crate::error::{Result, ensure, error};
use serde_json::{Value as Json, json};

/// The shape that an answer must have. Tokens that would break it are never drawn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Any JSON object.
    Json,
    /// JSON that this JSON Schema accepts.
    Schema(Json),
    /// Text that this regular expression matches from start to end, in the syntax of the `regex` crate.
    Regex(String),
    /// Text of this grammar, in Lark or GBNF.
    Grammar(String),
}

/// A function that the model may call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Json,
}

impl Tool {
    /// `parameters` is the JSON Schema of an object, which the arguments of every call will fit.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Json) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// From OpenAI's shape.
    pub(crate) fn from_json(json: &Json) -> Result<Self> {
        ensure!(json["type"] == "function", InvalidInput, "the type of a tool must be \"function\"");
        let function = &json["function"];
        let name = function["name"].as_str().ok_or_else(|| error!(InvalidInput, "a tool has no function.name"))?;
        let parameters = match &function["parameters"] {
            Json::Null => json!({ "type": "object", "properties": {} }),
            given => given.clone(),
        };
        Ok(Self::new(name, function["description"].as_str().unwrap_or_default(), parameters))
    }
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// It may answer, or call tools.
    #[default]
    Auto,
    /// It is not told of the tools.
    None,
    /// It calls at least one.
    Required,
    /// It calls this one, once.
    Named(String),
}
