//! Tool calls in a model's own words.

mod generic;
mod reader;
mod style;
mod value;

pub use reader::{CallReader, Found};
pub use style::ToolStyle;
