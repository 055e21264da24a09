//! The types of value that a JSON Schema may allow. The reader of bare values and their grammar must agree on them.

use serde_json::Value as Json;

/// Bounds the work on references that branch or go round.
const MAX_VISITS: u32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kinds(u8);

impl Kinds {
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const NUMBER: Self = Self(4);
    pub const STRING: Self = Self(8);
    pub const ARRAY: Self = Self(16);
    pub const OBJECT: Self = Self(32);
    const ALL: u8 = 63;

    pub fn has(self, kind: Self) -> bool {
        self.0 & kind.0 != 0
    }

    pub fn named(name: &str) -> Self {
        match name {
            "null" => Self::NULL,
            "boolean" => Self::BOOLEAN,
            "number" | "integer" => Self::NUMBER,
            "string" => Self::STRING,
            "array" => Self::ARRAY,
            _ => Self::OBJECT,
        }
    }

    /// A schema that allows every value of these kinds.
    #[cfg_attr(target_arch = "wasm32", allow(dead_code, reason = "only the grammar module calls it"))]
    pub fn to_schema(self) -> Json {
        let names = ["string", "number", "boolean", "null", "array", "object"];
        match Vec::from_iter(names.into_iter().filter(|name| self.has(Self::named(name)))) {
            names if names.is_empty() => false.into(),
            names => serde_json::json!({ "type": names }),
        }
    }

    pub fn of_value(value: &Json) -> Self {
        match value {
            Json::Null => Self::NULL,
            Json::Bool(_) => Self::BOOLEAN,
            Json::Number(_) => Self::NUMBER,
            Json::String(_) => Self::STRING,
            Json::Array(_) => Self::ARRAY,
            Json::Object(_) => Self::OBJECT,
        }
    }

    /// `root` is the document that references point into.
    pub fn of_schema(schema: &Json, root: &Json) -> Self {
        Self(allowed(schema, root, 0, &mut 0))
    }

    /// Those of one field of the objects that `root` describes.
    pub fn of_field(root: &Json, key: &str) -> Self {
        let object = object_of(root);
        let extra = || &object["additionalProperties"];
        Self::of_schema(object["properties"].get(key).unwrap_or_else(extra), root)
    }
}

/// What a schema's `$ref` names.
pub fn referent<'a>(schema: &Json, root: &'a Json) -> Option<&'a Json> {
    let mut path = schema["$ref"].as_str()?.strip_prefix('#')?.split('/').filter(|step| !step.is_empty());
    path.try_fold(root, |at, step| at.get(step).or_else(|| at.get(step.parse::<usize>().ok()?)))
}

/// Some generators leave only a reference at the top.
pub fn object_of(root: &Json) -> &Json {
    referent(root, root).unwrap_or(root)
}

fn allowed(schema: &Json, root: &Json, depth: u32, visits: &mut u32) -> u8 {
    *visits += 1;
    if schema == false || schema["not"].as_object().is_some_and(|negated| negated.is_empty()) {
        return 0;
    }
    if *visits > MAX_VISITS || depth > 64 {
        return Kinds::ALL;
    }
    let mut inner = |schema: &Json| allowed(schema, root, depth + 1, visits);
    let any = |list: &Json, each: &mut dyn FnMut(&Json) -> u8| {
        list.as_array().map_or(Kinds::ALL, |list| list.iter().fold(0, |all, item| all | each(item)))
    };
    let mut named = |name: &Json| name.as_str().map_or(Kinds::ALL, |name| Kinds::named(name).0);
    let mut kinds = named(&schema["type"]) & any(&schema["type"], &mut named);
    kinds &= schema.get("const").map_or(Kinds::ALL, |value| Kinds::of_value(value).0);
    kinds &= any(&schema["enum"], &mut |value| Kinds::of_value(value).0);
    kinds &= any(&schema["anyOf"], &mut inner) & any(&schema["oneOf"], &mut inner);
    let parts = schema["allOf"].as_array().into_iter().flatten().chain(referent(schema, root));
    let kinds = parts.fold(kinds, |kinds, part| kinds & inner(part));
    if schema["nullable"] == true { kinds | Kinds::NULL.0 } else { kinds }
}
