//! What a caller can ask of an answer's shape.

use crate::error::{Result, ensure, error};
use crate::grammar::dialect::is_in_name;
use serde_json::{Map, Value as Json, json};

const MAX_TOOLS: usize = 128;
const MAX_NAME_BYTES: usize = 64;

/// The shape that an answer must have. Tokens that would break it are never drawn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Any JSON object.
    Json,
    /// JSON that this JSON Schema accepts. What no grammar can enforce is relaxed, with a notice.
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
    /// Its calls are checked, whatever the request's own `strict` says.
    pub(crate) strict: bool,
}

impl Tool {
    /// `parameters` is the JSON Schema of an object, which the arguments of every call will fit.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Json) -> Self {
        Self { name: name.into(), description: description.into(), parameters, strict: false }
    }

    /// In OpenAI's shape, which templates expect.
    pub(crate) fn to_json(&self) -> Json {
        let function = json!({ "name": self.name, "description": self.description, "parameters": self.parameters });
        json!({ "type": "function", "function": function })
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
        let tool = Self::new(name, function["description"].as_str().unwrap_or_default(), parameters);
        Ok(Self { strict: function["strict"] == true, ..tool })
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

/// The part of a request that concerns its text.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub stop: &'a [String],
    pub format: Option<&'a Format>,
    pub tools: &'a [Tool],
    pub tool_choice: &'a ToolChoice,
    pub parallel_tool_calls: bool,
    pub reasoning: Option<bool>,
    /// One of OpenAI's levels.
    pub reasoning_effort: Option<&'a str>,
    pub variables: &'a Map<String, Json>,
    pub strict: bool,
    pub continue_final_message: bool,
}

impl<'a> Request<'a> {
    /// Refuses what makes no sense, whatever the model.
    pub fn check(&self) -> Result<()> {
        let count = self.tools.len();
        ensure!(count <= MAX_TOOLS, InvalidInput, "there are {count} tools, and the limit is {MAX_TOOLS}");
        for (index, Tool { name, .. }) in self.tools.iter().enumerate() {
            ensure!(
                (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_in_name),
                InvalidInput,
                "a tool's name must be 1 to {MAX_NAME_BYTES} letters, digits, dots, dashes and underscores, not \"{name:.80}\""
            );
            ensure!(
                self.tools[..index].iter().all(|tool| tool.name != *name),
                InvalidInput,
                "two tools are named {name}"
            );
        }
        if let ToolChoice::Named(name) = self.tool_choice {
            ensure!(
                !self.callable().is_empty(),
                InvalidInput,
                "the tool choice names {name:.80}, and no tool has that name"
            );
        }
        ensure!(count > 0 || !self.must_call(), InvalidInput, "a tool call is required, and there are no tools");
        Ok(())
    }

    /// The tools that the prompt lists.
    pub fn listed(&self) -> &'a [Tool] {
        if *self.tool_choice == ToolChoice::None { &[] } else { self.tools }
    }

    pub fn callable(&self) -> &'a [Tool] {
        let ToolChoice::Named(name) = self.tool_choice else { return self.listed() };
        self.tools.iter().find(|tool| tool.name == *name).map(std::slice::from_ref).unwrap_or_default()
    }

    pub fn must_call(&self) -> bool {
        matches!(self.tool_choice, ToolChoice::Required | ToolChoice::Named(_))
    }
}
