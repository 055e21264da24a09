//! Follows a compiled grammar token by token.

use super::about::About;
use super::{Result, cause, gbnf, validate};
use serde_json::{Map, Value as Json};
use std::collections::BTreeSet;

const DEAD_END: &str = "no token can come next";

pub enum Engine {
    Llguidance(Box<llguidance::Matcher>),
    Gbnf(Box<gbnf::Matcher>),
}

pub struct Parser {
    engine: Engine,
    pub about: About,
    /// The strict schemas that were relaxed, by their tool. A format's has an empty name.
    to_check: Map<String, Json>,
}

impl Parser {
    pub(super) fn new(engine: Engine) -> Result<Self> {
        let mut parser = Self { engine, about: About::default(), to_check: Map::new() };
        // A grammar that no text fits shows only now.
        match parser.mask() {
            Err(cause) if cause == DEAD_END => Err("no text fits it".into()),
            result => result.map(|_| parser),
        }
    }

    /// `relaxed` names what the grammar does not enforce of the schema of the tool `name`, or of the format.
    pub(super) fn note_relaxed(&mut self, name: &str, schema: &Json, relaxed: &BTreeSet<String>, is_strict: bool) {
        if relaxed.is_empty() {
            return;
        }
        let whose = if name.is_empty() { "the JSON schema".into() } else { format!("the schema of the tool {name}") };
        let remedy = if is_strict { "the finished value is checked" } else { "strict checks the finished value" };
        let parts = Vec::from_iter(relaxed.iter().map(String::as_str)).join(", ");
        self.about.notices.push(format!("no grammar can enforce these parts of {whose}: {parts:.600}; {remedy}"));
        if is_strict {
            self.to_check.insert(name.into(), schema.clone());
        }
    }

    /// A bit for each token.
    pub fn mask(&mut self) -> Result<Vec<u32>> {
        let mask = match &mut self.engine {
            Engine::Llguidance(matcher) => match matcher.compute_mask_or_eos().map_err(cause) {
                Err(cause) if cause == "NoExtensionBias" => Vec::new(),
                result => result?.as_slice().to_vec(),
            },
            Engine::Gbnf(matcher) => matcher.mask()?,
        };
        if mask.iter().all(|&word| word == 0) { Err(DEAD_END.into()) } else { Ok(mask) }
    }

    /// Whether all of them fit.
    pub fn consume(&mut self, tokens: &[u32]) -> Result<bool> {
        match &mut self.engine {
            Engine::Llguidance(matcher) => Ok(matcher.try_consume_tokens(tokens).map_err(cause)? == tokens.len()),
            Engine::Gbnf(matcher) => matcher.consume(tokens),
        }
    }

    /// Whether the text may end after these. They are not consumed. Only the grammar of calls is asked.
    pub fn accepts(&mut self, tokens: &[u32]) -> Result<bool> {
        let Engine::Llguidance(matcher) = &self.engine else { return Ok(false) };
        let mut copy = matcher.deep_clone();
        Ok(copy.try_consume_tokens(tokens).map_err(cause)? == tokens.len() && copy.is_accepting().map_err(cause)?)
    }

    pub fn take_forced(&mut self) -> Result<Vec<u32>> {
        match &mut self.engine {
            Engine::Llguidance(matcher) => {
                let tokens = if matcher.is_stopped() { Vec::new() } else { matcher.consume_ff_tokens() };
                matcher.get_error().map_or(Ok(tokens), |error| Err(cause(error)))
            }
            Engine::Gbnf(matcher) => matcher.take_forced(),
        }
    }

    /// Says how a finished value breaks the strict schema of that name. A text that was cut short is not judged.
    pub fn check(&mut self, name: &str, json: &str) -> Result<()> {
        match (self.to_check.get(name), serde_json::from_str(json)) {
            (Some(schema), Ok(value)) => validate::check(&value, schema),
            _ => Ok(()),
        }
    }
}
