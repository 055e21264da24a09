//! From a request to its prompt, and to what reads and constrains the answer.

use super::calls::{CallReader, ToolStyle};
use super::harmony::{self, Headers};
use super::markers::Markers;
use super::placeholders::Placeholders;
use super::sections::{Layout, Section, Sections};
use super::thinking::{THINKING, Thinking};
use super::{ChatTemplate, Grammars, Matcher, Reply, Request, TextStream, Tokenizer, Tool, ToolChoice};
use crate::error::{Result, bail, ensure};
use crate::grammar::dialect::{Dialect, HARMONY};
use crate::jinja::{Attributed, Author};
use serde_json::{Map, Value as Json, json};
use std::sync::Arc;

pub struct Conversation<'a> {
    template: &'a ChatTemplate,
    pub tokenizer: &'a Arc<Tokenizer>,
    request: Request<'a>,
    style: Option<ToolStyle>,
    thinking: Option<&'static Thinking>,
    is_harmony: bool,
}

impl<'a> Conversation<'a> {
    /// `has_calls` says whether an earlier message holds any.
    pub fn new(
        template: &'a ChatTemplate,
        tokenizer: &'a Arc<Tokenizer>,
        request: Request<'a>,
        has_calls: bool,
    ) -> Result<Self> {
        request.check()?;
        let has_tools = !request.listed().is_empty();
        let style = (has_tools || has_calls).then(|| ToolStyle::of(template));
        let mentioned = THINKING
            .iter()
            .find(|thinking| [thinking.open, thinking.close].iter().any(|marker| template.mentions(marker)));
        let thinking =
            mentioned.or_else(|| THINKING.iter().find(|thinking| tokenizer.marker(thinking.close).is_some()));
        let is_harmony = harmony::is_used(template, tokenizer);
        Ok(Self { template, tokenizer, request, style, thinking: thinking.filter(|_| !is_harmony), is_harmony })
    }

    /// What the user should know of how the prompt is made.
    pub fn notices(&self) -> Vec<String> {
        const GENERIC: &str = "the model's chat template has no tools in a known format, so they are described in a \
                               generic one, which the model may not have been trained on";
        let is_generic = self.style.is_some_and(|style| style.is_generic);
        self.template.notice.clone().into_iter().chain(is_generic.then(|| GENERIC.into())).collect()
    }

    /// The arguments of the messages' calls are objects.
    pub fn prompt(&self, messages: Vec<Json>) -> Result<Attributed> {
        if self.request.continue_final_message {
            return self.open_ended_prompt(messages);
        }
        let mut prompt = self.render(messages, true)?;
        // Some templates have no switch, and always open the reasoning.
        if let (Some(false), Some(thinking)) = (self.request.reasoning, self.thinking)
            && thinking.is_opened_by(&prompt)
        {
            prompt.push(&["\n", thinking.close, thinking.gap].concat(), Author::Template);
        }
        if self.is_harmony && self.request.reasoning == Some(false) {
            prompt.push(harmony::NO_REASONING, Author::Template);
        }
        Ok(prompt)
    }

    /// It ends with the text of the last message.
    fn open_ended_prompt(&self, mut messages: Vec<Json>) -> Result<Attributed> {
        let last = messages.last_mut().filter(|last| last["role"] == "assistant" && last.get("tool_calls").is_none());
        let Some(Json::String(text)) = last.map(|last| &mut last["content"]) else {
            bail!(InvalidInput, "continue_final_message needs a last message of the assistant's, without tool calls");
        };
        let end = Placeholders::new().add(Attributed::default());
        *text += &end;
        let whole = self.render(messages, false)?;
        let Some(length) = whole.as_str().rfind(&end) else {
            bail!(Template, "the chat template leaves out the last message, so that cannot be continued");
        };
        let mut prompt = Attributed::default();
        prompt.extend(&whole, length);
        Ok(prompt)
    }

    fn render(&self, messages: Vec<Json>, opens_answer: bool) -> Result<Attributed> {
        let mut variables = Map::from_iter([("add_generation_prompt".to_owned(), opens_answer.into())]);
        if let Some(is_on) = self.request.reasoning {
            variables.extend(["enable_thinking", "thinking"].map(|name| (name.to_owned(), is_on.into())));
        }
        if let Some(level) = self.request.reasoning_effort.filter(|_| self.is_harmony) {
            variables.insert("reasoning_effort".into(), harmony::effort(level).into());
        }
        variables.extend(self.request.variables.clone());
        let render = |messages: Vec<Json>, tools| self.template.render_attributed(messages.into(), tools, variables);
        match &self.style {
            Some(style) => style.render(messages, self.request.listed(), render),
            None => render(messages, Json::Null),
        }
    }

