//! The logits of given rows.

use super::Model;
use crate::engine::cache::raw::Row;
use crate::error::{Result, ensure_fits};
use crate::graph::Output;

impl Model {
    /// The logits after each of `tokens`, which replace the selected sequence. All are finite.
    pub async fn logits(&mut self, tokens: &[u32]) -> Result<Vec<Vec<f32>>> {
        let mut rows = Vec::new();
        let keep = |_, logits: &[f32]| {
            rows.push(logits.to_vec());
            Ok(())
        };
        self.runner.evaluate(&self.selected, tokens, 0, None, keep).await?;
        Ok(rows)
    }

    /// Like [`Self::logits`], for any mix of tokens, embeddings and images. An image gives logits for each of its rows.
    pub async fn logits_of(&mut self, rows: &[Row]) -> Result<Vec<Vec<f32>>> {
        let ids = self.ids_of(rows)?;
        self.logits(&ids).await
    }

    /// The tokens, with stand-in ids for the other rows. Those hold until the next such call, or while a sequence
    /// has them.
    pub(crate) fn ids_of(&mut self, rows: &[Row]) -> Result<Vec<u32>> {
        self.runner.check_is_decoder()?;
        self.runner.forget_unheld_rows();
        let count = rows.len();
        let context = self.runner.context;
        ensure_fits!(count, 0, context, "the input has {count} rows, but the context holds {context}");
        let width = self.runner.graphs.language.graph().output_width(Some(Output::Hidden));
        self.runner.raw.ids_of(rows, width as usize)
    }
}
