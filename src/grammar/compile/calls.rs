//! The grammar of a dialect's calls to some tools.

use super::dialect::{DIALECTS, Dialect};
use super::kinds::Kinds;
use super::lark::{Lark, choice, literal};
use super::{Result, fields, schema};
use serde_json::{Map, Value as Json};

/// `request` has the `dialect`'s name, the ids of its `markers`, the schemas of the `tools` by name, and whether
/// calls may be `parallel`. `check` says whether llguidance takes a schema.
pub fn grammar(request: &Json, check: &dyn Fn(&Json) -> Result<()>) -> Result<String> {
    let dialect = DIALECTS.iter().find(|dialect| request["dialect"] == dialect.name).ok_or("no such tool format")?;
    let none = Map::new();
    let mut lark = Lark::new(request["markers"].as_object().unwrap_or(&none));
    let mut calls = Vec::new();
    for (name, parameters) in request["tools"].as_object().unwrap_or(&none) {
        let arguments = arguments(&mut lark, dialect, parameters, check)
            .map_err(|cause| format!("the parameters of the tool {name} are refused: {cause}"))?;
        calls.push(format!("{} {arguments}", literal(&format!("{name}{}", dialect.after_name))));
    }
    let call = lark.rule(&choice(calls))?;
    let start = choice(dialect.starts.iter().map(|start| lark.markup(start)));
    let between = dialect.between.filter(|_| request["parallel"] == true);
    let more = between.map(|between| format!("({} {call})*", lark.markup(between))).unwrap_or_default();
    let handover = dialect.handover.and_then(|marker| lark.token(marker)).map(|token| token + "?").unwrap_or_default();
    lark.define("start", &format!("{start} {call} {more} {} {handover}", lark.markup(dialect.end)))?;
    Ok(lark.finish())
}

fn arguments(
    lark: &mut Lark,
    dialect: &Dialect,
    parameters: &Json,
    check: &dyn Fn(&Json) -> Result<()>,
) -> Result<String> {
    let mut schema = schema::prepared(parameters)?;
    if schema.get("type").is_some_and(|kind| kind != "object") {
        return Err("their type must be \"object\"".into());
    }
    if schema.get("$ref").is_none() {
        schema["type"] = "object".into();
    }
    // A tool that lists no parameters takes none.
    let is_bare = |(keyword, value): (&String, &Json)| match keyword.as_str() {
        "properties" => value.as_object().is_some_and(Map::is_empty),
        "required" => value.as_array().is_some_and(Vec::is_empty),
        other => ["type", "title", "description"].contains(&other),
    };
    if schema.get("properties").is_some() && schema.as_object().is_some_and(|node| node.iter().all(is_bare)) {
        schema["additionalProperties"] = false.into();
    }
    if Kinds::of_schema(&schema, &schema) != Kinds::OBJECT {
        return Err("their type must be \"object\"".into());
    }
    check(&schema)?;
    match &dialect.fields {
        None => lark.rule(&format!("%json {}", schema::compact(&schema))),
        Some(notation) => fields::grammar(lark, notation, schema),
    }
}