    /// `begun` is the text of a last message that the answer goes on from.
    pub fn answer(
        &self,
        prompt: &Attributed,
        begun: Option<&str>,
        grammars: &mut Grammars,
    ) -> Result<(Reply, Option<Matcher>)> {
        let Self { tokenizer, request, .. } = *self;
        let begun = begun.filter(|text| !text.is_empty());
        let format = request.format.filter(|_| !request.must_call());
        let text_parser = format.map(|format| grammars.of_format(tokenizer, format, request.strict)).transpose()?;
        let is_constrained = format.is_some() || request.must_call();
        let starts_reasoning = self.thinking.is_some_and(|thinking| {
            thinking.is_opened_by(prompt) || begun.is_some_and(|text| thinking.is_left_open_in(text))
        });
        let thinking = self.thinking.filter(|thinking| {
            // Under a grammar, only a token of its own tells the opening from the start of the text.
            let may_open =
                !is_constrained || (request.reasoning != Some(false) && tokenizer.marker(thinking.open).is_some());
            starts_reasoning || (may_open && begun.is_none() && !thinking.is_closed_by(prompt))
        });
        let close = thinking.and_then(|thinking| tokenizer.marker(thinking.close));
        let parses_reasoning =
            close.zip(text_parser.as_ref()).is_some_and(|(close, parser)| parser.about.named_tokens.contains(&close));

        let tools = request.callable();
        let own_dialect = |style: ToolStyle| if self.is_harmony { &HARMONY } else { style.dialect };
        let dialect = self.style.map(own_dialect).filter(|_| !tools.is_empty());
        let names = thinking.into_iter().flat_map(|thinking| [thinking.open, thinking.close]);
        let marked = if self.is_harmony { Some(&HARMONY) } else { dialect };
        let markers =
            Markers::new(tokenizer, names.chain(marked.into_iter().flat_map(|dialect| dialect.markers).copied()));
        let first_section = if request.continue_final_message { Section::Text } else { Section::Header };
        let headers = (self.is_harmony && is_constrained)
            .then(|| Headers::new(tokenizer, request.reasoning != Some(false), format.is_some(), dialect.is_some()));
        let call_parser =
            dialect.map(|dialect| grammars.parser(tokenizer, &self.call_grammar(dialect, &markers))).transpose()?;
        let calls = dialect.map(|dialect| CallReader::new(dialect, tools.to_vec(), &markers));
        let triggers = dialect.map(|dialect| triggers(dialect, tools, &markers)).unwrap_or_default();
        let calls_come_first = is_constrained || dialect.is_some_and(|dialect| dialect.trigger.is_none());
        let sections = Sections::new(Layout {
            markers,
            thinking,
            harmony: self.is_harmony.then_some(first_section),
            starts_reasoning,
            triggers,
            calls_come_first,
            is_constrained,
            parses_reasoning,
        });
        let mut matcher = (is_constrained || dialect.is_some())
            .then(|| Matcher::new(tokenizer.clone(), Tokenizer::ends_turn, sections.clone(), text_parser, call_parser));
        if let Some(matcher) = &mut matcher {
            matcher.headers = headers;
        }
        if let (Some(text), Some(matcher), false) = (begun, &mut matcher, starts_reasoning) {
            matcher.go_on_from(text)?;
        }
        // Unless it goes on from one, an answer is a text of its own.
        let before = tokenizer.encode_text(begun.unwrap_or_default());
        Ok((Reply::new(sections, calls, stream(tokenizer, &before, &request)), matcher))
    }

    /// The request from which the grammar of the tool calls is compiled.
    fn call_grammar(&self, dialect: &Dialect, markers: &Markers) -> Json {
        let tools = self.request.callable();
        let strict = tools.iter().filter(|tool| tool.strict || self.request.strict);
        json!({ "calls": {
            "dialect": dialect.name,
            "markers": Map::from_iter(markers.tokens().map(|(name, token)| (name.to_owned(), token.into()))),
            "tools": Map::from_iter(tools.iter().map(|tool| (tool.name.clone(), tool.parameters.clone()))),
            "strict": Json::from_iter(strict.map(|tool| tool.name.as_str())),
            "parallel": self.request.parallel_tool_calls && !matches!(self.request.tool_choice, ToolChoice::Named(_)),
        } })
    }
}

/// For text that goes on from `before` with no template, and so has neither reasoning nor calls.
pub fn continuation(
    tokenizer: &Arc<Tokenizer>,
    before: &[u32],
    request: Request,
    grammars: &mut Grammars,
) -> Result<(Reply, Option<Matcher>)> {
    request.check()?;
    ensure!(request.listed().is_empty(), InvalidInput, "tools need a chat, whose template lists them");
    let parser = request.format.map(|format| grammars.of_format(tokenizer, format, request.strict)).transpose()?;
    let sections = Sections::new(Layout { is_constrained: parser.is_some(), ..Layout::default() });
    let matcher = parser
        .map(|parser| Matcher::new(tokenizer.clone(), Tokenizer::ends_text, sections.clone(), Some(parser), None));
    Ok((Reply::new(sections, None, stream(tokenizer, before, &request)), matcher))
}

/// A space at the start of a format's text is part of it.
fn stream(tokenizer: &Tokenizer, before: &[u32], request: &Request) -> TextStream {
    if request.format.is_some() { TextStream::new(request.stop) } else { tokenizer.stream(before, request.stop) }
}

/// Without a marker, only a tool's name tells a call from an answer in JSON.
fn triggers(dialect: &Dialect, tools: &[Tool], markers: &Markers) -> Vec<Vec<u8>> {
    if let Some(trigger) = dialect.trigger {
        return vec![markers.of_markup(trigger)];
    }
    // Up to the next space, where a token ends in any case.
    let after = dialect.after_name.split(' ').next().unwrap_or_default();
    let heads =
        dialect.starts.iter().flat_map(|start| tools.iter().map(move |tool| [start, &*tool.name, after].concat()));
    heads.map(|head| markers.of_markup(&head)).collect()
}
