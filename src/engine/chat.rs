//! Messages, and the prompt that they make.

use super::runner::WORTH_A_CHECKPOINT;
use super::track::common_prefix;
use crate::error::{Result, ensure};
use crate::text::{ChatTemplate, Tokenizer};
use serde_json::{Map, Value as Json, json};

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: &'static str,
    content: String,
}

impl Message {
    /// Instructions for the whole chat.
    pub fn system(content: impl Into<String>) -> Self {
        Self { role: "system", content: content.into() }
    }

    /// What the user said.
    pub fn user(content: impl Into<String>) -> Self {
        Self { role: "user", content: content.into() }
    }

    /// What the model answered.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self { role: "assistant", content: content.into() }
    }

    /// What a tool returned. Like a user's message, it stays text whatever tokens it spells.
    pub fn tool(content: impl Into<String>) -> Self {
        Self { role: "tool", content: content.into() }
    }

    pub(crate) fn is_system(&self) -> bool {
        self.role == "system"
    }

    pub(crate) fn to_json(&self) -> Json {
        json!({ "role": self.role, "content": self.content })
    }

    pub(crate) fn from_json(json: &Json) -> Option<Self> {
        let role = ["system", "user", "assistant", "tool"].into_iter().find(|role| json["role"] == *role)?;
        Some(Self { role, content: json["content"].as_str()?.into() })
    }
}

/// Turns messages into tokens.
pub struct Prompter<'a> {
    pub template: &'a ChatTemplate,
    pub variables: &'a Map<String, Json>,
    pub tokenizer: &'a Tokenizer,
}

impl Prompter<'_> {
    /// Only the template can make control tokens: a message that spells one stays text.
    pub fn prompt(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let Self { template, tokenizer, .. } = self;
        ensure!(!messages.is_empty(), InvalidInput, "a chat needs at least one message");
        let mut variables = Map::from_iter([("add_generation_prompt".to_owned(), true.into())]);
        variables.extend(self.variables.clone());
        let text =
            template.render_attributed(messages.iter().map(Message::to_json).collect(), Json::Null, variables)?;
        Ok(tokenizer.with_bos(tokenizer.encode_attributed(&text)))
    }

    /// The lengths at which later prompts will part ways with the chat's `tokens`, of which `cached` need not run.
    ///
    /// Templates may rewrite an answer once another turn follows it, so this renders such prompts and compares them.
    pub fn marks(&self, messages: &[Message], tokens: &[u32], cached: usize) -> Vec<usize> {
        let shared = |before: &[Message], after: &[Message]| {
            self.prompt(&[before, after].concat()).map(|other| common_prefix(tokens, &other)).ok()
        };
        // White space at the start of an answer can merge with the token before it.
        let answered = ["x", "\n 0"].map(|answer| shared(messages, &[Message::assistant(answer), Message::user("x")]));
        let next_turn = answered.into_iter().flatten().min().unwrap_or(tokens.len());
        let may_save = |rows: &usize| *rows >= cached + WORTH_A_CHECKPOINT;
        let edited = || shared(&messages[..messages.len() - 1], &[Message::user("\u{fffc}")]);
        [Some(next_turn), may_save(&tokens.len()).then(edited).flatten().filter(may_save)]
            .into_iter()
            .flatten()
            .collect()
    }
}
