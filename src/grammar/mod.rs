//! Schemas, regular expressions, grammars and tool calls as sets of allowed tokens. It knows no tokenizer.
//!
//! The npm package keeps `compile/` in a wasm module of its own, which `www/grammar/` builds from these same files.
//! So they import nothing from the rest of the crate, and their errors are strings.

pub mod about;
#[cfg(not(target_arch = "wasm32"))]
mod compile;
pub mod dialect;
pub mod kinds;
#[cfg(target_arch = "wasm32")]
mod remote;

#[cfg(not(target_arch = "wasm32"))]
pub use compile::{Compiler, Parser};
#[cfg(target_arch = "wasm32")]
pub use remote::{Compiler, Parser};
