//! Writes grammars in llguidance's Lark.

use super::Result;
use super::dialect::ID;
use serde_json::{Map, Value as Json};

/// Schemas that refer to each other are written out more than once.
const MAX_BYTES: usize = 8 << 20;

pub const ANY_TEXT: &str = "/(?s:.*)/";

pub struct Lark<'a> {
    /// The ids of the markers that are single tokens.
    tokens: &'a Map<String, Json>,
    source: String,
    names: usize,
}

impl<'a> Lark<'a> {
    pub fn new(tokens: &'a Map<String, Json>) -> Self {
        Self { tokens, source: String::new(), names: 0 }
    }

    /// For a rule that is defined later.
    pub fn name(&mut self) -> String {
        self.names += 1;
        format!("r{}", self.names)
    }

    pub fn define(&mut self, name: &str, body: &str) -> Result<()> {
        self.source += &format!("{name}: {}\n", if body.trim().is_empty() { "\"\"" } else { body });
        match self.source.len() {
            ..=MAX_BYTES => Ok(()),
            _ => Err(format!("the grammar would have over {MAX_BYTES} bytes")),
        }
    }

    pub fn rule(&mut self, body: &str) -> Result<String> {
        let name = self.name();
        self.define(&name, body).map(|()| name)
    }

    /// A terminal, which is matched as one regular expression.
    pub fn terminal(&mut self, body: &str) -> Result<String> {
        let name = self.name().to_uppercase();
        self.define(&name, body).map(|()| name)
    }

    /// A terminal that ends at its first match.
    pub fn shortest(&mut self, body: &str) -> Result<String> {
        let name = self.name();
        self.define(&format!("{name}[lazy]"), body).map(|()| name)
    }

    pub fn token(&self, marker: &str) -> Option<String> {
        self.tokens.get(marker).map(|id| format!("<[{id}]>"))
    }

    /// A dialect's own text, in which markers are tokens.
    pub fn markup(&self, text: &str) -> String {
        let found = self.tokens.iter().find_map(|(marker, id)| Some((text.split_once(marker)?, id)));
        match (found, text.split_once(ID)) {
            (Some(((before, after), id)), _) => format!("{} <[{id}]> {}", self.markup(before), self.markup(after)),
            (None, Some((before, after))) => format!("{} /[0-9A-Za-z]{{1,16}}/ {}", literal(before), literal(after)),
            (None, None) => literal(text),
        }
    }

    /// The text before its first token, and the rest.
    pub fn split_at_first_token<'t>(&self, text: &'t str) -> (&'t str, &'t str) {
        text.split_at(self.tokens.keys().filter_map(|marker| text.find(marker)).min().unwrap_or(text.len()))
    }

    /// The text up to the end of its last token, and the rest.
    pub fn split_after_last_token<'t>(&self, text: &'t str) -> (&'t str, &'t str) {
        let ends = self.tokens.keys().filter_map(|marker| Some(text.rfind(marker)? + marker.len()));
        text.split_at(ends.max().unwrap_or(0))
    }

    pub fn finish(self) -> String {
        self.source
    }
}

pub fn literal(text: &str) -> String {
    Json::from(text).to_string().replace('\x7f', "\\u007f")
}

pub fn choice(options: impl IntoIterator<Item = String>) -> String {
    format!("({})", Vec::from_iter(options).join(" | "))
}

/// `\d` and `\w` are ASCII, as in JavaScript. Otherwise a model could answer in the digits of any script.
pub fn regex(pattern: &str) -> Result<String> {
    if pattern.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
        return Err("it ends with a backslash".into());
    }
    Ok(format!("/{}/", llguidance::regex_to_lark(pattern, "dw")))
}
