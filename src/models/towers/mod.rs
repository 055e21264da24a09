//! Encoders of media. Each owns its preprocessing, its place in a prompt and the rule for its rows' positions.

mod clipping;
mod gemma3;
mod gemma4;
pub mod gemma4_audio;
mod idefics3;
mod lfm2;
mod projector;
mod qwen3vl;
mod siglip;

use crate::error::Result;
use crate::format::{Container, Metadata};
use crate::graph::{Batch, Graph};
use crate::image::Image;
use crate::platform::Shareable;
use crate::text::keys;

/// What is known of a tower before its weights are found.
pub struct Tower {
    /// The language models that take its rows.
    families: &'static [&'static str],
    /// Those families also have models of text alone, which mostly lack the placeholder.
    is_optional: bool,
    pub markup: Markup,
    pub position_rule: PositionRule,
    pub build: fn(&Container) -> Result<Encoder>,
    /// For the family's models that also hear.
    pub audio: Option<&'static AudioTower>,
}

pub struct AudioTower {
    pub markup: Markup,
    pub build: fn(&Container) -> Result<gemma4_audio::AudioEncoder>,
}

/// How a picture or a recording stands in a prompt.
pub struct Markup {
    /// What a chat template writes for it.
    pub placeholder: &'static str,
    /// The tokens before and after its rows, unless the template writes those too.
    pub frame: Option<[&'static str; 2]>,
    /// Text on both sides of all that.
    pub margin: &'static str,
}

const TOWERS: [&Tower; 5] = [&qwen3vl::TOWER, &idefics3::TOWER, &gemma3::TOWER, &lfm2::TOWER, &gemma4::TOWER];

pub fn of_family(family: &str) -> Option<&'static Tower> {
    TOWERS.into_iter().find(|tower| tower.families.contains(&family))
}

/// Whether a model is made for pictures, as far as its own metadata tells. It may still lack a projector.
pub fn takes_pictures(metadata: &Metadata) -> bool {
    let tower = metadata.text(keys::FAMILY).ok().flatten().and_then(of_family);
    let tokens = metadata.texts(keys::TOKENS).ok().flatten().unwrap_or_default();
    tower.is_some_and(|tower| !tower.is_optional || tokens.iter().any(|token| token == tower.markup.placeholder))
}

/// How the language model numbers an image's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PositionRule {
    /// One after another, as text.
    #[default]
    Sequential,
    /// M-RoPE: the rows share a time, and count height and width from it.
    Grid,
}

impl PositionRule {
    /// How far the time, height and width of a row lie past those of the first, in an image of so many columns.
    pub fn offsets(self, row: u32, columns: u32) -> [u32; 3] {
        match self {
            Self::Sequential => [row; 3],
            Self::Grid => [0, row / columns, row % columns],
        }
    }
}

pub struct Encoder {
    /// It ends in [`Output::Features`](crate::graph::Output::Features).
    pub graph: Graph,
    pub preprocessor: Box<dyn Preprocessor>,
    /// Settings and tensors of the file that the graph does not read, and that may matter.
    pub unused: Vec<String>,
}

/// Turns an image into the input of its tower's graph.
pub trait Preprocessor: Shareable {
    /// Sets the most pixels that an image is scaled to. `None` takes the tower's usual number.
    fn limit_pixels(&mut self, pixels: Option<u32>) -> Result<()>;

    fn max_pixels(&self) -> u32;

    /// The pixels in each row of the graph's input.
    fn pixels_per_row(&self) -> u32;

    /// The most rows in one step of the graph.
    fn max_rows(&self) -> u32 {
        self.max_pixels() / self.pixels_per_row()
    }

    fn preprocess(&self, image: &Image) -> Result<Preprocessed>;
}

pub struct Preprocessed {
    pub pieces: Vec<ImagePiece>,
    /// The height and width that the rows fill, line by line, under [`PositionRule::Grid`].
    pub grid: Option<[u32; 2]>,
}

pub enum ImagePiece {
    /// The step that encodes the image, or one tile of it.
    Rows(Batch),
    /// Tokens between tiles.
    Text(String),
}

impl From<Vec<ImagePiece>> for Preprocessed {
    fn from(pieces: Vec<ImagePiece>) -> Self {
        Self { pieces, grid: None }
    }
}
