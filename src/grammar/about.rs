//! What a caller has to know of a compiled grammar.

#[derive(Default)]
pub struct About {
    /// Each names a part of a schema that it does not enforce.
    pub notices: Vec<String>,
    /// Those that a GBNF grammar names as tokens.
    pub named_tokens: Vec<u32>,
}
