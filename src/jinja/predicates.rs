//! Comparisons, and the tests that follow `is`.

use super::arguments::Arguments;
use super::value::{Shape, Value};
use super::{Result, fail, operators, strings};
use std::cmp::Ordering;
use std::rc::Rc;

pub fn holds(comparison: &str, left: &Value, right: &Value) -> Result<bool> {
    let ordered = |wanted: fn(Ordering) -> bool| Ok(left.compare(right)?.is_some_and(wanted));
    match comparison {
        "==" | "eq" | "equalto" => left.equals(right),
        "!=" | "ne" => Ok(!left.equals(right)?),
        "<" | "lt" | "lessthan" => ordered(Ordering::is_lt),
        "<=" | "le" => ordered(Ordering::is_le),
        ">" | "gt" | "greaterthan" => ordered(Ordering::is_gt),
        ">=" | "ge" => ordered(Ordering::is_ge),
        "in" => right.contains(left),
        "not in" => Ok(!right.contains(left)?),
        _ => fail!("there is no test named {comparison}"),
    }
}

pub fn test(name: &str, value: &Value, arguments: &Arguments) -> Result<bool> {
    let [other] = arguments.bind("other")?;
    let leaves = |divisor: &Value, rest| operators::binary("%", value.clone(), divisor)?.equals(&Value::Int(rest));
    Ok(match name {
        "defined" => !matches!(value, Value::Undefined),
        "undefined" => matches!(value, Value::Undefined),
        "none" => matches!(value, Value::None),
        "boolean" => matches!(value, Value::Bool(_)),
        "true" => matches!(value, Value::Bool(true)),
        "false" => matches!(value, Value::Bool(false)),
        "integer" => matches!(value, Value::Int(_)),
        "float" => matches!(value, Value::Float(_)),
        "number" => value.as_float().is_some(),
        "string" => value.as_str().is_some(),
        "escaped" => matches!(value, Value::Text(text) if text.is_markup),
        "mapping" => value.as_dict().is_some(),
        "iterable" => matches!(value, Value::Undefined | Value::Text(_) | Value::List(_) | Value::Loop(..)),
        // Whatever has a length and items, as even a dict and Jinja's undefined do.
        "sequence" => match value {
            Value::List(list) => matches!(list.shape, Shape::List | Shape::Tuple | Shape::Dict),
            _ => matches!(value, Value::Undefined | Value::Text(_)),
        },
        "callable" => {
            matches!(
                value,
                Value::Undefined | Value::Macro { .. } | Value::Function(_) | Value::Method(..) | Value::Loop(..)
            )
        }
        "odd" => leaves(&Value::Int(2), 1)?,
        "even" => leaves(&Value::Int(2), 0)?,
        "divisibleby" => leaves(&other, 0)?,
        "lower" => strings::is(&*value.to_text()?, "islower")?,
        "upper" => strings::is(&*value.to_text()?, "isupper")?,
        "sameas" => match (value, &other) {
            (Value::List(left), Value::List(right)) => Rc::ptr_eq(left, right),
            _ => value.type_name() == other.type_name() && value.equals(&other)?,
        },
        _ => holds(name, value, &other)?,
    })
}
