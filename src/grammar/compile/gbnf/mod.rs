//! llama.cpp's GBNF.
//!
//! GBNF has no lexer, and llguidance's is greedy and never goes back, so it would lose some of a grammar's texts. Here
//! each rule is an automaton over bytes, and an Earley parser follows them all.

mod automaton;
mod earley;
mod matcher;
mod syntax;

pub use matcher::Matcher;
pub use syntax::is_gbnf;
