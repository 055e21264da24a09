//! The tower of SmolVLM and SmolVLM2: SigLIP on tiles and on an overview, with each block of patches side by side in a
//! row. Its references are transformers' `idefics3` and `smolvlm`, and llama.cpp's `idefics3`.

use super::siglip::Tile;
use super::{Encoder, ImagePiece, Markup, PositionRule, Preprocessed, Preprocessor, Tower, projector};
use crate::error::Result;
use crate::format::Container;
use crate::image::{Image, Resampling};

const BOUNDARY: &str = "<fake_token_around_image>";

pub const TOWER: Tower = Tower {
    families: &["llama"],
    is_optional: true,
    markup: Markup { placeholder: "<image>", frame: Some([BOUNDARY; 2]), margin: "" },
    position_rule: PositionRule::Sequential,
    build,
    audio: None,
};

const USUAL_TILES_ACROSS: u32 = 4;
/// The vocabulary has tokens for no more rows and columns.
const MAX_TILES_ACROSS: u32 = 6;
const MAX_SIDE: u32 = 4096;

struct Tiler {
    tile: Tile,
    /// What the picture's longer side is scaled to first.
    longest: u32,
    is_split: bool,
}

fn build(container: &Container) -> Result<Encoder> {
    let mut net = projector::open(container, "idefics3")?;
    let tile = Tile::new(&net, 2, Resampling::Lanczos)?;
    let longest = net.layer_size("preproc_image_size", 0)?.unwrap_or(USUAL_TILES_ACROSS * tile.side).min(MAX_SIDE);
    let is_split = net.int("preproc_max_tiles")? != Some(1);
    let hidden = tile.encode(&mut net)?;
    let blocks = net.graph.merge_rows(hidden, tile.preparation.merge.pow(2));
    let output = net.linear("mm.model.fc", blocks, net.size("projection_dim")?)?;
    projector::finish(net, container, output, Tiler { tile, longest, is_split })
}

/// The height and width whose longer one is `longest`. `round` is applied to the other.
fn scaled_to(image: &Image, longest: u32, round: impl Fn(u32) -> u32) -> [u32; 2] {
    let aspect = f64::from(image.width()) / f64::from(image.height());
    match image.width() >= image.height() {
        true => [round((f64::from(longest) / aspect) as u32).max(1), longest],
        false => [longest, round((f64::from(longest) * aspect) as u32).max(1)],
    }
}

impl Preprocessor for Tiler {
    /// The tiles of a square picture stay within them, and there is always one.
    fn limit_pixels(&mut self, pixels: Option<u32>) -> Result<()> {
        match pixels.map(|pixels| pixels.isqrt() / self.tile.side) {
            None => {}
            Some(0 | 1) => self.is_split = false,
            Some(across) => self.longest = (across.min(MAX_TILES_ACROSS) * self.tile.side).min(MAX_SIDE),
        }
        Ok(())
    }

    fn max_pixels(&self) -> u32 {
        if self.is_split { self.longest.pow(2) } else { self.tile.side.pow(2) }
    }

    fn pixels_per_row(&self) -> u32 {
        self.tile.preparation.patch.pow(2)
    }

    fn max_rows(&self) -> u32 {
        self.tile.patches()
    }

    fn preprocess(&self, image: &Image) -> Result<Preprocessed> {
        let Tile { side, resampling, .. } = self.tile;
        let mut image = image.resized(scaled_to(image, self.longest, |length| length.next_multiple_of(2)), resampling);
        let mut pieces = Vec::new();
        // Each piece of text ends where the next tile starts.
        let mut text = String::new();
        if self.is_split && self.longest > side {
            let whole = |length: u32| length.max(1).next_multiple_of(side);
            let size = scaled_to(&image, whole(self.longest), whole);
            image = image.resized(size, resampling);
            for row in 0..size[0] / side {
                for column in 0..size[1] / side {
                    pieces.push(ImagePiece::Text(format!("{text}<row_{}_col_{}>", row + 1, column + 1)));
                    pieces.push(ImagePiece::Rows(self.tile.batch(&image.square([row * side, column * side], side))?));
                    text = BOUNDARY.into();
                }
                text = format!("\n{BOUNDARY}");
            }
            text = format!("\n\n{BOUNDARY}");
        }
        pieces.extend([ImagePiece::Text(text + "<global-img>"), ImagePiece::Rows(self.tile.batch(&image)?)]);
        Ok(pieces.into())
    }
}
