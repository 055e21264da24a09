//! Turns the tokens of an answer into its pieces.

use super::calls::{CallReader, Found};
use super::sections::{Section, Sections};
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
    sections: Sections,
    calls: Option<CallReader>,
    /// The bytes that the tokens have printed.
    printed: usize,
    pieces: Pieces,
}

struct Pieces {
    /// Stop strings apply to this alone.
    text: TextStream,
    text_bytes: usize,
    /// Reasoning, and then arguments.
    other: TextStream,
    calls: usize,
    ready: Vec<Piece>,
}

impl Reply {
    pub(super) fn new(sections: Sections, calls: Option<CallReader>, text: TextStream) -> Self {
        let pieces = Pieces { text, text_bytes: 0, other: TextStream::new(&[]), calls: 0, ready: Vec::new() };
        Self { sections, calls, printed: 0, pieces }
    }

    pub fn push(&mut self, tokenizer: &Tokenizer, token: u32) {
        self.printed += tokenizer.bytes(token).len();
        let bytes = self.sections.layout.markers.of_token(tokenizer, token);
        self.read(|sections, out| sections.push(&bytes, out));
    }

    /// Takes the end of the reasoning for calls, from where [`Matcher::calls_in_reasoning`](super::Matcher) has found.
    pub fn start_calls(&mut self, at: usize) {
        self.read(|sections, out| sections.start_calls(at, out));
    }

    /// Flushes what was held back.
    pub fn finish(&mut self) {
        self.read(Sections::finish);
        self.pieces.end_reasoning();
        let text = self.pieces.text.finish();
        self.pieces.emit(Piece::Text(text));
    }

    fn read(&mut self, cut: impl FnOnce(&mut Sections, &mut dyn FnMut(Section, &[u8]))) {
        let layout = self.sections.layout.clone();
        let pieces = &mut self.pieces;
        cut(&mut self.sections, &mut |section, bytes| match (section, &mut self.calls) {
            _ if bytes.is_empty() || pieces.text.stopped() => {}
            (Section::Calls, Some(calls)) => {
                calls.push(&layout.markers, bytes, &mut |found| pieces.add_to_calls(found))
            }
            (Section::Reasoning, _) => {
                let text = pieces.other.push(&layout.markers.printed(bytes));
                pieces.emit(Piece::Reasoning(text));
            }
            _ => pieces.add_text(&layout.markers.printed(bytes)),
        });
    }

    /// What is ready, in order.
    pub fn take(&mut self) -> Vec<Piece> {
        std::mem::take(&mut self.pieces.ready)
    }

    /// Whether a stop string was met.
    pub fn stopped(&self) -> bool {
        self.pieces.text.stopped()
    }

    pub fn called_tools(&self) -> bool {
        self.pieces.calls > 0
    }

    /// The bytes that tokens printed and that will never be in a [`Piece::Text`].
    pub fn dropped(&self) -> usize {
        let held = self.sections.layout.markers.printed(self.sections.held()).len();
        self.printed - held - self.pieces.text_bytes + self.pieces.text.dropped()
    }
}

impl Pieces {
    fn add_text(&mut self, bytes: &[u8]) {
        self.end_reasoning();
        self.text_bytes += bytes.len();
        let text = self.text.push(bytes);
        self.emit(Piece::Text(text));
    }

    fn add_to_calls(&mut self, found: Found) {
        match found {
            Found::Call(name) => {
                self.end_reasoning();
                let text = self.text.finish();
                self.emit(Piece::Text(text));
                self.emit(Piece::ToolCall { index: self.calls, name: name.into() });
                self.calls += 1;
            }
            Found::Json(json) => {
                let text = self.other.push(json);
                self.emit(Piece::Arguments { index: self.calls.saturating_sub(1), text });
            }
        }
    }

    /// It may have stopped within a character.
    fn end_reasoning(&mut self) {
        if self.calls == 0 {
            let text = self.other.finish();
            self.emit(Piece::Reasoning(text));
        }
    }

    fn emit(&mut self, piece: Piece) {
        match (self.ready.last_mut(), piece) {
            (_, Piece::Text(text) | Piece::Reasoning(text) | Piece::Arguments { text, .. }) if text.is_empty() => {}
            (Some(Piece::Text(last)), Piece::Text(text))
            | (Some(Piece::Reasoning(last)), Piece::Reasoning(text))
            | (Some(Piece::Arguments { text: last, .. }), Piece::Arguments { text, .. }) => *last += &text,
            (_, piece) => self.ready.push(piece),
        }
    }
}
