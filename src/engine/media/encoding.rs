//! The steps that encode one preprocessed image.

use crate::engine::cache::raw::{Block, EncodedImage};
use crate::engine::execute::{GraphName, Runner};
use crate::error::{Result, ensure};
use crate::graph::Batch;
use std::collections::VecDeque;
use std::sync::Arc;

pub struct Encoding {
    /// For each tile that is left: the tokens before it, and its step.
    pub(super) tiles: VecDeque<(Vec<u32>, Batch)>,
    /// Of the tiles so far.
    pub(super) values: Vec<f32>,
    pub(super) grid: [u32; 2],
    /// See [`Block::source`].
    pub(super) source: u64,
}

impl Encoding {
    /// Encodes a tile. The last one gives the image. After an error, or if the future is dropped, it can be tried again.
    pub async fn step(&mut self, runner: &mut Runner) -> Result<Option<EncodedImage>> {
        let backend = runner.graphs.get(GraphName::Vision).expect("preprocessing loads the graph");
        if let Some((tokens, batch)) = self.tiles.front() {
            let rows = backend.outputs(batch).await?;
            let is_finite = rows.iter().all(|value| value.is_finite());
            ensure!(is_finite, NonFinite, "the vision encoder gave a NaN or an infinity; its weights may be damaged");
            self.values.extend(tokens.iter().flat_map(|&token| Block::token_row(token, runner.raw.width)));
            self.values.extend(rows);
            self.tiles.pop_front();
        }
        if !self.tiles.is_empty() {
            return Ok(None);
        }
        // They are far larger than the language model's, and seldom used.
        if let Some(gpu) = backend.gpu() {
            gpu.release_activations().await?;
        }
        let block = Block::new(self.grid, std::mem::take(&mut self.values), self.source);
        runner.raw.latest = Arc::downgrade(&block);
        Ok(Some(EncodedImage(block)))
    }
}
