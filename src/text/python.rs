//! The functions that transformers gives to chat templates, with Python's results.

use minijinja::value::{Kwargs, Value, ValueKind};
use minijinja::{Error, ErrorKind};
use std::fmt::Write;
use web_time::{SystemTime, UNIX_EPOCH};

const MAX_DEPTH: usize = 128;

struct JsonStyle {
    indent: Option<usize>,
    separators: [String; 2],
    sort_keys: bool,
    ensure_ascii: bool,
}

/// `json.dumps`, with `ensure_ascii` off by default.
pub fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|indent| indent.min(64));
    let separators = match options.get::<Option<Vec<String>>>("separators")?.map(<[String; 2]>::try_from) {
        Some(Ok(separators)) => separators,
        _ => [if indent.is_some() { "," } else { ", " }.into(), ": ".into()],
    };
    let flag = |name| options.get::<Option<bool>>(name).map(|flag| flag == Some(true));
    let style = JsonStyle { indent, separators, sort_keys: flag("sort_keys")?, ensure_ascii: flag("ensure_ascii")? };
    options.assert_all_used()?;
    let mut out = String::new();
    style.write(value, 0, &mut out).map(|()| out)
}

impl JsonStyle {
    fn write(&self, value: &Value, depth: usize, out: &mut String) -> Result<(), Error> {
        let brackets = match value.kind() {
            _ if depth > MAX_DEPTH => return Err(Error::new(ErrorKind::InvalidOperation, "tojson: nested too deeply")),
            ValueKind::Map => ['{', '}'],
            ValueKind::Seq | ValueKind::Iterable => ['[', ']'],
            _ => return self.write_scalar(value, out),
        };
        let mut items: Vec<_> = value.try_iter()?.collect();
        let is_map = value.kind() == ValueKind::Map;
        if is_map && self.sort_keys {
            items.sort();
        }
        let line =
            |depth: usize| self.indent.map_or(String::new(), |indent| format!("\n{}", " ".repeat(indent * depth)));
        out.push(brackets[0]);
        for (index, item) in items.iter().enumerate() {
            *out += if index > 0 { &self.separators[0] } else { "" };
            *out += &line(depth + 1);
            if is_map {
                self.write_scalar(&Value::from(item.to_string()), out)?;
                *out += &self.separators[1];
            }
            self.write(&if is_map { value.get_item(item)? } else { item.clone() }, depth + 1, out)?;
        }
        *out += &if items.is_empty() { String::new() } else { line(depth) };
        out.push(brackets[1]);
        Ok(())
    }

    fn write_scalar(&self, value: &Value, out: &mut String) -> Result<(), Error> {
        match value.kind() {
            ValueKind::None => *out += "null",
            ValueKind::Bool => *out += if value.is_true() { "true" } else { "false" },
            ValueKind::Number if value.is_integer() => *out += &value.to_string(),
            ValueKind::Number => *out += &float_repr(f64::try_from(value.clone())?),
            ValueKind::String => {
                for character in serde_json::Value::from(value.to_string()).to_string().chars() {
                    if self.ensure_ascii && !character.is_ascii() {
                        character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
                    } else {
                        out.push(character);
                    }
                }
            }
            kind => return Err(Error::new(ErrorKind::InvalidOperation, format!("tojson: cannot write {kind}"))),
        }
        Ok(())
    }
}

/// Rust switches to an exponent where Python does, but Python signs it and pads it to two digits.
fn float_repr(float: f64) -> String {
    let text = format!("{float:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

/// The date and time in UTC.
pub fn strftime_now(format: &str) -> Result<String, Error> {
    strftime(format, SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
}

fn strftime(format: &str, seconds: u64) -> Result<String, Error> {
    const MONTHS: &str = "January February March April May June July August September October November December";
    const WEEKDAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];
    let (mut day, mut month, mut year) = (seconds / 86_400, 0, 1970u32);
    let weekday = WEEKDAYS[(day % 7) as usize];
    loop {
        let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let length = [31, 28 + u64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month];
        if day < length {
            break;
        }
        (day, month, year) = (day - length, (month + 1) % 12, year + u32::from(month == 11));
    }
    let month_name = MONTHS.split(' ').nth(month).unwrap_or_default();
    let (mut out, mut characters) = (String::new(), format.chars());
    while let Some(character) = characters.next() {
        match if character == '%' { characters.next() } else { None } {
            None | Some('%') => write!(out, "{character}"),
            Some('Y') => write!(out, "{year}"),
            Some('m') => write!(out, "{:02}", month + 1),
            Some('d') => write!(out, "{:02}", day + 1),
            Some('B') => write!(out, "{month_name}"),
            Some('b') => write!(out, "{month_name:.3}"),
            Some('A') => write!(out, "{weekday}"),
            Some('a') => write!(out, "{weekday:.3}"),
            Some('H') => write!(out, "{:02}", seconds / 3600 % 24),
            Some('M') => write!(out, "{:02}", seconds / 60 % 60),
            Some('S') => write!(out, "{:02}", seconds % 60),
            Some(other) => {
                return Err(Error::new(ErrorKind::InvalidOperation, format!("strftime_now has no %{other}")));
            }
        }?;
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_and_floats_read_as_in_python() {
        assert_eq!(strftime("%a %d %b %Y %H:%M:%S 100%%", 1_709_251_199).unwrap(), "Thu 29 Feb 2024 23:59:59 100%");
        assert_eq!(strftime("%Y-%m-%d %B", 1_735_689_600).unwrap(), "2025-01-01 January");
        assert_eq!([1.0, 0.0001, 1e-5, 1.5e16].map(float_repr), ["1.0", "0.0001", "1e-05", "1.5e+16"]);
    }
}
