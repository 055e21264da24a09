//! Turns images into rows, with a projector that loads when the first one comes.

use super::backend::AnyBackend;
use super::device::load_backend;
use super::location::Location;
use super::raw::{Block, EncodedImage};
use super::{Event, LoadOptions, Model};
use crate::error::{Result, bail, ensure};
use crate::gpu::Gpu;
use crate::graph::{KvType, PAGE_ROWS, StateConfig};
use crate::image::{self, Image};
use crate::models::{self, vision};
use std::sync::Arc;
use twox_hash::XxHash64;

const DEFAULT_PIXELS: u32 = 1 << 20;
/// Attention's work grows with the square of this.
const MAX_PATCHES: u32 = 1 << 15;

pub struct Vision {
    /// The model's own files, among which its projector is looked for.
    home: Option<Location>,
    /// A projector that the caller named.
    named: Option<Location>,
    encoder: Option<Encoder>,
    gpu: Option<Arc<Gpu>>,
    pub options: LoadOptions,
}

struct Encoder {
    backend: AnyBackend,
    input: vision::VisionInput,
}

impl Vision {
    pub fn new(gpu: Option<Arc<Gpu>>, options: LoadOptions) -> Self {
        Self { home: None, named: None, encoder: None, gpu, options }
    }

    /// `width` is that of the model's raw rows.
    async fn encoder(&mut self, width: usize) -> Result<&mut Encoder> {
        match self.encoder {
            Some(ref mut encoder) => Ok(encoder),
            None => {
                let encoder = self.load(width).await?;
                Ok(self.encoder.insert(encoder))
            }
        }
    }

    async fn load(&mut self, width: usize) -> Result<Encoder> {
        let options = &self.options;
        let container = match (&self.named, &self.home) {
            (Some(named), _) if named.gguf.is_some() => named.open_gguf().await?,
            (Some(location), _) | (None, Some(location)) => location.open_projector(options).await?,
            (None, None) => bail!(Unsupported, "images need a vision projector (mmproj)"),
        };
        let vision::VisionEncoder { graph, mut input, unused } = vision::build(&container)?;
        models::warning(&unused).iter().for_each(|warning| options.report(Event::Notice(warning)));
        let own = graph.output_width();
        ensure!(
            own as usize == width,
            InvalidModel,
            "the projector is another model's: its rows have {own} values, not {width}"
        );

        let preparation = &mut input.preparation;
        let (patch, row) = (preparation.patch.pow(2), (preparation.patch * preparation.merge).pow(2));
        let (usual, allowed) =
            (DEFAULT_PIXELS.min(preparation.max_pixels).clamp(row, 4096 * patch), row..=MAX_PATCHES * patch);
        let pixels = options.image_pixels.unwrap_or(usual);
        ensure!(
            allowed.contains(&pixels),
            InvalidInput,
            "an image may have {row} to {} pixels, not {pixels}",
            allowed.end()
        );
        (preparation.min_pixels, preparation.max_pixels) = (preparation.min_pixels.min(pixels), pixels);

        // Its cache is small, and its heads are seldom whole blocks.
        let (patches, kv) = (pixels / patch, if options.kv == KvType::F32 { options.kv } else { KvType::F16 });
        let config = StateConfig { kv, pages: patches.div_ceil(PAGE_ROWS), ring_pages: 0, slots: 1, state_slots: 0 };
        let mut backend = load_backend(graph, config, patches, self.gpu.clone(), options).await?;
        let most = backend.gpu().map_or(u32::MAX, |gpu| gpu.layout.step_rows() * patch);
        ensure!(pixels <= most, Unsupported, "this GPU's bindings hold images of up to {most} pixels, not {pixels}");
        Ok(Encoder { backend, input })
    }
}

impl Model {
    /// Makes an image ready for [`Part::Image`](super::Part) or [`Row::Image`](super::Row).
    ///
    /// The first call loads the vision projector, downloading it if need be. An image that a sequence still holds is
    /// not encoded again.
    pub async fn encode_image(&mut self, image: &Image) -> Result<EncodedImage> {
        let family = &self.fingerprint.family;
        ensure!(
            ["qwen3vl", "qwen35", "qwen35moe"].contains(&family.as_str()),
            Unsupported,
            "images are not supported for {family} models"
        );
        let Encoder { backend, input } = self.vision.encoder(self.runner.raw.width).await?;
        let source = XxHash64::oneshot(image.digest(), &input.preparation.max_pixels.to_le_bytes());
        if let Some(known) = self.runner.raw.image(|block| block.source == source) {
            return Ok(known);
        }
        let patches = image::patches(image, &input.preparation)?;
        let grid = patches.grid.map(|count| count / input.preparation.merge);
        let (rows, context) = (grid[0] * grid[1], self.runner.context);
        ensure!(rows <= context, ContextFull, "the image takes {rows} rows, but the context holds {context}");
        let mut values = Vec::new();
        let keep = |row: &[f32]| {
            values.extend(row);
            Ok(())
        };
        backend.logits(&input.batch(&patches), keep).await?;
        // They are far larger than the language model's, and seldom used.
        if let Some(gpu) = backend.gpu() {
            gpu.release_activations().await?;
        }
        let is_finite = values.iter().all(|value: &f32| value.is_finite());
        ensure!(is_finite, NonFinite, "the vision encoder gave a NaN or an infinity; its weights may be damaged");
        Ok(EncodedImage(Block::new(grid, values, source)))
    }

    /// Tells the model where its own files are, so that the first image can find the projector among them.
    pub(crate) fn set_home(&mut self, location: Location) {
        self.vision.home = Some(location);
    }

    /// Names the projector, in place of the model's own.
    pub(crate) fn set_projector(&mut self, location: Location) {
        (self.vision.named, self.vision.encoder) = (Some(location), None);
    }
}
