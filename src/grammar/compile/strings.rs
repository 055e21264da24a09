//! The grammar of strings that are written without escapes.

use super::Result;
use super::dialect::{Fields, STRING_FLAG, Values};
use super::kinds::Kinds;
use super::lark::{ANY_TEXT, Lark, literal, regex};
use serde_json::Value as Json;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// The whole of an argument, which may be of these kinds.
    Field(Kinds),
    /// Within a list or an object that the dialect writes in its own way.
    Nested,
    /// Within one that is written as JSON.
    Json,
}

/// How a bare value of another kind starts. `END` stands for the first character of what ends it.
const LOOKALIKES: [(Kinds, &str); 5] = [
    (Kinds::NULL, r"/(null|None)(END(?s:.*))?/"),
    (Kinds::BOOLEAN, r"/(true|True|false|False)(END(?s:.*))?/"),
    (Kinds::NUMBER, r"/-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?(END(?s:.*))?/"),
    (Kinds::ARRAY, r"/\[(?s:.*)/"),
    (Kinds::OBJECT, r"/\{(?s:.*)/"),
];

/// What may stand between a string's quotes.
pub struct Content {
    least: u64,
    most: Option<u64>,
    /// Further expressions that it must match, each after an `&`.
    rules: String,
}

impl Content {
    pub fn exactly(text: &str) -> Self {
        Self { least: 0, most: None, rules: format!(" & {}", literal(text)) }
    }

    /// `None` if the schema's format has no pattern here.
    pub fn of(schema: &Json) -> Result<Option<Self>> {
        let mut rules = String::new();
        if let Some(pattern) = schema["pattern"].as_str().filter(|pattern| !pattern.is_empty()) {
            // A pattern is searched for. Where only some of its branches have an anchor, this takes all to have it.
            let pad = |is_anchored: bool| if is_anchored { "" } else { ANY_TEXT };
            let before = pad(pattern.replace("[^", "").contains('^'));
            let after = pad(pattern.contains('$'));
            rules += &format!(" & {before} {} {after}", regex(pattern)?);
        }
        if let Some(name) = schema["format"].as_str() {
            let Some(pattern) = format(name) else { return Ok(None) };
            rules += &format!(" & {}", regex(&pattern)?);
        }
        Ok(Some(Self { least: schema["minLength"].as_u64().unwrap_or(0), most: schema["maxLength"].as_u64(), rules }))
    }

    /// The string with its quotes, and with the `after_value` of a field.
    ///
    /// A count of characters is never intersected with a search for a closer: that runs llguidance out of fuel.
    pub fn quoted(&self, lark: &mut Lark, notation: &Fields, place: Place) -> Result<String> {
        let mut python = |content: String| lark.terminal(&format!("\"'\" ({content}) \"'\""));
        match (notation.values, place) {
            // The reader ends it at a quote before a comma or a bracket, so that an apostrophe can stay as it is.
            (Values::Python, Place::Field(_)) if self.most.is_none() && self.least <= 1 => {
                python(format!("/([^']|'+[^',)]){{{},}}/{}", self.least, self.rules))
            }
            (Values::Python, Place::Field(_)) => python(self.of_class("[^']")),
            (Values::Python, _) => python(self.of_class(r"[^'\\\x00-\x1F]")),
            (Values::Bare, _) => {
                let is_allowed = |kind| matches!(place, Place::Field(kinds) if kinds.has(kind));
                let others = LOOKALIKES.iter().filter(|other| is_allowed(other.0));
                let end = if notation.after_value.starts_with('\n') { r"\n" } else { "<" };
                let others = String::from_iter(others.map(|other| format!(" & ~{}", other.1.replace("END", end))));
                self.up_to(lark, notation.after_value, &others)
            }
            (Values::Flagged, _) => {
                Ok(format!("{} {}", literal(STRING_FLAG), self.up_to(lark, notation.after_value, "")?))
            }
            (Values::Json, _) => Err("a string in JSON has escapes".into()),
            (Values::Marked(marker), _) => match lark.token(marker) {
                Some(token) => Ok(format!("{token} {} {token}", lark.terminal(&self.of_class("(?s:.)"))?)),
                None => self.enclosed(lark, marker, marker, ""),
            },
        }
    }

    fn of_class(&self, class: &str) -> String {
        format!("/{class}{{{},{}}}/{}", self.least, bound(self.most), self.rules)
    }

    /// Up to a dialect's own text, which may have a token in it.
    fn up_to(&self, lark: &mut Lark, closer: &str, more_rules: &str) -> Result<String> {
        let (text, from_token) = lark.split_at_first_token(closer);
        if from_token.is_empty() {
            return self.enclosed(lark, "", closer, more_rules);
        }
        let content = lark.terminal(&format!("({}{more_rules}) {}", self.of_class("(?s:.)"), literal(text)))?;
        Ok(format!("{content} {}", lark.markup(from_token)))
    }

    /// Up to the first `closer`, which has a `<` for its first or second character.
    fn enclosed(&self, lark: &mut Lark, opener: &str, closer: &str, more_rules: &str) -> Result<String> {
        let Self { least, most, ref rules } = *self;
        let closer = literal(closer);
        let content = if rules.is_empty() {
            // The shortest match ends at the first closer, so long as that cannot start before the least length.
            let start = least.checked_sub(1).map(|count| format!(r"[^<]{{{count}}}[^<\n]")).unwrap_or_default();
            format!("/{start}(?s:.{{0,{}}})/", bound(most.map(|most| most.saturating_sub(least))))
        } else if (least, most) == (0, None) {
            format!("~({ANY_TEXT} {closer} {ANY_TEXT}){rules}")
        } else {
            self.of_class("[^<]")
        };
        lark.shortest(&format!("{} ({content}{more_rules}) {closer}", literal(opener)))
    }
}

fn bound(most: Option<u64>) -> String {
    most.map(|most| most.to_string()).unwrap_or_default()
}

/// The usual part of each format. llguidance keeps its own patterns for strings in JSON.
fn format(name: &str) -> Option<String> {
    const LEAP_YEAR: &str = r"\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00";
    const DAY: &str = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31";
    const HOUR: &str = r"([01]\d|2[0-3]):[0-5]\d";
    const LABEL: &str = r"[0-9A-Za-z]([0-9A-Za-z-]{0,28}[0-9A-Za-z])?";
    const OCTET: &str = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)";
    const CLOCK: &str = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)";
    Some(match name {
        "date" => format!(r"[1-9]\d{{3}}-({DAY})|({LEAP_YEAR})-02-29"),
        "time" => format!(r"{HOUR}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{HOUR})"),
        "date-time" => format!("({})T{}", format("date")?, format("time")?),
        "duration" => format!(r"P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({CLOCK})?|{CLOCK}|\d+W)"),
        "hostname" => format!(r"{LABEL}(\.{LABEL}){{0,7}}"),
        "email" => format!(r"[\w+-]+(\.[\w+-]+)*@{LABEL}(\.{LABEL}){{1,7}}"),
        "ipv4" => format!(r"{OCTET}(\.{OCTET}){{3}}"),
        "ipv6" => r"[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}|([0-9a-f]{1,4}(:[0-9a-f]{1,4}){0,3})?::([0-9a-f]{1,4}(:[0-9a-f]{1,4}){0,2})?".into(),
        "uuid" => r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}".into(),
        "uri" => {
            const PART: &str = r"([\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*";
            format!(r"[a-z][a-z0-9+.-]*:(//[\w.-]*(:\d{{1,5}})?([/?]{PART})?|[\w+]{PART})(#{PART})?")
        }
        _ => return None,
    })
}
