//! Reads calls in any dialect, a byte at a time, and gives their arguments as JSON.

use super::value::{Step, ValueReader, escape};
use crate::grammar::dialect::{Dialect, Fields, ID, Values, is_in_name};
use crate::grammar::kinds::Kinds;
use crate::text::Tool;
use crate::text::markers::Markers;
use serde_json::Value as Json;

pub enum Found<'a> {
    Call(&'a str),
    Json(&'a [u8]),
}

/// What follows a piece of markup.
#[derive(Clone, Copy)]
enum Next {
    Name,
    Arguments,
    Key,
    AnotherField,
    AnotherCall,
}

enum State {
    /// One of these comes next, and the first that fits counts. If none does, the calls are over.
    Markup(Vec<(Vec<u8>, Next)>),
    Name,
    /// Up to these bytes.
    Key(Vec<u8>),
    Value(ValueReader),
}

pub struct CallReader {
    dialect: &'static Dialect,
    tools: Vec<Tool>,
    /// The tool of the call being read.
    tool: Option<usize>,
    fields: usize,
    state: State,
    held: Vec<u8>,
}

impl CallReader {
    pub fn new(dialect: &'static Dialect, tools: Vec<Tool>, markers: &Markers) -> Self {
        let state = State::Markup(dialect.starts.iter().map(|start| (markers.of_markup(start), Next::Name)).collect());
        Self { dialect, tools, tool: None, fields: 0, state, held: Vec::new() }
    }

    pub fn push(&mut self, markers: &Markers, bytes: &[u8], found: &mut dyn FnMut(Found)) {
        for &byte in bytes {
            let mut json = Vec::new();
            self.step(markers, byte, &mut json, found);
            found(Found::Json(&json));
        }
    }

    fn step(&mut self, markers: &Markers, byte: u8, json: &mut Vec<u8>, found: &mut dyn FnMut(Found)) {
        let fields = self.dialect.fields.as_ref();
        let unconsumed = match &mut self.state {
            State::Markup(options) => {
                if options.iter().any(|(text, _)| text.get(self.held.len()) == Some(&(ID as u8))) {
                    if byte.is_ascii_alphanumeric() {
                        return;
                    }
                    self.held.push(ID as u8);
                }
                self.held.push(byte);
                options.retain(|(text, _)| text.starts_with(&self.held) || self.held.starts_with(text));
                let Some((text, next)) = options.first().filter(|option| self.held.starts_with(&option.0)) else {
                    return;
                };
                let rest = self.held.split_off(text.len());
                let next = *next;
                self.held.clear();
                self.enter(markers, next, json);
                rest
            }
            State::Name if is_in_name(byte) => return self.held.push(byte),
            State::Name => {
                let name = String::from_utf8_lossy(&std::mem::take(&mut self.held)).into_owned();
                self.tool = self.tools.iter().position(|tool| tool.name == name);
                self.fields = 0;
                found(Found::Call(&name));
                let after_names = self.dialect.after_names().map(|text| (markers.of_markup(text), Next::Arguments));
                self.state = State::Markup(after_names.collect());
                vec![byte]
            }
            State::Key(after_key) => {
                self.held.push(byte);
                let Some(fields) = fields.filter(|_| self.held.ends_with(after_key)) else { return };
                self.held.truncate(self.held.len() - after_key.len());
                return self.start_field(markers, fields, json);
            }
            State::Value(value) => {
                let unconsumed = match value.push(byte, json) {
                    Step::More => return,
                    Step::Done => Vec::new(),
                    Step::DoneBefore => vec![byte],
                };
                match fields {
                    None => self.await_call(markers),
                    Some(fields) if value.took_closer() || fields.after_value.is_empty() => {
                        self.await_field(markers, fields)
                    }
                    Some(fields) => {
                        self.state = State::Markup(vec![(markers.of_markup(fields.after_value), Next::AnotherField)])
                    }
                }
                unconsumed
            }
        };
        for byte in unconsumed {
            self.step(markers, byte, json, found);
        }
    }

    fn enter(&mut self, markers: &Markers, next: Next, json: &mut Vec<u8>) {
        match (next, &self.dialect.fields) {
            (Next::Name, _) => self.state = State::Name,
            (Next::Key, Some(fields)) => self.state = State::Key(markers.of_markup(fields.after_key)),
            (Next::AnotherCall, _) => {
                json.push(b'}');
                self.await_call(markers);
            }
            (Next::Arguments | Next::AnotherField, Some(fields)) => {
                if self.fields == 0 {
                    json.push(b'{');
                }
                self.await_field(markers, fields);
            }
            (_, None) => self.state = State::Value(ValueReader::new(None, Vec::new(), Kinds::OBJECT)),
        }
    }

    fn await_call(&mut self, markers: &Markers) {
        self.state =
            State::Markup(Vec::from_iter(self.dialect.between.map(|text| (markers.of_markup(text), Next::Name))));
    }

    fn await_field(&mut self, markers: &Markers, fields: &Fields) {
        let next = [if self.fields == 0 { "" } else { fields.comma }, fields.before_key].concat();
        let options = [(fields.close, Next::AnotherCall), (&next, Next::Key)];
        self.state = State::Markup(options.map(|(text, next)| (markers.of_markup(text), next)).into());
    }

    fn start_field(&mut self, markers: &Markers, fields: &Fields, json: &mut Vec<u8>) {
        let key = std::mem::take(&mut self.held);
        json.extend(if self.fields == 0 { "\"" } else { ",\"" }.as_bytes());
        escape(&key, json);
        json.extend(b"\":");
        self.fields += 1;
        let schema = self.tool.map_or(&Json::Null, |tool| &self.tools[tool].parameters);
        let kinds = Kinds::of_field(schema, &String::from_utf8_lossy(&key));
        let closer = if let Values::Marked(marker) = fields.values { marker } else { fields.after_value };
        self.state = State::Value(ValueReader::new(Some(fields.values), markers.of_markup(closer), kinds));
    }
}
