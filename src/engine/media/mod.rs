//! Turns images and audio into rows of the language model, through whichever towers its family has.

mod audio;
mod encoding;
mod images;

pub use encoding::Encoding;
pub use images::Prepared;

use crate::engine::execute::{GraphName, Runner};
use crate::engine::load::{Event, LoadOptions, Location};
use crate::error::{Error, Result, bail, ensure, error};
use crate::format::{Container, Metadata};
use crate::gpu::Gpu;
use crate::graph::{Graph, KvType, Output};
use crate::models::towers::gemma4_audio::AudioPreprocessor;
use crate::models::towers::{self, AudioTower, PositionRule, Preprocessor, Tower};
use crate::models::{self, ollama};
use std::sync::Arc;

/// A model's towers. The weights of each load when its first input comes.
pub struct Media {
    family: String,
    tower: Option<&'static Tower>,
    /// Its family has a tower, and its own files do not speak against it.
    takes_pictures: bool,
    /// The model's own files, among which its projector is looked for.
    pub model_files: Option<Location>,
    /// A projector that the caller named.
    projector: Option<Location>,
    /// Each is there once its tower's graphs have loaded.
    preprocessor: Option<Box<dyn Preprocessor>>,
    audio_preprocessor: Option<AudioPreprocessor>,
    pub gpu: Option<Arc<Gpu>>,
}

impl Media {
    pub fn new(metadata: &Metadata, gpu: Option<Arc<Gpu>>) -> Self {
        let family = metadata.text("general.architecture").ok().flatten().unwrap_or_default();
        Self {
            family: family.into(),
            tower: towers::of_family(family),
            takes_pictures: towers::takes_pictures(metadata),
            model_files: None,
            projector: None,
            preprocessor: None,
            audio_preprocessor: None,
            gpu,
        }
    }

    pub fn position_rule(&self) -> PositionRule {
        self.tower.map(|tower| tower.position_rule).unwrap_or_default()
    }

    pub fn tower(&self) -> Result<&'static Tower> {
        self.tower.ok_or_else(|| self.no_images())
    }

    pub fn audio_tower(&self) -> Result<&'static AudioTower> {
        let tower = self.tower.and_then(|tower| tower.audio);
        tower.ok_or_else(|| error!(Unsupported, "audio is not supported in a chat with {} models", self.family))
    }

    fn no_images(&self) -> Error {
        let unless = if self.tower.is_some() { " without a vision tower" } else { "" };
        error!(Unsupported, "images are not supported for {} models{unless}", self.family)
    }

    /// Names the projector, in place of the model's own.
    pub fn set_projector(&mut self, runner: &mut Runner, location: Location) {
        self.projector = Some(location);
        self.preprocessor = None;
        self.audio_preprocessor = None;
        for name in [GraphName::Vision, GraphName::Audio(0), GraphName::Audio(1)] {
            runner.graphs.remove(name);
        }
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

/// Refuses a tower whose last graph does not give the language model's rows, and tells of what it leaves unused.
fn check_tower(last: &Graph, unused: &[String], runner: &Runner, options: &LoadOptions) -> Result<()> {
    if let Some(warning) = models::warning(unused) {
        options.report(Event::Notice(&warning));
    }
    let own = last.output_width(Some(Output::Features)) as usize;
    let width = runner.raw.width;
    ensure!(own == width, InvalidModel, "the projector is another model's: its rows have {own} values, not {width}");
    Ok(())
}

/// A tower's cache is small, and its heads are seldom whole blocks.
fn kv_of_towers(options: &LoadOptions) -> KvType {
    if options.kv == KvType::F32 { options.kv } else { KvType::F16 }
}
