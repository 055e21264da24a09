//! The grammar of a dialect's calls to some tools.

use super::dialect::{DIALECTS, Dialect};
use super::kinds::{Kinds, object_of};
use super::lark::{Lark, choice};
use super::relax::{self, Relaxed};
use super::{Compiler, Parser, Result, fields};
use serde_json::{Map, Value as Json, json};

struct Tool<'a> {
    name: &'a str,
    parameters: &'a Json,
    /// What its grammar is written from.
    schema: Json,
    relaxed: Relaxed,
}

/// `request` has the `dialect`'s name, the ids of its `markers`, the schemas of the `tools` by name, the names of those
/// that are `strict`, and whether calls may be `parallel`. No schema is refused: at worst, only its types are enforced.
pub fn parser(compiler: &Compiler, request: &Json) -> Result<Parser> {
    let dialect = DIALECTS.iter().find(|dialect| request["dialect"] == dialect.name).ok_or("no such tool format")?;
    let listed = request["tools"].as_object().into_iter().flatten();
    let mut tools = Vec::from_iter(listed.map(|(name, parameters)| Tool::new(compiler, name, parameters)));
    let compile = |tools: &mut [Tool]| compiler.lark(grammar(dialect, request, tools)?);
    let mut parser = compile(&mut tools).or_else(|_| {
        for tool in &mut tools {
            if let Err(cause) = compile(std::slice::from_mut(tool)) {
                tool.keep_only_types(&cause);
            }
        }
        compile(&mut tools)
    })?;
    for Tool { name, parameters, relaxed, .. } in &tools {
        let is_strict = request["strict"].as_array().is_some_and(|names| names.contains(&(*name).into()));
        parser.note_relaxed(name, parameters, relaxed, is_strict);
    }
    Ok(parser)
}

impl<'a> Tool<'a> {
    fn new(compiler: &Compiler, name: &'a str, parameters: &'a Json) -> Self {
        let mut tool = Self { name, parameters, schema: Json::Null, relaxed: Relaxed::new() };
        let check = |schema: &Json| compiler.schema(schema).map(|_| schema.clone());
        match as_object(parameters).and_then(|schema| relax::compiled(&schema, &check)) {
            Ok(enforced) => (tool.schema, tool.relaxed) = enforced,
            Err(cause) => tool.keep_only_types(&cause),
        }
        tool
    }

    /// The reader of bare values goes by the same types.
    fn keep_only_types(&mut self, cause: &str) {
        let object = object_of(self.parameters);
        let listed = object["properties"].as_object().into_iter().flatten().filter(|(key, _)| fields::is_word(key));
        let types = |schema| Kinds::of_schema(schema, self.parameters).to_schema();
        let properties = Map::from_iter(listed.take(64).map(|(key, schema)| (key.clone(), types(schema))));
        let is_possible = |key: &&Json| key.as_str().and_then(|key| properties.get(key)).is_some_and(Json::is_object);
        let required = Vec::from_iter(object["required"].as_array().into_iter().flatten().filter(is_possible));
        let extra = if properties.is_empty() { types(&object["additionalProperties"]) } else { false.into() };
        self.schema =
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": extra });
        self.relaxed = [format!("all but the types of its arguments ({cause:.200})")].into();
    }
}

fn as_object(parameters: &Json) -> Result<Json> {
    let mut schema = if parameters == true { json!({}) } else { parameters.clone() };
    if !schema.is_object() || !Kinds::of_schema(&schema, &schema).has(Kinds::OBJECT) {
        return Err("the parameters are not an object".into());
    }
    schema["nullable"] = false.into();
    if schema.get("$ref").is_none() {
        schema["type"] = "object".into();
    }
    // A tool that lists no parameters takes none.
    let is_bare = |(keyword, value): (&String, &Json)| match keyword.as_str() {
        "properties" => value.as_object().is_some_and(Map::is_empty),
        "required" => value.as_array().is_some_and(Vec::is_empty),
        other => ["type", "title", "description", "nullable", "$schema"].contains(&other),
    };
    if schema.get("properties").is_some() && schema.as_object().is_some_and(|node| node.iter().all(is_bare)) {
        schema["additionalProperties"] = false.into();
    }
    Ok(schema)
}

fn grammar(dialect: &Dialect, request: &Json, tools: &mut [Tool]) -> Result<String> {
    let none = Map::new();
    let mut lark = Lark::new(request["markers"].as_object().unwrap_or(&none));
    let mut calls = Vec::new();
    for Tool { name, schema, relaxed, .. } in tools {
        let arguments = fields::grammar(&mut lark, dialect.fields, schema.clone(), relaxed)?;
        let head = choice(dialect.after_names().map(|after| lark.markup(&format!("{name}{after}"))));
        calls.push(format!("{head} {arguments}"));
    }
    let call = lark.rule(&choice(calls))?;
    let start = choice(dialect.starts.iter().map(|start| lark.markup(start)));
    let between = dialect.between.filter(|_| request["parallel"] == true);
    let more = between.map(|between| format!("({} {call})*", lark.markup(between))).unwrap_or_default();
    let handover = dialect.handover.and_then(|marker| lark.token(marker)).map(|token| token + "?").unwrap_or_default();
    lark.define("start", &format!("{start} {call} {more} {} {handover}", lark.markup(dialect.end)))?;
    Ok(lark.finish())
}
