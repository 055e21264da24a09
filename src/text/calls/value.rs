//! Rewrites one value of any dialect as compact JSON, a byte at a time.
//!
//! A grammar has shaped the bytes, so this follows their form and does not check it.

use crate::grammar::dialect::{JSON_FLAG, STRING_FLAG, Values};
use crate::grammar::kinds::Kinds;
use serde_json::Value as Json;

pub enum Step {
    More,
    Done,
    /// The byte is no part of the value.
    DoneBefore,
}

enum State {
    /// Before a value or key, or after one.
    Between,
    /// A number or a constant.
    Word,
    BareKey,
    /// A bare value that may be a string.
    Undecided(Kinds),
    /// Within the flag that says whether a string follows.
    Flag,
    /// Within the marker that opens a string.
    Opening,
    /// A string without escapes, up to `closer`.
    Raw,
    /// A Python field's string, which ends at a quote before a comma or a bracket.
    Apostrophes,
    /// A string with escapes, up to this quote.
    Quoted(u8),
}

pub struct ValueReader {
    values: Option<Values>,
    /// The marker around strings, or what ends a bare one.
    closer: Vec<u8>,
    state: State,
    /// The brackets that are open.
    open: Vec<u8>,
    expects_key: bool,
    held: Vec<u8>,
}

impl ValueReader {
    /// `kinds` are those that the schema allows. A bare string takes in its `closer`.
    pub fn new(values: Option<Values>, closer: Vec<u8>, kinds: Kinds) -> Self {
        let state = match values {
            Some(Values::Bare) if kinds.has(Kinds::STRING) => State::Undecided(kinds),
            Some(Values::Flagged) => State::Flag,
            _ => State::Between,
        };
        Self { values, closer, state, open: Vec::new(), expects_key: false, held: Vec::new() }
    }

    pub fn took_closer(&self) -> bool {
        matches!(self.values, Some(Values::Bare | Values::Flagged)) && matches!(self.state, State::Raw)
    }

    pub fn push(&mut self, byte: u8, json: &mut Vec<u8>) -> Step {
        match self.state {
            State::Between => return self.start(byte, json),
            State::Undecided(kinds) => return self.decide(kinds, byte, json),
            State::Word if is_in_word(byte) => self.held.push(byte),
            State::Word => {
                json.extend(constant(&std::mem::take(&mut self.held)));
                self.state = State::Between;
                return if self.open.is_empty() { Step::DoneBefore } else { self.start(byte, json) };
            }
            State::BareKey if byte == b':' => {
                json.extend(b"\":");
                self.state = State::Between;
                self.expects_key = false;
            }
            State::BareKey => escape(&[byte], json),
            State::Flag => {
                self.held.push(byte);
                if self.held == STRING_FLAG.as_bytes() {
                    json.push(b'"');
                    self.held.clear();
                    self.state = State::Raw;
                } else if self.held == JSON_FLAG.as_bytes() {
                    self.held.clear();
                    self.state = State::Between;
                }
            }
            State::Opening => {
                self.held.push(byte);
                if self.held.len() == self.closer.len() {
                    self.held.clear();
                    self.state = State::Raw;
                }
            }
            State::Raw => {
                self.held.push(byte);
                let text = (0..self.held.len()).take_while(|&at| !self.closer.starts_with(&self.held[at..])).count();
                escape(self.held.drain(..text).as_slice(), json);
                if self.held == self.closer {
                    return self.end_string(json);
                }
            }
            State::Apostrophes if !self.held.is_empty() && b",)".contains(&byte) => {
                json.push(b'"');
                return Step::DoneBefore;
            }
            State::Apostrophes => {
                json.append(&mut self.held);
                if byte == b'\'' { self.held.push(byte) } else { escape(&[byte], json) }
            }
            State::Quoted(_) if byte == b'\\' || !self.held.is_empty() => {
                self.held.push(byte);
                if unescape(&self.held[1..], json) {
                    self.held.clear();
                }
            }
            State::Quoted(quote) if byte == quote => return self.end_string(json),
            State::Quoted(_) => escape(&[byte], json),
        }
        Step::More
    }

    fn start(&mut self, byte: u8, json: &mut Vec<u8>) -> Step {
        let is_marker = matches!(self.values, Some(Values::Marked(_))) && self.closer.first() == Some(&byte);
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'{' | b'[' | b',' | b':' => {
                json.push(byte);
                self.open.extend(b"{[".contains(&byte).then_some(byte));
                self.expects_key = byte != b':' && self.open.last() == Some(&b'{');
            }
            b'}' | b']' => {
                json.push(byte);
                self.open.pop();
                return if self.open.is_empty() { Step::Done } else { Step::More };
            }
            b'"' | b'\'' => {
                json.push(b'"');
                self.state =
                    if byte == b'\'' && self.open.is_empty() { State::Apostrophes } else { State::Quoted(byte) };
            }
            _ => {
                self.state = match (is_marker, self.expects_key) {
                    (true, _) => State::Opening,
                    (false, true) => State::BareKey,
                    (false, false) => State::Word,
                };
                json.extend((is_marker || self.expects_key).then_some(b'"'));
                return self.push(byte, json);
            }
        }
        Step::More
    }

    /// A bare value is a string unless it starts as another kind that the schema allows.
    fn decide(&mut self, kinds: Kinds, byte: u8, json: &mut Vec<u8>) -> Step {
        let opens = |bracket, kind| self.held.is_empty() && byte == bracket && kinds.has(kind);
        let is_word = |word| serde_json::from_slice(word).is_ok_and(|word: Json| kinds.has(Kinds::of_value(&word)));
        if opens(b'[', Kinds::ARRAY) || opens(b'{', Kinds::OBJECT) {
            self.state = State::Between;
        } else if is_in_word(byte) {
            self.held.push(byte);
            return Step::More;
        } else if self.closer.first() == Some(&byte) && is_word(constant(&self.held)) {
            self.state = State::Word;
        } else {
            json.push(b'"');
            json.append(&mut self.held);
            self.state = State::Raw;
        }
        self.push(byte, json)
    }

    fn end_string(&mut self, json: &mut Vec<u8>) -> Step {
        json.push(b'"');
        self.held.clear();
        if self.open.is_empty() {
            return Step::Done;
        }
        self.state = State::Between;
        Step::More
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)
}

fn constant(word: &[u8]) -> &[u8] {
    match word {
        b"True" => b"true",
        b"False" => b"false",
        b"None" => b"null",
        other => other,
    }
}

/// Appends text to a JSON string.
pub fn escape(text: &[u8], json: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            b'"' | b'\\' => json.extend([b'\\', byte]),
            b'\n' => json.extend(b"\\n"),
            ..b' ' => json.extend(format!("\\u{byte:04x}").as_bytes()),
            _ => json.push(byte),
        }
    }
}

/// Appends what follows a backslash in JSON or Python, if it is complete.
fn unescape(sequence: &[u8], json: &mut Vec<u8>) -> bool {
    match sequence {
        [] | [b'x'] | [b'x', _] => return false,
        [b'U', digits @ ..] if digits.len() < 8 => return false,
        [b'x' | b'U', digits @ ..] => {
            let code = str::from_utf8(digits).ok().and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
            escape(code.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).as_bytes(), json);
        }
        [b'\''] => json.push(b'\''),
        _ => json.extend([b"\\", sequence].concat()),
    }
    true
}
