//! Turns the tokens of an answer into its pieces.

use super::{TextStream, Tokenizer};

/// A piece of an answer. Its strings are whole characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Piece {
    /// More of the answer itself.
    Text(String),
    /// More of the reasoning that comes before it.
    Reasoning(String),
    /// A call begins.
    ToolCall {
        /// Calls count from 0.
        index: usize,
        /// The tool's name.
        name: String,
    },
    /// More of a call's arguments, which together are a JSON object.
    Arguments {
        /// That of its [`Piece::ToolCall`].
        index: usize,
        /// The next part of the JSON.
        text: String,
    },
}

pub struct Reply {
    text: TextStream,
    ready: Vec<Piece>,
}

impl Reply {
    pub fn new(text: TextStream) -> Self {
        Self { text, ready: Vec::new() }
    }

    pub fn push(&mut self, tokenizer: &Tokenizer, token: u32) {
        let text = self.text.push(tokenizer.bytes(token));
        self.ready.extend((!text.is_empty()).then_some(Piece::Text(text)));
    }

    /// Lets go of what was held back.
    pub fn finish(&mut self) {
        let text = self.text.finish();
        self.ready.extend((!text.is_empty()).then_some(Piece::Text(text)));
    }

    /// What is ready, in order.
    pub fn take(&mut self) -> Vec<Piece> {
        std::mem::take(&mut self.ready)
    }

    /// Whether a stop string was met.
    pub fn stopped(&self) -> bool {
        self.text.stopped()
    }

    pub fn called_tools(&self) -> bool {
        false
    }

    /// The bytes that tokens printed and that will never be in a [`Piece::Text`].
    #[allow(dead_code, reason = "only the npm package asks for this")]
    pub fn dropped(&self) -> usize {
        self.text.dropped()
    }
}
