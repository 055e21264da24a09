//! The tower of Gemma 3: SigLIP on one square, with the mean of each block of patches as a row. Its references are
//! transformers' `gemma3` and llama.cpp's.

use super::siglip::Tile;
use super::{Encoder, ImagePiece, Markup, PositionRule, Preprocessed, Preprocessor, Tower, projector};
use crate::error::Result;
use crate::format::Container;
use crate::graph::NormKind;
use crate::image::{Image, Resampling};

const START: &str = "<start_of_image>";
const PROJECTION: &str = "mm.input_projection.weight";

pub const TOWER: Tower = Tower {
    families: &["gemma3"],
    is_optional: true,
    markup: Markup { placeholder: START, frame: Some([START, "<end_of_image>"]), margin: "\n\n" },
    position_rule: PositionRule::Sequential,
    build,
    audio: None,
};

struct Stretcher(Tile);

fn build(container: &Container) -> Result<Encoder> {
    let mut net = projector::open(container, "gemma3")?;
    let tile = Tile::new(&net, 4, Resampling::Bilinear)?;
    let hidden = tile.encode(&mut net)?;
    let pooled = net.graph.pool_rows(hidden);
    let normed = net.norm("mm.soft_emb_norm", pooled, NormKind::Rms, net.width)?;
    // This one matrix has a row for each input.
    let stored = net.graph.tensor(PROJECTION, net.size("projection_dim")?, Some(net.width))?;
    let projection = net.graph.add_weight(PROJECTION, stored.transpose_each(net.width)?);
    let output = net.graph.matmul(normed, projection)?;
    projector::finish(net, container, output, Stretcher(tile))
}

impl Preprocessor for Stretcher {
    /// Every picture is one tile.
    fn limit_pixels(&mut self, _: Option<u32>) -> Result<()> {
        Ok(())
    }

    fn max_pixels(&self) -> u32 {
        self.0.patches() * self.pixels_per_row()
    }

    fn pixels_per_row(&self) -> u32 {
        self.0.preparation.patch.pow(2)
    }

    fn preprocess(&self, image: &Image) -> Result<Preprocessed> {
        Ok(vec![ImagePiece::Rows(self.0.batch(image)?)].into())
    }
}
