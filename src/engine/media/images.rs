//! Loads the vision tower, and prepares an image for it.

use super::{Encoding, Media, check_tower, kv_of_towers};
use crate::engine::cache::raw::EncodedImage;
use crate::engine::execute::{GraphName, Runner};
use crate::engine::load::LoadOptions;
use crate::engine::load::upload::load_backend;
use crate::error::{ErrorKind, Result, ensure, ensure_fits};
use crate::graph::{PAGE_ROWS, StateConfig};
use crate::image::Image;
use crate::models::towers::{Encoder, ImagePiece, Preprocessed, Preprocessor};
use crate::text::Tokenizer;
use std::collections::VecDeque;
use twox_hash::XxHash64;

pub enum Prepared {
    /// The same image has been encoded before.
    Cached(EncodedImage),
    ToEncode(Encoding),
}

impl Media {
    /// Without a tokenizer, an image has only the rows of its tiles.
    pub async fn prepare(
        &mut self,
        runner: &mut Runner,
        image: &Image,
        tokenizer: Option<&Tokenizer>,
        options: &LoadOptions,
    ) -> Result<Prepared> {
        let preprocessor = match self.preprocessor {
            Some(ref preprocessor) => preprocessor,
            None => {
                let loaded = self.load_vision(runner, options).await?;
                &*self.preprocessor.insert(loaded)
            }
        };
        let source = XxHash64::oneshot(image.digest(), &preprocessor.max_pixels().to_le_bytes());
        if let Some(cached) = runner.raw.image(|block| block.source == source) {
            return Ok(Prepared::Cached(cached));
        }
        let Preprocessed { pieces, grid } = preprocessor.preprocess(image)?;
        let mut tiles = VecDeque::new();
        let mut tokens = Vec::new();
        for piece in pieces {
            match piece {
                ImagePiece::Text(text) => {
                    tokens.extend(tokenizer.iter().flat_map(|own| own.encode_continuation(&text)))
                }
                ImagePiece::Rows(batch) => tiles.push_back((std::mem::take(&mut tokens), batch)),
            }
        }
        let rows = tiles.iter().map(|(tokens, batch)| (tokens.len() + batch.outputs.len()) as u32).sum::<u32>();
        let context = runner.context;
        ensure_fits!(rows, 0, context, "the image takes {rows} rows, but the context holds {context}");
        let most = runner.graphs.language.max_step_rows();
        ensure!(
            rows <= most || !runner.sees_whole_pictures,
            Unsupported,
            "the image takes {rows} rows, and this model takes up to {most} at once; allow it fewer pixels"
        );
        Ok(Prepared::ToEncode(Encoding { tiles, values: Vec::new(), grid: grid.unwrap_or([1, rows]), source }))
    }

    async fn load_vision(&mut self, runner: &mut Runner, options: &LoadOptions) -> Result<Box<dyn Preprocessor>> {
        let tower = self.tower()?;
        let is_for_text = !self.takes_pictures && self.projector.is_none();
        let projector = self.open_projector(options).await.map_err(|cause| match cause.kind() {
            ErrorKind::Unsupported if is_for_text => self.no_images(),
            _ => cause,
        })?;
        let Encoder { graph, mut preprocessor, unused } = (tower.build)(&projector)?;
        check_tower(&graph, &unused, runner, options)?;
        preprocessor.limit_pixels(options.image_pixels)?;

        let rows = preprocessor.max_rows();
        let pages = rows.div_ceil(PAGE_ROWS);
        let config = StateConfig { kv: kv_of_towers(options), pages, ring_pages: 0, slots: 1, state_slots: 0 };
        let mut backend = load_backend(graph, config, rows, self.gpu.clone(), options).await?;
        let most_rows = backend.gpu().map_or(rows, |gpu| gpu.layout.step_rows());
        let [pixels, most] = [rows, most_rows].map(|rows| rows * preprocessor.pixels_per_row());
        ensure!(pixels <= most, Unsupported, "this GPU's bindings hold images of up to {most} pixels, not {pixels}");
        runner.graphs.insert(GraphName::Vision, backend);
        Ok(preprocessor)
    }
}
