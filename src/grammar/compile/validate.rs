//! Checks a finished value against a JSON Schema, for the parts of it that a grammar has relaxed. Formats are left to
//! the grammar.

use super::Result;
use super::kinds::{Kinds, referent};
use serde_json::Value as Json;
use std::cell::Cell;
use std::cmp::Ordering;

/// Bound the work on references that branch or go round.
const MAX_VISITS: u32 = 1 << 20;
const MAX_DEPTH: u32 = 256;

/// The error says where the value breaks which keyword.
pub fn check(value: &Json, schema: &Json) -> Result<()> {
    let checker = Checker { root: schema, visits: Cell::new(0), depth: Cell::new(0) };
    let verdict = checker.check(value, schema, "");
    if checker.visits.get() > MAX_VISITS { Err("the schema takes too long to check".into()) } else { verdict }
}

struct Checker<'a> {
    root: &'a Json,
    visits: Cell<u32>,
    depth: Cell<u32>,
}

impl Checker<'_> {
    /// `path` is the value's JSON pointer.
    fn check(&self, value: &Json, schema: &Json, path: &str) -> Result<()> {
        self.visits.update(|count| count.saturating_add(if self.depth.get() > MAX_DEPTH { MAX_VISITS } else { 1 }));
        if schema == false || self.visits.get() > MAX_VISITS {
            return Err(format!("the value at \"{path}\" is not allowed"));
        }
        if value.is_null() && schema["nullable"] == true {
            return Ok(());
        }
        self.depth.update(|depth| depth + 1);
        let verdict = schema.as_object().into_iter().flatten().try_for_each(|(keyword, rule)| {
            self.check_parts(value, schema, keyword, path)?;
            match self.keeps(value, schema, keyword) {
                true => Ok(()),
                false => Err(format!("the value at \"{path}\" breaks {keyword} {:.200}", rule.to_string())),
            }
        });
        self.depth.update(|depth| depth - 1);
        verdict
    }

    fn fits(&self, value: &Json, schema: &Json) -> bool {
        self.check(value, schema, "").is_ok()
    }

    /// For the keywords that apply other schemas, whose own failure says more.
    fn check_parts(&self, value: &Json, schema: &Json, keyword: &str, path: &str) -> Result<()> {
        let rule = &schema[keyword];
        let mut items = list(value).iter().enumerate();
        let mut fields = value.as_object().into_iter().flatten();
        let within = |item, rule, step: &dyn std::fmt::Display| self.check(item, rule, &format!("{path}/{step}"));
        match keyword {
            "$ref" => referent(schema, self.root).map_or(Ok(()), |target| self.check(value, target, path)),
            "allOf" => list(rule).iter().try_for_each(|part| self.check(value, part, path)),
            "if" => self.check(value, &schema[if self.fits(value, rule) { "then" } else { "else" }], path),
            "prefixItems" | "items" if rule.is_array() => items.try_for_each(|(at, item)| within(item, &rule[at], &at)),
            "items" => {
                items.skip(list(&schema["prefixItems"]).len()).try_for_each(|(at, item)| within(item, rule, &at))
            }
            "additionalItems" if schema["items"].is_array() => {
                items.skip(list(&schema["items"]).len()).try_for_each(|(at, item)| within(item, rule, &at))
            }
            "unevaluatedItems" => items
                .filter(|(at, _)| !self.evaluates(value, schema, &|part| lists_item(part, *at), 0))
                .try_for_each(|(at, item)| within(item, rule, &at)),
            "properties" => fields.try_for_each(|(key, item)| within(item, &rule[key], key)),
            "patternProperties" => rule.as_object().into_iter().flatten().try_for_each(|(pattern, rule)| {
                fields
                    .clone()
                    .filter(|(key, _)| matches(pattern, key))
                    .try_for_each(|(key, item)| within(item, rule, key))
            }),
            "additionalProperties" => {
                fields.filter(|(key, _)| !lists_key(schema, key)).try_for_each(|(key, item)| within(item, rule, key))
            }
            "unevaluatedProperties" => {
                let takes = |part: &Json, key| lists_key(part, key) || part.get("additionalProperties").is_some();
                fields
                    .filter(|(key, _)| !self.evaluates(value, schema, &|part| takes(part, key), 0))
                    .try_for_each(|(key, item)| within(item, rule, key))
            }
            "dependencies" | "dependentSchemas" => fields.try_for_each(|(key, _)| self.check(value, &rule[key], path)),
            _ => Ok(()),
        }
    }

    /// Whether `takes` holds for the schema, or for one that applies to the same value in its place.
    fn evaluates(&self, value: &Json, schema: &Json, takes: &dyn Fn(&Json) -> bool, depth: u32) -> bool {
        let branch = schema.get("if").map(|condition| if self.fits(value, condition) { "then" } else { "else" });
        let parts = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list(&schema[keyword]));
        let mut parts =
            parts.chain(referent(schema, self.root)).chain(schema.get("if")).chain(branch.map(|key| &schema[key]));
        takes(schema)
            || (depth < 16 && parts.any(|part| self.fits(value, part) && self.evaluates(value, part, takes, depth + 1)))
    }

    /// For the other keywords. One that is not about the value's type holds.
    fn keeps(&self, value: &Json, schema: &Json, keyword: &str) -> bool {
        let rule = &schema[keyword];
        let bound = rule.as_u64().unwrap_or(0) as usize;
        let fitting = || list(rule).iter().filter(|part| self.fits(value, part)).count();
        let has_all = |keys: &Json| list(keys).iter().filter_map(Json::as_str).all(|key| value.get(key).is_some());
        match (keyword, value) {
            ("type", _) => list(rule).iter().chain([rule]).filter_map(Json::as_str).any(|name| has_type(value, name)),
            ("const", _) => are_equal(value, rule),
            ("enum", _) => list(rule).iter().any(|option| are_equal(value, option)),
            ("anyOf", _) => fitting() > 0,
            ("oneOf", _) => fitting() == 1,
            ("not", _) => !self.fits(value, rule),
            ("minimum", _) if schema["exclusiveMinimum"] != true => compare(value, rule).is_none_or(Ordering::is_ge),
            ("maximum", _) if schema["exclusiveMaximum"] != true => compare(value, rule).is_none_or(Ordering::is_le),
            ("minimum" | "exclusiveMinimum", _) => compare(value, rule).is_none_or(Ordering::is_gt),
            ("maximum" | "exclusiveMaximum", _) => compare(value, rule).is_none_or(Ordering::is_lt),
            ("multipleOf", _) => value.as_f64().zip(rule.as_f64()).is_none_or(|(number, step)| {
                let times = number / step;
                (times - times.round()).abs() <= 4.0 * f64::EPSILON * times.abs()
            }),
            ("minLength", Json::String(text)) => text.chars().count() >= bound,
            ("maxLength", Json::String(text)) => text.chars().count() <= bound,
            ("pattern", Json::String(text)) => matches(rule.as_str().unwrap_or_default(), text),
            ("minItems", Json::Array(items)) => items.len() >= bound,
            ("maxItems", Json::Array(items)) => items.len() <= bound,
            ("uniqueItems", Json::Array(items)) if rule == true => {
                (1..items.len()).all(|at| !items[..at].iter().any(|other| are_equal(other, &items[at])))
            }
            ("contains", Json::Array(items)) => {
                let count = items.iter().filter(|item| self.fits(item, rule)).count() as u64;
                (schema["minContains"].as_u64().unwrap_or(1)..=schema["maxContains"].as_u64().unwrap_or(u64::MAX))
                    .contains(&count)
            }
            ("minProperties", Json::Object(fields)) => fields.len() >= bound,
            ("maxProperties", Json::Object(fields)) => fields.len() <= bound,
            ("required", Json::Object(_)) => has_all(rule),
            ("dependencies" | "dependentRequired", Json::Object(fields)) => {
                fields.keys().all(|key| has_all(&rule[key]))
            }
            ("propertyNames", Json::Object(fields)) => fields.keys().all(|key| self.fits(&key.as_str().into(), rule)),
            _ => true,
        }
    }
}

fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

/// In JavaScript's syntax, with Unicode escapes where the pattern allows them. Nothing matches a wrong pattern.
fn matches(pattern: &str, text: &str) -> bool {
    let regex = regress::Regex::with_flags(pattern, "u").or_else(|_| regress::Regex::new(pattern));
    regex.is_ok_and(|regex| regex.find(text).is_some())
}

fn lists_key(schema: &Json, key: &str) -> bool {
    let mut patterns = schema["patternProperties"].as_object().into_iter().flat_map(|named| named.keys());
    schema["properties"].get(key).is_some() || patterns.any(|pattern| matches(pattern, key))
}

fn lists_item(schema: &Json, at: usize) -> bool {
    at < list(&schema["prefixItems"]).len() || schema.get("items").is_some() || schema.get("contains").is_some()
}

fn has_type(value: &Json, name: &str) -> bool {
    Kinds::of_value(value) == Kinds::named(name)
        && (name != "integer" || value.as_f64().is_some_and(|number| number.fract() == 0.0))
}

/// `None` unless both are numbers. Integers are compared exactly.
fn compare(a: &Json, b: &Json) -> Option<Ordering> {
    let exact = |json: &Json| json.as_number()?.as_i128();
    match exact(a).zip(exact(b)) {
        Some((a, b)) => Some(a.cmp(&b)),
        None => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

fn are_equal(a: &Json, b: &Json) -> bool {
    compare(a, b).map_or(a == b, Ordering::is_eq)
}
