//! Tells a chat template's dialect, and fits a chat's tools, calls and results to what the template can render.

use super::generic;
use crate::error::Result;
use crate::grammar::dialect::{DIALECTS, Dialect, GEMMA4, HARMONY, HERMES, ID, KIMI, LFM2};
use crate::jinja::Attributed;
use crate::text::placeholders::Placeholders;
use crate::text::{ChatTemplate, Tool};
use serde_json::{Map, Value as Json, json};
use std::collections::VecDeque;

#[derive(Clone, Copy)]
pub struct ToolStyle {
    pub dialect: &'static Dialect,
    form: Form,
    lists_tools: bool,
    /// LFM2's first template lists tools and takes results, but leaves calls out.
    renders_calls: bool,
    /// The template has nothing for tools, or a format that is not known.
    pub is_generic: bool,
    takes_system_message: bool,
}

/// How a template wants earlier calls.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Usual,
    /// Kimi's writes the id alone, which has to hold the name.
    NamedIds,
    /// DeepSeek's join the arguments to their text as a string.
    TextArguments,
    /// DeepSeek R1's also renders calls only where the content is null.
    TextArgumentsAlone,
}

impl ToolStyle {
    /// By how the template renders a call. Its text alone would not do: other dialects use the same tags.
    pub fn of(template: &ChatTemplate) -> Self {
        let tools =
            json!([Tool::new("listed_tool", "It is listed.", json!({ "type": "object", "properties": {} })).to_json()]);
        let render =
            |messages: Vec<Json>| template.render(messages.into(), tools.clone(), Map::new()).unwrap_or_default();
        let question = json!({ "role": "user", "content": "?" });
        let call =
            json!({ "id": "call00001", "type": "function", "function": { "name": "called", "arguments": { "a": 1 } } });
        let chat = vec![
            question.clone(),
            json!({ "role": "assistant", "content": "", "tool_calls": [call] }),
            json!({ "role": "tool", "tool_call_id": "call00001", "name": "called", "content": "1" }),
        ];
        let takes_system_message =
            render(vec![json!({ "role": "system", "content": "given_text" }), question.clone()]).contains("given_text");
        let generic = Self {
            dialect: &HERMES,
            form: Form::Usual,
            lists_tools: false,
            renders_calls: false,
            is_generic: true,
            takes_system_message,
        };
        for form in [Form::Usual, Form::NamedIds, Form::TextArguments, Form::TextArgumentsAlone] {
            let mut messages = chat.clone();
            form.apply(&mut messages);
            let text = render(messages);
            let own = Self { form, lists_tools: text.contains("listed_tool"), is_generic: false, ..generic };
            if let Some(dialect) = DIALECTS.into_iter().find(|dialect| writes_call(&text, dialect)) {
                return Self { dialect, renders_calls: true, ..own };
            } else if text.contains("List of tools: ") {
                return Self { dialect: &LFM2, ..own };
            }
        }
        generic
    }

    /// The prompt that `render` makes of the messages and the template's `tools`, with all tools and calls in it.
    pub fn render(
        &self,
        mut messages: Vec<Json>,
        tools: &[Tool],
        render: impl FnOnce(Vec<Json>, Json) -> Result<Attributed>,
    ) -> Result<Attributed> {
        let mut placeholders = Placeholders::new();
        self.form.apply(&mut messages);
        if self.dialect.name.starts_with("Mistral") {
            // Its templates raise an error for any id but nine letters and digits.
            rename_calls(&mut messages, |index, _| format!("call{index:05}"));
        } else if self.dialect.name == KIMI.name {
            Form::NamedIds.apply(&mut messages);
        } else if self.dialect.name == HARMONY.name {
            messages = one_call_a_message(messages);
        }
        for message in messages.iter_mut().filter(|message| message.get("tool_calls").is_some()) {
            if self.dialect.name == GEMMA4.name {
                // Its template would put the text after the results, and end the turn that the model is to go on with.
                message["content"] = "".into();
            } else if !self.renders_calls {
                let calls = placeholders.add(generic::calls(&message["tool_calls"], self.dialect));
                let text = message["content"].as_str().unwrap_or_default();
                let gap = if self.is_generic && !text.is_empty() { "\n" } else { "" };
                message["content"] = [text, gap, &calls].concat().into();
                message.as_object_mut().map(|fields| fields.shift_remove("tool_calls"));
            }
        }
        if self.is_generic {
            messages = generic::results_as_turns(messages);
        }
        let mut listed = Json::Null;
        if !tools.is_empty() && self.lists_tools {
            listed = tools.iter().map(Tool::to_json).collect();
        } else if !tools.is_empty() {
            self.add_instructions(&mut messages, &placeholders.add(generic::listing(tools, self.dialect)));
        }
        Ok(placeholders.fill(render(messages, listed)?))
    }

