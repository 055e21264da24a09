//! Rewrites a JSON Schema as one that llguidance can enforce, and names what that leaves out.

use super::Result;
use super::kinds::referent;
use super::schema::{self, OVERLAPPING_CHOICES, Object};
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;

/// The parts of a schema that are not enforced, in words.
pub type Relaxed = BTreeSet<String>;

/// Any other is an annotation.
const FORMATS: &str = "date date-time duration email hostname ipv4 ipv6 time uri uuid";
/// These rule nothing out. llguidance's own options and the name of an old draft could make it skip what it lacks.
const ANNOTATIONS: &str = "$dynamicAnchor $recursiveAnchor $schema $vocabulary contentSchema deprecated x-guidance";
const UNENFORCEABLE: &str = "$dynamicRef $recursiveRef contains dependencies dependentRequired dependentSchemas else if \
    maxContains minContains not propertyNames then unevaluatedItems unevaluatedProperties uniqueItems";
const BOUNDS: [&str; 4] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
/// llguidance takes these in most forms, and not in all. The likeliest to fail come first.
const DOUBTFUL: &str = "pattern multipleOf patternProperties maxProperties minProperties format maximum minimum \
    exclusiveMaximum exclusiveMinimum maxLength minLength";
/// Past this, not every integer is an `f64`.
const MAX_BOUND: f64 = (1u64 << 53) as f64;

/// What `compile` makes of as much of the schema as it takes. A schema that is wrong in itself is still refused.
pub fn compiled<T>(schema: &Json, compile: &dyn Fn(&Json) -> Result<T>) -> Result<(T, Relaxed)> {
    let original = schema::checked(schema)?;
    let mut schema = original.clone();
    let mut relaxed = Relaxed::new();
    schema::each_value(&mut schema, &mut |node| rewrite(node, &original, &mut relaxed));
    loop {
        let cause = match compile(&schema::closed(&schema)) {
            Ok(compiled) => return Ok((compiled, relaxed)),
            Err(cause) => cause,
        };
        let before = schema.clone();
        if cause == OVERLAPPING_CHOICES {
            schema::each(&mut schema, &mut allow_overlaps);
            relaxed.insert("oneOf, as far as its choices overlap".into());
        } else {
            schema::each(&mut schema, &mut |node| drop_refused(node, &|part| compile(part).map(drop), &mut relaxed));
        }
        if schema == before {
            return Err(cause);
        }
    }
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

fn rewrite(schema: &mut Json, root: &Json, relaxed: &mut Relaxed) {
    if schema["not"] == json!({}) || schema["not"] == true {
        *schema = false.into();
    }
    let Json::Object(node) = schema else { return };
    node.retain(|keyword, value| match keyword.as_str() {
        "format" => value.as_str().is_some_and(|name| is_among(FORMATS, name)),
        "uniqueItems" => value != false,
        "unevaluatedItems" | "unevaluatedProperties" => value != true,
        other => !is_among(ANNOTATIONS, other),
    });
    enforce_property_names(node, root);
    if let Some(Json::String(pattern)) = node.get_mut("pattern")
        && let Some(wider) = without_assertions(pattern)
    {
        relaxed.insert(format!("look-around, \\b or a back-reference in the pattern {pattern:?}"));
        *pattern = wider;
    }
    for keyword in BOUNDS {
        if node.get(keyword).and_then(Json::as_f64).is_some_and(|bound| bound.abs() > MAX_BOUND) {
            relaxed.insert(format!("{keyword} beyond 2^53"));
            node.shift_remove(keyword);
        }
    }
    for keyword in UNENFORCEABLE.split(' ') {
        if node.shift_remove(keyword).is_some() {
            relaxed.insert(keyword.into());
        }
    }
    if node.shift_remove("nullable") == Some(true.into()) {
        allow_null(node);
    }
}

/// OpenAPI's `nullable`.
fn allow_null(node: &mut Object) {
    if ["$ref", "allOf", "anyOf", "oneOf", "const"].iter().any(|keyword| node.contains_key(*keyword)) {
        // Definitions stay where references find them.
        let (definitions, own) = std::mem::take(node)
            .into_iter()
            .partition::<Object, _>(|(keyword, _)| is_among("$defs definitions components", keyword));
        *node = definitions;
        node.insert("anyOf".into(), json!([own, { "type": "null" }]));
        return;
    }
    if let Some(name @ Json::String(_)) = node.get_mut("type") {
        *name = json!([name.take()]);
    }
    for (keyword, null) in [("type", "null".into()), ("enum", Json::Null)] {
        if let Some(Json::Array(list)) = node.get_mut(keyword)
            && !list.contains(&null)
        {
            list.push(null);
        }
    }
}

/// Names that are listed, or that follow a pattern, can be said in other keywords.
fn enforce_property_names(node: &mut Object, root: &Json) {
    let Some(names) = node.get("propertyNames") else { return };
    let names = referent(names, root).unwrap_or(names).clone();
    let rules = names.as_object().into_iter().flatten();
    let rules = Vec::from_iter(rules.filter(|(keyword, _)| !is_among("type title description", keyword)));
    let values = node.get("additionalProperties").cloned().unwrap_or(true.into());
    let is_record = !node.contains_key("properties") && !node.contains_key("patternProperties");
    let keyed =
        |keys: &[Json]| Object::from_iter(keys.iter().filter_map(|key| Some((key.as_str()?.into(), values.clone()))));
    let (keyword, replacement) = match rules[..] {
        [] if names != false => return drop(node.shift_remove("propertyNames")),
        [(rule, Json::Array(keys))] if is_record && rule == "enum" => ("properties", keyed(keys)),
        [(rule, key)] if is_record && rule == "const" => ("properties", keyed(std::slice::from_ref(key))),
        [(rule, pattern)] if is_record && rule == "pattern" => {
            ("patternProperties", keyed(std::slice::from_ref(pattern)))
        }
        _ => return,
    };
    node.shift_remove("propertyNames");
    node.insert(keyword.into(), replacement.into());
    node.insert("additionalProperties".into(), false.into());
}

/// A pattern that matches all that this one does, with nothing that an automaton lacks. `None` if it has no such thing.
fn without_assertions(pattern: &str) -> Option<String> {
    let mut wider = String::new();
    // For each open group, the length to go back to if it is a look-around.
    let mut groups = Vec::new();
    let mut is_in_class = false;
    let mut characters = pattern.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => match characters.next()?.1 {
                'b' | 'B' if !is_in_class => {}
                '1'..='9' if !is_in_class => wider += "(?:.*)",
                escaped => wider.extend(['\\', escaped]),
            },
            '(' if !is_in_class => {
                let looks = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|opening| pattern[at..].starts_with(opening));
                groups.push(looks.then_some(wider.len()));
                wider.push(character);
            }
            ')' if !is_in_class => match groups.pop()? {
                Some(length) => wider.truncate(length),
                None => wider.push(character),
            },
            _ => {
                is_in_class = character == '[' || (is_in_class && character != ']');
                wider.push(character);
            }
        }
    }
    (wider != pattern).then_some(wider)
}

