//! Typed key-value metadata, in GGUF's vocabulary.

use crate::error::{Result, error};
use std::collections::BTreeMap;
use std::fmt;

/// Integers of every width are held alike, because exporters disagree about widths.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Int(i128),
    Float(f64),
    Bool(bool),
    Text(String),
    Array(Array),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Array {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Bools(Vec<bool>),
    Texts(Vec<String>),
    Nested(Vec<Array>),
}

impl Array {
    pub fn count(&self) -> usize {
        match self {
            Self::Ints(items) => items.len(),
            Self::Floats(items) => items.len(),
            Self::Bools(items) => items.len(),
            Self::Texts(items) => items.len(),
            Self::Nested(items) => items.len(),
        }
    }
}

/// Short, whatever the value's length.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(int) => write!(f, "{int}"),
            Self::Float(float) => write!(f, "{:?}", *float as f32),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Text(text) if text.len() > 80 => write!(f, "({} bytes of text)", text.len()),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Array(items) => write!(f, "({} items)", items.count()),
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $make:expr),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}

value_from!(
    u32 => |value| Value::Int(i128::from(value)),
    f64 => Value::Float,
    bool => Value::Bool,
    &str => |text| Value::Text(String::from(text)),
    Vec<String> => |texts| Value::Array(Array::Texts(texts)),
    Vec<bool> => |flags| Value::Array(Array::Bools(flags)),
    Vec<i64> => |ints| Value::Array(Array::Ints(ints))
);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata(pub BTreeMap<String, Value>);

impl Metadata {
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    /// `None` when the key is absent, and an error when `read` rejects its value.
    fn typed<'a, T>(&'a self, key: &str, wanted: &str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        let checked = |value| read(value).ok_or_else(|| error!(InvalidModel, "metadata {key} is not {wanted}"));
        self.0.get(key).map(checked).transpose()
    }

    pub fn int(&self, key: &str) -> Result<Option<u32>> {
        self.typed(key, "an unsigned 32-bit integer", |value| match value {
            Value::Int(int) => u32::try_from(*int).ok(),
            _ => None,
        })
    }

    /// A value that is either shared by all layers or given for each.
    pub fn layer_int(&self, key: &str, layer: u32) -> Result<Option<u32>> {
        self.typed(key, "an unsigned integer, or one for each layer", |value| match value {
            Value::Int(int) => u32::try_from(*int).ok(),
            Value::Array(Array::Ints(ints)) => u32::try_from(*ints.get(layer as usize)?).ok(),
            _ => None,
        })
    }

    pub fn float(&self, key: &str) -> Result<Option<f64>> {
        self.typed(key, "a finite number", |value| match value {
            Value::Float(float) if float.is_finite() => Some(*float),
            Value::Int(int) => Some(*int as f64),
            _ => None,
        })
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.typed(key, "a boolean", |value| match value {
            Value::Bool(flag) => Some(*flag),
            Value::Int(int @ (0 | 1)) => Some(*int == 1),
            _ => None,
        })
    }

    /// A flag that is either shared by all layers or given for each.
    pub fn layer_flag(&self, key: &str, layer: u32) -> Result<Option<bool>> {
        self.typed(key, "a boolean, or one for each layer", |value| match value {
            Value::Bool(flag) => Some(*flag),
            Value::Array(Array::Bools(flags)) => flags.get(layer as usize).copied(),
            Value::Array(Array::Ints(ints)) => ints.get(layer as usize).map(|&int| int != 0),
            _ => None,
        })
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        self.typed(key, "a string", |value| match value {
            Value::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn texts(&self, key: &str) -> Result<Option<&[String]>> {
        self.typed(key, "an array of strings", |value| match value {
            Value::Array(Array::Texts(texts)) => Some(texts.as_slice()),
            _ => None,
        })
    }

    pub fn floats(&self, key: &str) -> Result<Option<&[f64]>> {
        self.typed(key, "an array of numbers", |value| match value {
            Value::Array(Array::Floats(floats)) => Some(floats.as_slice()),
            _ => None,
        })
    }

    pub fn ints(&self, key: &str) -> Result<Option<&[i64]>> {
        self.typed(key, "an array of integers", |value| match value {
            Value::Array(Array::Ints(ints)) => Some(ints.as_slice()),
            _ => None,
        })
    }
}
