//! The grammar of a call's arguments, in its dialect's notation and in any order.
//!
//! llguidance, which keeps a schema's order, has taken the whole schema already. It still compiles each number, and each part that has no other form.

use super::dialect::{Fields, JSON_FLAG, Values};
use super::kinds::{Kinds, object_of, referent};
use super::lark::{Lark, choice, literal};
use super::relax::Relaxed;
use super::strings::{Content, Place};
use super::{Result, schema};
use serde_json::{Value as Json, json};
use std::collections::HashMap;

/// Those that rule values out.
const KEYWORDS: &str = "$ref allOf anyOf oneOf const enum type items prefixItems additionalItems minItems maxItems properties \
    additionalProperties patternProperties required minProperties maxProperties minLength maxLength pattern format minimum \
    maximum exclusiveMinimum exclusiveMaximum multipleOf";
const TYPES: [&str; 6] = ["string", "number", "boolean", "null", "array", "object"];
/// A key that the schema does not list. It has no punctuation of any dialect.
const FREE_KEY: &str = r"/[0-9A-Za-z_[^\x00-\x7F]][0-9A-Za-z_ .\-[^\x00-\x7F]]*/";

/// A key of a JSON object, without escapes.
const FREE_JSON_KEY: &str = r#"/"[^"\\\x00-\x1F]*"/"#;
/// The bits of a parameter of llguidance's rules.
const MAX_TRACKED_FIELDS: usize = 64;

/// A JSON object after its opening brace.
const JSON: Fields =
    Fields { before_key: "", after_key: ": ", after_value: "", comma: ", ", close: "}", values: Values::Json };

/// `relaxed` gets what the dialect has no way to enforce.
pub fn grammar(lark: &mut Lark, notation: Option<Fields>, mut root: Json, relaxed: &mut Relaxed) -> Result<String> {
    // A part of the schema that is compiled alone takes the whole along, for its references.
    schema::each(&mut root, &mut |node| {
        if let Some(Json::String(target)) = node.get_mut("$ref") {
            *target = format!("#/$defs/root{}", target.trim_start_matches('#').trim_end_matches('/'));
        }
    });
    let document = json!({ "$ref": "#/$defs/root", "$defs": { "root": root } });
    let top = object_of(&document);
    let object = referent(top, &document).filter(|_| has_only(top, &["$ref", "type"])).unwrap_or(top);
    let mut writer =
        Writer { lark, notation: notation.unwrap_or(JSON), document: &document, rules: HashMap::new(), relaxed };
    if notation.is_none() {
        return writer.of_type(object, "object", Place::Json);
    }
    writer.fields(object, None)?.ok_or_else(|| {
        "this model's tool format takes only properties, required and additionalProperties at the top, with plain names".into()
    })
}

/// Whether every dialect can write this key.
pub fn is_word(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|character| character.is_alphanumeric() || "_-.$".contains(character))
}

fn has_only(schema: &Json, allowed: &[&str]) -> bool {
    KEYWORDS.split_whitespace().all(|keyword| allowed.contains(&keyword) || schema.get(keyword).is_none())
}

/// Whether there may be an object with listed properties in it.
fn has_properties(schema: &Json) -> bool {
    match schema {
        Json::Object(node) => {
            node.iter().any(|(key, value)| key == "properties" || key == "$ref" || has_properties(value))
        }
        Json::Array(items) => items.iter().any(has_properties),
        _ => false,
    }
}

struct Writer<'a, 'b> {
    lark: &'a mut Lark<'b>,
    notation: Fields,
    document: &'a Json,
    /// By schema. A recursive schema finds its own rule here.
    rules: HashMap<(String, Place), String>,
    relaxed: &'a mut Relaxed,
}

