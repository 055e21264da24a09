//! `append` and `pop` on a list in a namespace. transformers refuses them, but templates written for llama.cpp, such as
//! Kimi K2's, keep a queue that way.

use super::arguments::Arguments;
use super::value::{List, Shape, Value};
use super::{Result, budget, fail};

/// Puts a changed copy of the list into the namespace, and gives the method's result.
pub fn change(namespace: &mut List, field: &str, method: &str, arguments: &Arguments) -> Result<Value> {
    let mut items = match namespace.field(field)? {
        Some(Value::List(list)) if list.shape == Shape::List => list.items.clone(),
        _ => fail!("{field} is no list, so it has no {method}"),
    };
    budget::charge_instructions(items.len())?;
    let result = if method == "append" {
        items.extend(arguments.bind::<1>("object")?);
        Value::None
    } else {
        let [index] = arguments.bind("index")?;
        let index = index.int_or(-1)?;
        match usize::try_from(if index < 0 { index + items.len() as i64 } else { index }) {
            Ok(index) if index < items.len() => items.remove(index),
            _ => fail!("pop found no item {index} in {field}"),
        }
    };
    namespace.insert(Value::string(field)?, Value::list(Shape::List, &items)?)?;
    Ok(result)
}
