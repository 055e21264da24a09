//! Says which tokens may come next in an answer.

use crate::error::Result;

/// What a model's grammars share.
#[derive(Default)]
pub struct Grammars {}

pub struct Matcher {}

impl Matcher {
    /// Bit `id % 32` of word `id / 32` is set for each token of the tokenizer that is allowed. `None` allows all.
    pub fn mask(&mut self) -> Result<Option<Vec<u32>>> {
        Ok(None)
    }

    /// Takes a token that was drawn. It may be the one that ends the answer.
    pub fn consume(&mut self, _token: u32) -> Result<()> {
        Ok(())
    }

    /// The tokens that must come next, which count as consumed. None of them ends the answer.
    pub fn take_forced(&mut self) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }
}