impl Writer<'_, '_> {
    /// An object after its opening, or `None` if it has no form but llguidance's own. `within` is the place of its
    /// values, unless they are a call's arguments.
    fn fields(&mut self, object: &Json, within: Option<Place>) -> Result<Option<String>> {
        let is_json = within == Some(Place::Json);
        let notation @ Fields { before_key, after_key, .. } = if is_json { JSON } else { self.notation };
        let required = Vec::from_iter(object["required"].as_array().into_iter().flatten().filter_map(Json::as_str));
        let listed = object["properties"].as_object().into_iter().flatten();
        let mut listed = Vec::from_iter(listed.map(|(key, schema)| (key.as_str(), schema)));
        let extra = object.get("additionalProperties").unwrap_or(&Json::Bool(true));
        listed.extend(required.iter().filter(|key| object["properties"].get(key).is_none()).map(|key| (*key, extra)));
        let is_plain = |key: &str| {
            key.starts_with(|first: char| !first.is_whitespace() && !"\"'<})".contains(first))
                && !key.contains(&after_key[..1])
        };
        let keywords = ["type", "properties", "required", "additionalProperties"];
        if !has_only(object, &keywords) || !(is_json || listed.iter().all(|field| is_plain(field.0))) {
            return Ok(None);
        }

        // A key and the text around it are one terminal, up to any token. In JSON, the terminals are those that
        // llguidance makes, since a longer one would win over theirs.
        let (opening, before) = self.lark.split_after_last_token(before_key);
        let (after, closing) = if is_json { ("", after_key) } else { self.lark.split_at_first_token(after_key) };
        let [opening, closing] = [opening, closing].map(|text| self.lark.markup(text));
        let key_of = |key: &str| literal(&if is_json { literal(key) } else { [before, key, after].concat() });
        let mut free = None;
        if extra != false {
            let taken = String::from_iter(listed.iter().map(|field| format!(" & ~{}", key_of(field.0))));
            let any = if is_json {
                FREE_JSON_KEY.into()
            } else {
                format!("{} {FREE_KEY} {}", literal(before), literal(after))
            };
            let key = self.lark.terminal(&format!("{any}{taken}"))?;
            free = Some(format!("{opening} {key} {closing} {}", self.field_value(extra, within)?));
        }
        let mut needed = Vec::new();
        let mut optional = Vec::new();
        for (key, schema) in listed.into_iter().filter(|field| field.1 != false) {
            let field = format!("{opening} {} {closing} {}", key_of(key), self.field_value(schema, within)?);
            if required.contains(&key) { needed.push(field) } else { optional.push(field) }
        }
        self.in_any_order(notation, needed, optional, free).map(Some)
    }

    /// A rule's parameter has a bit for each field that has been written. Past that many, optional fields may repeat,
    /// and needed ones come in their order.
    fn in_any_order(
        &mut self,
        Fields { comma, close, .. }: Fields,
        mut needed: Vec<String>,
        optional: Vec<String>,
        free: Option<String>,
    ) -> Result<String> {
        let [comma, close] = [comma, close].map(|text| self.lark.markup(text));
        if needed.len() > MAX_TRACKED_FIELDS {
            let last = needed.split_off(MAX_TRACKED_FIELDS - 1).join(&format!(" {comma} "));
            needed.push(last);
        }
        let count = needed.len();
        let rest = self.lark.name();
        let mut firsts = Vec::from_iter((count == 0).then(|| close.clone()));
        let mut nexts = vec![if count == 0 { close } else { format!("{close} %if is_ones([0:{count}])") }];
        let fields = needed.into_iter().chain(optional).enumerate();
        let fields = fields.map(|(bit, field)| (Some(bit).filter(|&bit| bit < MAX_TRACKED_FIELDS), field));
        for (bit, field) in fields.chain(free.map(|field| (None, field))) {
            let field = self.lark.rule(&field)?;
            firsts.push(format!("{field} {rest}::{:#x}", bit.map_or(0, |bit| 1u64 << bit)));
            nexts.push(match bit {
                Some(bit) => format!("{comma} {field} {rest}::set_bit({bit}) %if bit_clear({bit})"),
                None => format!("{comma} {field} {rest}::_"),
            });
        }
        if nexts.len() > 1 {
            self.lark.define(&format!("{rest}::_"), &nexts.join("\n | "))?;
        }
        self.lark.rule(&firsts.join(" | "))
    }

    fn field_value(&mut self, schema: &Json, within: Option<Place>) -> Result<String> {
        self.value(schema, within.unwrap_or_else(|| Place::Field(Kinds::of_schema(schema, self.document))))
    }

    /// A rule for the value, with the `after_value` of a field.
    fn value(&mut self, schema: &Json, place: Place) -> Result<String> {
        let key = (schema.to_string(), place);
        if let Some(name) = self.rules.get(&key) {
            return Ok(name.clone());
        }
        let name = self.lark.name();
        self.rules.insert(key, name.clone());
        let body = self.body(schema, place)?;
        self.lark.define(&name, &body).map(|()| name)
    }

    fn body(&mut self, schema: &Json, place: Place) -> Result<String> {
        let alone = |keyword| schema[keyword].as_array().filter(|_| has_only(schema, &[keyword]));
        let options = if place == Place::Json && !has_properties(schema) {
            vec![self.json(schema, place)?]
        } else if let Some(target) = referent(schema, self.document).filter(|_| has_only(schema, &["$ref"])) {
            vec![self.value(target, place)?]
        } else if let Some(parts) = alone("anyOf").or(alone("oneOf")).or(alone("allOf").filter(|all| all.len() == 1)) {
            parts.iter().filter(|part| *part != false).map(|part| self.value(part, place)).collect::<Result<_>>()?
        } else if let Some(values) = constants(schema) {
            let allowed = Kinds::of_schema(&json!({ "type": schema["type"] }), self.document);
            let values = values.iter().filter(|value| allowed.has(Kinds::of_value(value)));
            values.map(|value| self.constant(value, place)).collect::<Result<_>>()?
        } else if ["$ref", "allOf", "anyOf", "oneOf", "const", "enum"].iter().any(|key| schema.get(key).is_some()) {
            vec![self.json(schema, place)?]
        } else {
            let types = match &schema["type"] {
                Json::String(name) => vec![name.as_str()],
                Json::Array(names) => names.iter().filter_map(Json::as_str).collect(),
                _ => TYPES.into(),
            };
            types.into_iter().map(|name| self.of_type(schema, name, place)).collect::<Result<_>>()?
        };
        if options.is_empty() { Err(format!("no value fits {schema}")) } else { Ok(choice(options)) }
    }