    fn add_instructions(&self, messages: &mut Vec<Json>, text: &str) {
        let has_system_message = messages.first().is_some_and(|first| first["role"] == "system");
        match messages.first_mut().map(|first| &mut first["content"]) {
            Some(Json::String(own)) if has_system_message => *own = format!("{own}\n\n{text}"),
            Some(Json::String(own)) if !self.takes_system_message => *own = format!("{text}\n\n{own}"),
            Some(Json::Array(parts)) if !self.takes_system_message => {
                parts.insert(0, json!({ "type": "text", "text": format!("{text}\n\n") }));
            }
            _ => messages.insert(0, json!({ "role": "system", "content": text })),
        }
    }
}

/// Whether `text` has the call `called(a=1)` as the dialect writes it.
fn writes_call(text: &str, dialect: &Dialect) -> bool {
    let argument =
        dialect.fields.map_or("{\"a\":".into(), |fields| [fields.before_key, "a", fields.after_key].concat());
    let call = [dialect.starts[0], "called", dialect.after_name, &argument].concat();
    ["call00001", "0"].iter().any(|id| text.contains(&call.replace(ID, id)))
}

impl Form {
    fn apply(self, messages: &mut [Json]) {
        if self == Self::NamedIds {
            rename_calls(messages, |index, name| format!("functions.{name}:{index}"));
        }
        let is_text = matches!(self, Self::TextArguments | Self::TextArgumentsAlone);
        for message in messages.iter_mut().filter(|message| is_text && message.get("tool_calls").is_some()) {
            for call in message["tool_calls"].as_array_mut().into_iter().flatten() {
                let arguments = &mut call["function"]["arguments"];
                *arguments = generic::spaced(arguments).into();
            }
            if self == Self::TextArgumentsAlone {
                message["content"] = Json::Null;
            }
        }
    }
}

/// Harmony's template renders only a message's first call, and takes each result for that of the call before it.
fn one_call_a_message(messages: Vec<Json>) -> Vec<Json> {
    let mut all = Vec::new();
    let mut rest = VecDeque::from(messages);
    while let Some(mut message) = rest.pop_front() {
        let Some(Json::Array(calls)) = message.get_mut("tool_calls").map(Json::take) else {
            all.push(message);
            continue;
        };
        // It refuses reasoning beside text, and renders either as reasoning.
        if let (Some(reasoning), Some(text)) = (message["thinking"].as_str(), message["content"].as_str()) {
            message["thinking"] = [reasoning, text].join("\n").trim_end().into();
            message["content"] = "".into();
        }
        for call in calls {
            let results = || rest.iter().take_while(|next| next["role"] == "tool");
            let own = results().position(|result| result["tool_call_id"] == call["id"]);
            let result = own.or(results().next().map(|_| 0)).and_then(|at| rest.remove(at));
            message["tool_calls"] = json!([call]);
            all.push(std::mem::replace(&mut message, json!({ "role": "assistant", "content": "" })));
            all.extend(result);
        }
    }
    all
}

/// Gives each call the id for its number in the chat and its name, and each result that of its call.
fn rename_calls(messages: &mut [Json], id_of: fn(usize, &str) -> String) {
    let mut count = 0;
    // Each one's id, and its new id.
    let mut unanswered = VecDeque::<(Json, String)>::new();
    for message in messages {
        if message["role"] == "tool" {
            let own = unanswered.iter().position(|(id, _)| *id == message["tool_call_id"]);
            if let Some((_, id)) = unanswered.remove(own.unwrap_or(0)) {
                message["tool_call_id"] = id.into();
            }
        } else if let Some(Json::Array(calls)) = message.get_mut("tool_calls") {
            unanswered.clear();
            for call in calls {
                let id = id_of(count, call["function"]["name"].as_str().unwrap_or_default());
                unanswered.push_back((std::mem::replace(&mut call["id"], id.as_str().into()), id));
                count += 1;
            }
        }
    }
}
