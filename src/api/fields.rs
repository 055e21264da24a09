//! Reads the fields of a JSON object. What is not understood is refused by name, and `null` counts as absent.

use crate::error::{Error, Result, bail, ensure, error};
use serde_json::{Map, Value as Json};

/// What a field must be: in words, and as the way to read it.
pub struct Rule<Read>(pub &'static str, pub Read);

/// One that gives a value of its own, and borrows nothing.
pub type RuleFor<T> = Rule<fn(&Json) -> Option<T>>;

/// One that gives a part of the JSON.
pub type RuleForPart<T> = Rule<fn(&Json) -> Option<&T>>;

pub const FLAG: RuleFor<bool> = Rule("true or false", Json::as_bool);
pub const NUMBER: RuleFor<f32> = Rule("a finite number", |json| json.as_f64().map(|number| number as f32));
pub const COUNT: RuleFor<u32> = Rule("an integer from 0 to 4294967295", as_count);
pub const POSITIVE: RuleFor<u32> =
    Rule("an integer from 1 to 4294967295", |json| as_count(json).filter(|&count| count > 0));

pub const TEXT: RuleForPart<str> = Rule("a string", Json::as_str);
pub const OBJECT: RuleForPart<Json> = Rule("an object", |json| json.is_object().then_some(json));
pub const OBJECTS: RuleForPart<[Json]> = Rule("a list, each item an object", as_objects);

/// One of these names.
pub fn as_named<T: Copy>(json: &Json, names: &[(&str, T)]) -> Option<T> {
    names.iter().find(|(name, _)| json == name).map(|(_, value)| *value)
}

pub fn as_objects(json: &Json) -> Option<&[Json]> {
    json.as_array().map(Vec::as_slice).filter(|items| items.iter().all(Json::is_object))
}

/// One that JavaScript can hold exactly. Some clients write 5 as 5.0.
pub fn as_integer(json: &Json) -> Option<i64> {
    json.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 2f64.powi(53)).map(|number| number as i64)
}

pub fn as_count(json: &Json) -> Option<u32> {
    as_integer(json)?.try_into().ok()
}

/// A list, if `read` takes each of its items.
pub fn as_list<T>(json: &Json, read: fn(&Json) -> Option<T>) -> Option<Vec<T>> {
    json.as_array()?.iter().map(read).collect()
}

pub fn as_string(json: &Json) -> Option<String> {
    json.as_str().map(String::from)
}

pub struct Fields<'a> {
    object: &'a Map<String, Json>,
    /// Where the object is in the request, such as `tools[0].function`. It is empty for the request itself.
    path: String,
    ignored: &'static [&'static str],
}

impl<'a> Fields<'a> {
    /// `what` is such as "a chat request".
    pub fn of_request(json: &'a Json, what: &str) -> Result<Self> {
        Ok(Self { path: String::new(), ..Self::at(json, what.into())? })
    }

    pub fn at(json: &'a Json, path: String) -> Result<Self> {
        let Json::Object(object) = json else { bail!(InvalidInput, "{path} must be an object") };
        Ok(Self { object, path, ignored: &[] })
    }

    /// Lets these fields pass, whatever they hold, since they cannot change the answer.
    pub fn ignoring(self, ignored: &'static [&'static str]) -> Self {
        Self { ignored, ..self }
    }

    /// Refuses a field that would change the answer, unless it has the value that does not.
    pub fn allow_only_value(&self, name: &str, neutral: Json) -> Result<()> {
        let given = self.get(name).unwrap_or(&neutral);
        ensure!(*given == neutral, Unsupported, "{} other than {neutral} is not supported", self.path_of(name));
        Ok(())
    }

    pub fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }

    pub fn optional<T>(
        &self,
        name: &str,
        Rule(words, read): Rule<impl Fn(&'a Json) -> Option<T>>,
    ) -> Result<Option<T>> {
        self.get(name).map(|value| read(value).ok_or_else(|| self.wrong(name, words))).transpose()
    }

    pub fn required<T>(&self, name: &str, Rule(words, read): Rule<impl Fn(&'a Json) -> Option<T>>) -> Result<T> {
        self.get(name).and_then(read).ok_or_else(|| self.wrong(name, words))
    }

    /// The fields of an object that must be there.
    pub fn inside(&self, name: &str) -> Result<Self> {
        Self::at(self.get(name).unwrap_or(&Json::Null), self.path_of(name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The `type` of an object whose other fields follow from it.
    pub fn type_among(&self, known: &[&str]) -> Result<&'a str> {
        let words = Vec::from_iter(known.iter().map(|name| format!("\"{name}\""))).join(" or ");
        let given = self.get("type").and_then(Json::as_str).ok_or_else(|| self.wrong("type", &words))?;
        let path = self.path_of("type");
        ensure!(known.contains(&given), Unsupported, "{path} \"{given}\" is not supported (it may be {words})");
        Ok(given)
    }

    /// Refuses any other field.
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        self.allow_only_in(&self.path, known)
    }

    /// The same, where `what` says more than the path does.
    pub fn allow_only_in(&self, what: &str, known: &[&str]) -> Result<()> {
        let is_known = |name: &str| known.contains(&name) || self.ignored.contains(&name);
        match self.object.keys().find(|name| self.has(name) && !is_known(name)) {
            Some(name) => bail!(Unsupported, "{name} is not supported in {what} (these are: {})", known.join(", ")),
            None => Ok(()),
        }
    }

    fn get(&self, name: &str) -> Option<&'a Json> {
        self.object.get(name).filter(|value| !value.is_null())
    }

    fn wrong(&self, name: &str, words: &str) -> Error {
        error!(InvalidInput, "{} must be {words}", self.path_of(name))
    }
}
