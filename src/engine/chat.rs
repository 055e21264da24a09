//! Messages, and the prompt that they make.

use crate::error::{Result, ensure, error};
use crate::text::{ChatTemplate, Specials, Tokenizer};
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
}

/// Only the template can make control tokens: a message that spells one stays text.
pub fn prompt(messages: &[Message], template: &ChatTemplate, tokenizer: &Tokenizer) -> Result<Vec<u32>> {
    ensure!(!messages.is_empty(), InvalidInput, "a chat needs at least one message");
    // Unicode keeps these 32 code points out of all real text.
    let mark = ('\u{fdd0}'..='\u{fdef}').find(|&mark| messages.iter().all(|message| !message.content.contains(mark)));
    let mark =
        mark.ok_or_else(|| error!(InvalidInput, "the messages hold every noncharacter from U+FDD0 to U+FDEF"))?;
    let escaped =
        |message: &Message| json!({ "role": message.role, "content": tokenizer.escape(&message.content, mark) });
    let variables = Map::from_iter([("add_generation_prompt".to_owned(), true.into())]);
    let text = template.render(messages.iter().map(escaped).collect(), Json::Null, variables)?;
    Ok(tokenizer.with_bos(tokenizer.encode(&text, Specials::Escaped(mark))))
}
