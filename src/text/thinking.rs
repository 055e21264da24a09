//! How models set their reasoning apart.

use crate::jinja::{Attributed, Author};

/// Reasoning is `open label TEXT close gap`, at the start of an answer.
pub struct Thinking {
    pub open: &'static str,
    pub label: &'static str,
    pub close: &'static str,
    pub gap: &'static str,
}

pub const THINKING: [Thinking; 3] = [
    Thinking { open: "<think>", label: "\n", close: "</think>", gap: "\n\n" },
    Thinking { open: "<|channel>", label: "thought\n", close: "<channel|>", gap: "" },
    Thinking { open: "[THINK]", label: "", close: "[/THINK]", gap: "" },
];

impl Thinking {
    pub fn is_opened_by(&self, prompt: &Attributed) -> bool {
        ends_with(prompt, [self.open, self.label].concat().trim_end())
    }

    /// For the text of an assistant's message.
    pub fn is_left_open_in(&self, text: &str) -> bool {
        text.trim_start().starts_with(self.open) && !text.contains(self.close)
    }

    pub fn is_closed_by(&self, prompt: &Attributed) -> bool {
        ends_with(prompt, self.close)
    }
}

/// A message that quotes the marker does not count.
fn ends_with(prompt: &Attributed, marker: &str) -> bool {
    let text = prompt.as_str().trim_end();
    text.ends_with(marker) && prompt.least_trusted(text.len() - marker.len()..text.len()) == Author::Template
}
