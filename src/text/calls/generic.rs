//! Tools for a template that lacks some part of them: a list in the system message, and calls and results as plain text.

use crate::grammar::dialect::{Dialect, ID, JSON_FLAG, STRING_FLAG, Values};
use crate::jinja::{Attributed, Author};
use crate::text::Tool;
use serde_json::{Value as Json, json};

/// What tells a model of its tools, and of how to call them.
pub fn listing(tools: &[Tool], dialect: &Dialect) -> Attributed {
    let mut text = Attributed::new("# Tools\n\nYou can call these functions:\n<tools>\n", Author::Template);
    for tool in tools {
        text.push(&format!("{}\n", spaced(&tool.to_json())), Author::Untrusted);
    }
    text.push("</tools>\n\nTo call one, write its name and its arguments in exactly this form:\n", Author::Template);
    let example = json!([{ "function": { "name": "function_name", "arguments": { "argument_name": "value" } } }]);
    text.push(calls(&example, dialect).as_str(), Author::Template);
    text
}

/// A message's `tool_calls`, as a model of the dialect writes them. Values that are not strings are written as JSON.
pub fn calls(calls: &Json, dialect: &Dialect) -> Attributed {
    let mut text = Attributed::default();
    let markup = |text: &mut Attributed, markup: &str| text.push(&markup.replace(ID, "0"), Author::Template);
    for (index, call) in calls.as_array().into_iter().flatten().enumerate() {
        markup(&mut text, dialect.between.filter(|_| index > 0).unwrap_or(dialect.starts[0]));
        text.push(call["function"]["name"].as_str().unwrap_or_default(), Author::Untrusted);
        markup(&mut text, dialect.after_name);
        let arguments = &call["function"]["arguments"];
        let Some(fields) = dialect.fields else {
            text.push(&spaced(arguments), Author::Untrusted);
            continue;
        };
        for (place, (key, value)) in arguments.as_object().into_iter().flatten().enumerate() {
            markup(&mut text, &[if place > 0 { fields.comma } else { "" }, fields.before_key].concat());
            text.push(key, Author::Untrusted);
            markup(&mut text, fields.after_key);
            write_value(value, fields.values, &mut text);
            markup(&mut text, fields.after_value);
        }
        markup(&mut text, fields.close);
    }
    markup(&mut text, dialect.end);
    text
}

fn write_value(value: &Json, values: Values, text: &mut Attributed) {
    let (before, written, after) = match (values, value) {
        (Values::Bare, Json::String(string)) => ("", string.clone(), ""),
        (Values::Marked(marker), Json::String(string)) => (marker, string.clone(), marker),
        (Values::Flagged, Json::String(string)) => (STRING_FLAG, string.clone(), ""),
        (Values::Flagged, _) => (JSON_FLAG, spaced(value), ""),
        (Values::Python, Json::Null) => ("", "None".into(), ""),
        (Values::Python, Json::Bool(flag)) => ("", if *flag { "True" } else { "False" }.into(), ""),
        _ => ("", value.to_string(), ""),
    };
    text.push(before, Author::Template);
    text.push(&written, Author::Untrusted);
    text.push(after, Author::Template);
}

/// Turns each run of results into one message of the user's.
pub fn results_as_turns(messages: Vec<Json>) -> Vec<Json> {
    let response = |result: &Json| {
        format!("<tool_response>\n{}\n</tool_response>", result["content"].as_str().unwrap_or_default())
    };
    let runs = messages.chunk_by(|a, b| a["role"] == "tool" && b["role"] == "tool");
    let turn = |run: &[Json]| match run[0]["role"] == "tool" {
        true => json!({ "role": "user", "content": Vec::from_iter(run.iter().map(response)).join("\n") }),
        false => run[0].clone(),
    };
    runs.map(turn).collect()
}

/// With a space after each comma and colon, as the grammar of a call has it.
pub fn spaced(value: &Json) -> String {
    match value {
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(spaced)).join(", ")),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| format!("{}: {}", Json::from(&**key), spaced(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
        _ => value.to_string(),
    }
}
