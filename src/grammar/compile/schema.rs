//! Readies a JSON Schema for llguidance. Each change keeps or narrows what it accepts.

use super::Result;
use serde_json::{Map, Value as Json, json};

const MAX_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 64;
const MAX_PROPERTIES: usize = 1000;

pub const OVERLAPPING_CHOICES: &str = "the choices of a oneOf may overlap";

pub type Object = Map<String, Json>;

/// A copy of a schema that is within the limits.
pub fn checked(schema: &Json) -> Result<Json> {
    if is_deeper(schema, MAX_DEPTH) {
        return Err(format!("it is nested more than {MAX_DEPTH} deep"));
    }
    let size = schema.to_string().len();
    if size > MAX_BYTES {
        return Err(format!("it has {size} bytes, and the limit is {MAX_BYTES}"));
    }
    let mut schema = match schema {
        Json::Object(_) => schema.clone(),
        Json::Bool(true) => json!({}),
        _ => return Err("it must be an object".into()),
    };
    let mut most = 0;
    each(&mut schema, &mut |node| {
        let count = |keyword| node.get(keyword).map_or(0, |list| children(list).count());
        most = most.max(count("properties")).max(count("required"));
    });
    if most > MAX_PROPERTIES {
        return Err(format!("an object has {most} properties, and the limit is {MAX_PROPERTIES}"));
    }
    Ok(schema)
}

/// Without the properties that it does not list, where leaving them out changes nothing else.
pub fn closed(schema: &Json) -> Json {
    let mut schema = schema.clone();
    let mut combines = false;
    each(&mut schema, &mut |node| combines |= is_combination(node));
    if !combines {
        each(&mut schema, &mut close);
    }
    schema
}

/// With one space after each comma and colon and no other, so that white space cannot go on for ever, and the text
/// between two values is forced.
pub fn compact(schema: &Json) -> Json {
    let mut schema = if schema.is_object() { schema.clone() } else { json!({ "allOf": [schema] }) };
    schema["x-guidance"] = json!({ "whitespace_flexible": false, "item_separator": ", ", "key_separator": ": " });
    schema
}

/// llguidance's messages name options that no caller has.
pub fn reworded(cause: String) -> String {
    if cause.contains("coerce_one_of") {
        return OVERLAPPING_CHOICES.into();
    }
    cause.replace("Unimplemented keys", "these keywords are not supported").replace(
        "Only absolute $ref's (#/...) are supported without 'referencing' feature;",
        "a $ref must start with #/:",
    )
}

/// Visits the schema and those within it.
pub fn each(schema: &mut Json, visit: &mut dyn FnMut(&mut Object)) {
    each_value(schema, &mut |schema| schema.as_object_mut().into_iter().for_each(&mut *visit));
}

/// The same, where a visit may replace the schema.
pub fn each_value(schema: &mut Json, visit: &mut dyn FnMut(&mut Json)) {
    if let Json::Array(list) = schema {
        return list.iter_mut().for_each(|item| each_value(item, visit));
    }
    visit(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        let named = match keyword.as_str() {
            "properties" | "patternProperties" | "$defs" | "definitions" => Some(value),
            // OpenAPI keeps its definitions here.
            "components" => value.get_mut("schemas"),
            "items" | "prefixItems" | "additionalItems" | "additionalProperties" | "anyOf" | "oneOf" | "allOf" => {
                each_value(value, visit);
                None
            }
            _ => None,
        };
        named.and_then(Json::as_object_mut).into_iter().flatten().for_each(|(_, item)| each_value(item, visit));
    }
}

fn children(value: &Json) -> impl Iterator<Item = &Json> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values))
}

fn is_deeper(value: &Json, depth: usize) -> bool {
    children(value).any(|child| depth == 0 || is_deeper(child, depth - 1))
}

/// Whether several schemas describe one object here, so that closing one of them would change what the whole means.
fn is_combination(node: &Object) -> bool {
    let has = |keywords: &[&str]| keywords.iter().filter(|keyword| node.contains_key(**keyword)).count();
    let shapes = has(&["properties", "required", "patternProperties", "minProperties", "const", "enum"]).min(1);
    let parts = node.get("allOf").map_or(0, |list| children(list).count());
    has(&["oneOf"]) == 1 || shapes + parts + has(&["anyOf", "$ref"]) > 1
}

/// Given the chance, a small model invents properties without end.
fn close(node: &mut Object) {
    let Some(Json::Object(listed)) = node.get("properties") else { return };
    let is_listed = |name: &Json| name.as_str().is_some_and(|name| listed.contains_key(name));
    let needs_no_more = node.get("required").is_none_or(|names| children(names).all(is_listed));
    if !listed.is_empty() && needs_no_more && !node.contains_key("minProperties") {
        node.entry("additionalProperties").or_insert(false.into());
    }
}
