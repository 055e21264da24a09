//! Jinja, as transformers sets it up for chat templates: Python's values and results, `trim_blocks`, `lstrip_blocks`,
//! loop controls, and a sandbox in which lists and dicts cannot change.
//!
//! A template comes with a model file, so it is untrusted: its time, memory and stack are bounded.

mod access;
mod arguments;
mod attributed;
mod budget;
mod clock;
mod expressions;
mod filters;
mod format;
mod lexer;
mod methods;
mod namespace_lists;
mod operators;
mod parse_expressions;
mod parse_statements;
mod predicates;
mod print;
mod render;
mod sequences;
mod slicing;
mod strings;
mod syntax;
mod text;
mod value;

pub use attributed::{Attributed, Author};

use crate::error::{self, ensure, error};
use serde_json::Value as Json;
use syntax::{Block, Macro};

const MAX_SOURCE_BYTES: usize = 1 << 20;

/// Why a template failed, and on which line once that is known. Boxed, to keep results small.
pub struct Failure(Box<Details>);

struct Details {
    message: String,
    line: Option<u32>,
}

type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    fn new(message: std::fmt::Arguments) -> Self {
        Self(Box::new(Details { message: message.to_string(), line: None }))
    }

    fn at(mut self, line: u32) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    /// Names the filter, method or file that failed.
    fn within(mut self, name: &str) -> Self {
        self.0.message = format!("{name}: {}", self.0.message);
        self
    }

    fn into_error(self, file: &str) -> error::Error {
        let Details { message, line } = *self.0;
        let line = line.map_or(String::new(), |line| format!(" at line {line}"));
        error!(Template, "{file} failed{line}: {message:.2000}")
    }
}

/// Makes a [`Failure`].
macro_rules! failure {
    ($($message:tt)*) => { $crate::jinja::Failure::new(format_args!($($message)*)) };
}

/// Returns a [`Failure`].
macro_rules! fail {
    ($($message:tt)*) => { return Err($crate::jinja::failure!($($message)*)) };
}

use {fail, failure};

pub struct Variable<'a> {
    pub name: &'a str,
    pub value: &'a Json,
    /// Who wrote a field of an object within the value, and all that the field holds.
    pub author: fn(&Json, &str) -> Author,
}

impl<'a> Variable<'a> {
    pub fn plain((name, value): (&'a str, &'a Json)) -> Self {
        Self { name, value, author: |_, _| Author::Template }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Chat,
    /// For source code: a line that starts with `#` is a statement, white space stays, and an undefined variable is
    /// an error.
    Code,
}

/// Parsed files, which can include each other.
pub struct Program {
    dialect: Dialect,
    files: Vec<(&'static str, Block)>,
    macros: Vec<Macro>,
}

impl Program {
    /// Each of `files` is a name and its source.
    pub fn new(dialect: Dialect, files: &[(&'static str, &str)]) -> error::Result<Self> {
        let mut program = Self { dialect, files: Vec::new(), macros: Vec::new() };
        for &(name, source) in files {
            let size = source.len();
            ensure!(size <= MAX_SOURCE_BYTES, Template, "{name} has {size} bytes, and the limit is {MAX_SOURCE_BYTES}");
            let body =
                lexer::tokens(source, dialect).and_then(|tokens| parse_statements::file(tokens, &mut program.macros));
            program.files.push((name, body.map_err(|error| error.into_error(name))?));
        }
        Ok(program)
    }

    /// Of two variables with one name, the later counts.
    pub fn render(&self, name: &str, variables: &[Variable]) -> error::Result<Attributed> {
        budget::reset();
        render::file(self, name, variables).map_err(|error| error.into_error(name))
    }

    fn file(&self, name: &str) -> Result<&Block> {
        let found = self.files.iter().find(|file| file.0 == name);
        found.map(|file| &file.1).ok_or_else(|| failure!("there is no file {name} to include"))
    }
}