    fn constant(&mut self, value: &Json, place: Place) -> Result<String> {
        let written = match value {
            _ if place == Place::Json => return self.json(&json!({ "const": value }), place),
            Json::Null => return self.of_type(&json!({}), "null", place),
            Json::Bool(true) => "(\"true\" | \"True\")".into(),
            Json::Bool(false) => "(\"false\" | \"False\")".into(),
            Json::String(text) => return self.string(&json!({ "const": text }), Some(Content::exactly(text)), place),
            _ => return self.json(&json!({ "const": value }), place),
        };
        Ok(self.ended(written, place))
    }

    fn of_type(&mut self, schema: &Json, name: &str, place: Place) -> Result<String> {
        let mut schema = if schema.is_object() { schema.clone() } else { json!({}) };
        schema["type"] = name.into();
        let written = match (name, if place == Place::Json { Values::Json } else { self.notation.values }) {
            ("array", Values::Python | Values::Marked(_)) => self.list(&schema, Place::Nested)?,
            ("object", Values::Marked(_)) => self.object(&schema, Place::Nested)?,
            ("array", _) if has_properties(&schema) => self.list(&schema, Place::Json)?,
            ("object", _) if has_properties(&schema) => self.object(&schema, Place::Json)?,
            (_, Values::Json) => None,
            ("null", _) => Some("(\"null\" | \"None\")".into()),
            ("boolean", _) => Some("(\"true\" | \"True\" | \"false\" | \"False\")".into()),
            ("string", _) => return self.string(&schema, Content::of(&schema)?, place),
            _ => None,
        };
        match written {
            Some(written) => Ok(self.ended(written, place)),
            None => self.json(&schema, place),
        }
    }

    fn string(&mut self, schema: &Json, content: Option<Content>, place: Place) -> Result<String> {
        let Some(content) = content else { return self.json(schema, place) };
        let own = content.quoted(self.lark, &self.notation, place)?;
        // Python has either quote, and only in double ones can every string be written.
        if self.notation.values == Values::Python { Ok(choice([own, self.json(schema, place)?])) } else { Ok(own) }
    }

    fn object(&mut self, schema: &Json, within: Place) -> Result<Option<String>> {
        Ok(self.fields(schema, Some(within))?.map(|fields| format!("\"{{\" {fields}")))
    }

    fn list(&mut self, schema: &Json, within: Place) -> Result<Option<String>> {
        let items = schema.get("items").unwrap_or(&Json::Bool(true));
        let least = schema["minItems"].as_u64().unwrap_or(0);
        let most = schema["maxItems"].as_u64();
        if schema.get("prefixItems").is_some() || items.is_array() || items == false || most == Some(0) {
            return Ok(None);
        }
        let item = self.value(items, within)?;
        let comma = literal(if within == Place::Json { JSON.comma } else { self.notation.comma });
        let most = most.filter(|most| *most < 1 << 30).map(|most| (most - 1).to_string()).unwrap_or_default();
        let more = least.saturating_sub(1);
        let optional = if least == 0 { "?" } else { "" };
        Ok(Some(format!("\"[\" ({item} ({comma} {item}){{{more},{most}}}){optional} \"]\"")))
    }

    fn json(&mut self, schema: &Json, place: Place) -> Result<String> {
        let kinds = Kinds::of_schema(schema, self.document);
        if self.notation.values == Values::Bare && place != Place::Json && kinds.has(Kinds::STRING) {
            self.relaxed.insert(format!("{:.100} for a string without quotes", schema.to_string()));
            return self.value(&kinds.to_schema(), place);
        }
        let mut alone = schema::compact(schema);
        if alone.to_string().contains("\"$ref\"") {
            alone["$defs"] = self.document["$defs"].clone();
        }
        let rule = self.lark.rule(&format!("%json {alone}"))?;
        Ok(self.ended(rule, place))
    }

    fn ended(&self, value: String, place: Place) -> String {
        let Fields { values, after_value, .. } = self.notation;
        let flag = literal(if values == Values::Flagged { JSON_FLAG } else { "" });
        if matches!(place, Place::Field(_)) {
            format!("{flag} {value} {}", self.lark.markup(after_value))
        } else {
            value
        }
    }
}

fn constants(schema: &Json) -> Option<&[Json]> {
    let single = schema.get("const").filter(|_| has_only(schema, &["const", "type"])).map(std::slice::from_ref);
    single.or_else(|| Some(schema["enum"].as_array().filter(|_| has_only(schema, &["enum", "type"]))?))
}
