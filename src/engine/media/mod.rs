//! Turns images into rows of the language model, through whichever tower its family has.

mod encoding;

pub use encoding::Encoding;

use crate::engine::cache::raw::EncodedImage;
use crate::engine::execute::{GraphName, Runner};
use crate::engine::load::upload::load_backend;
use crate::engine::load::{Event, LoadOptions, Location};
use crate::error::{Result, bail, ensure, ensure_fits, error};
use crate::format::Container;
use crate::gpu::Gpu;
use crate::graph::{KvType, Output, PAGE_ROWS, StateConfig};
use crate::image::Image;
use crate::models::towers::{self, Encoder, PositionRule, Preprocessor, Tower};
use crate::models::{self, ollama};
use std::sync::Arc;
use twox_hash::XxHash64;

/// A model's tower. Its weights load when the first image comes.
pub struct Media {
    /// The error is for a family that has none.
    tower: Result<&'static Tower>,
    /// The model's own files, among which its projector is looked for.
    pub model_files: Option<Location>,
    /// A projector that the caller named.
    projector: Option<Location>,
    /// It is there once the tower's graph has loaded.
    preprocessor: Option<Box<dyn Preprocessor>>,
    pub gpu: Option<Arc<Gpu>>,
}

pub enum Prepared {
    /// The same image has been encoded before.
    Cached(EncodedImage),
    ToEncode(Encoding),
}

impl Media {
    pub fn new(family: &str, gpu: Option<Arc<Gpu>>) -> Self {
        let tower = towers::of_family(family)
            .ok_or_else(|| error!(Unsupported, "images are not supported for {family} models"));
        Self { tower, model_files: None, projector: None, preprocessor: None, gpu }
    }

    pub fn position_rule(&self) -> PositionRule {
        self.tower.as_ref().map(|tower| tower.position_rule).unwrap_or_default()
    }

    /// What a chat template writes for each image.
    pub fn placeholder(&self) -> Result<&'static str> {
        self.tower.clone().map(|tower| tower.placeholder)
    }

    /// Names the projector, in place of the model's own.
    pub fn set_projector(&mut self, runner: &mut Runner, location: Location) {
        self.projector = Some(location);
        self.preprocessor = None;
        runner.graphs.remove(GraphName::Vision);
    }

    pub async fn prepare(&mut self, runner: &mut Runner, image: &Image, options: &LoadOptions) -> Result<Prepared> {
        let preprocessor = match self.preprocessor {
            Some(ref preprocessor) => preprocessor,
            None => {
                let loaded = self.load(runner, options).await?;
                &*self.preprocessor.insert(loaded)
            }
        };
        let source = XxHash64::oneshot(image.digest(), &preprocessor.max_pixels().to_le_bytes());
        if let Some(cached) = runner.raw.image(|block| block.source == source) {
            return Ok(Prepared::Cached(cached));
        }
        let input = preprocessor.preprocess(image)?;
        let rows = input.grid[0] * input.grid[1];
        let context = runner.context;
        ensure_fits!(rows, 0, context, "the image takes {rows} rows, but the context holds {context}");
        Ok(Prepared::ToEncode(Encoding { graph: GraphName::Vision, input, source }))
    }

    async fn load(&mut self, runner: &mut Runner, options: &LoadOptions) -> Result<Box<dyn Preprocessor>> {
        let tower = self.tower.clone()?;
        let Encoder { graph, mut preprocessor, unused } = (tower.build)(&self.open_projector(options).await?)?;
        if let Some(warning) = models::warning(&unused) {
            options.report(Event::Notice(&warning));
        }
        let own = graph.output_width(Some(Output::Features)) as usize;
        let width = runner.raw.width;
        ensure!(
            own == width,
            InvalidModel,
            "the projector is another model's: its rows have {own} values, not {width}"
        );
        preprocessor.limit_pixels(options.image_pixels)?;

        let pixels = preprocessor.max_pixels();
        let rows = pixels / preprocessor.pixels_per_row();
        // Its cache is small, and its heads are seldom whole blocks.
        let kv = if options.kv == KvType::F32 { options.kv } else { KvType::F16 };
        let config = StateConfig { kv, pages: rows.div_ceil(PAGE_ROWS), ring_pages: 0, slots: 1, state_slots: 0 };
        let mut backend = load_backend(graph, config, rows, self.gpu.clone(), options).await?;
        let most = backend.gpu().map_or(u32::MAX, |gpu| gpu.layout.step_rows() * preprocessor.pixels_per_row());
        ensure!(pixels <= most, Unsupported, "this GPU's bindings hold images of up to {most} pixels, not {pixels}");
        runner.graphs.insert(GraphName::Vision, backend);
        Ok(preprocessor)
    }

    async fn open_projector(&self, options: &LoadOptions) -> Result<Container> {
        let file = match (&self.projector, &self.model_files) {
            (Some(named), _) if named.gguf.is_some() => named.open_gguf().await?,
            (Some(location), _) | (None, Some(location)) => location.open_projector(options).await?,
            (None, None) => bail!(Unsupported, "images need a vision projector (mmproj)"),
        };
        if ollama::has_projector(&file) { ollama::projector(&file) } else { Ok(file) }
    }
}