fn allow_overlaps(node: &mut Object) {
    if let Some(choices) = node.shift_remove("oneOf") {
        let keyword = if node.contains_key("anyOf") { "allOf" } else { "anyOf" };
        match node.entry(keyword).or_insert(json!([])) {
            Json::Array(parts) if keyword == "allOf" => parts.push(json!({ "anyOf": choices })),
            slot => *slot = choices,
        }
    }
}

/// Tries the keywords of one schema without those within it, and drops them until llguidance takes the rest.
fn drop_refused(node: &mut Object, compile: &dyn Fn(&Json) -> Result<()>, relaxed: &mut Relaxed) {
    let is_refused = |node: &Object| {
        let is_own = |keyword: &str| is_among(DOUBTFUL, keyword) || is_among("type required properties", keyword);
        let mut alone = Object::from_iter(node.clone().into_iter().filter(|(keyword, _)| is_own(keyword)));
        let within = alone.values_mut().filter_map(Json::as_object_mut).flat_map(|named| named.values_mut());
        within.for_each(|schema| *schema = true.into());
        compile(&alone.into()).is_err_and(|cause| !cause.contains("Unsatisfiable"))
    };
    let doubtful = Vec::from_iter(DOUBTFUL.split(' ').filter(|keyword| node.contains_key(*keyword)));
    let mut rest = node.clone();
    for (count, keyword) in doubtful.iter().enumerate() {
        if count == 0 && !is_refused(&rest) {
            return;
        }
        rest.shift_remove(*keyword);
        if *keyword == "patternProperties" {
            rest.insert("additionalProperties".into(), true.into());
        }
        if !is_refused(&rest) {
            relaxed.extend(
                doubtful[..=count].iter().map(|keyword| format!("{keyword} {:.100}", node[*keyword].to_string())),
            );
            *node = rest;
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::without_assertions;

    #[test]
    fn assertions_go_and_classes_stay() {
        let wider = without_assertions(r"^(?!\.)(?!.*(\.\.|[)]))(a|b)\b[(?=\b]\1(?<!x)$");
        assert_eq!(wider.unwrap(), r"^(a|b)[(?=\b](?:.*)$");
        assert_eq!(without_assertions(r"^(?:a)\\b\(?=$"), None);
    }
}
