//! The SigLIP encoder of SmolVLM, Gemma 3 and LFM2-VL. Its references are transformers' `siglip` and `siglip2`.

use super::projector::{self, MAX_PATCHES};
use crate::error::{Result, ensure};
use crate::graph::{Batch, Expr, GatherIndex, NormKind, Reach, Unary, ValueId};
use crate::image::{Image, Preparation, Resampling, patches_on_grid};
use crate::models::net::Net;

pub const POSITIONS: &str = "v.position_embd.weight";

/// The last hidden state of each patch. `positions` are their embeddings.
pub fn encode(net: &mut Net, patch: u32, positions: ValueId) -> Result<ValueId> {
    let pixels = net.graph.raw(0, 3 * patch * patch);
    let embedded = Expr::from(projector::convolve_patches(net, "v.patch_embd.weight", pixels)?);
    let embedded = embedded + net.vector("v.patch_embd.bias", net.width)? + positions;
    let mut x = net.graph.map(embedded)?;
    for layer in 0..net.layers {
        x = block(net, layer, x)?;
    }
    // A model may take its features from the layer before the last.
    net.ignored.push(format!("v.blk.{}.", net.layers));
    net.norm("v.post_ln", x, NormKind::Layer, net.width)
}

fn block(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let width = net.width;
    let name = |part: &str| format!("v.blk.{layer}.{part}");
    let heads = net.size("attention.head_count")?;
    ensure!(width.is_multiple_of(heads), InvalidModel, "{heads} heads do not fit a width of {width}");
    let size = width / heads;
    let normed = net.norm(&name("ln1"), x, NormKind::Layer, width)?;
    let mut project = |part| net.linear(&name(part), normed, width);
    let projected = [project("attn_q")?, project("attn_k")?, project("attn_v")?];
    let attended = net.graph.attention(projected, size, (size as f32).powf(-0.5), Reach::Bidirectional)?;
    let mixed = net.linear(&name("attn_out"), attended, width)?;
    let x = net.add(x, mixed)?;

    // llama.cpp's converter once swapped these two names, and many files still have them so.
    let [mut up, mut down] = [name("ffn_up"), name("ffn_down")];
    if net.graph.find(&format!("{up}.weight")).is_some_and(|matrix| matrix.columns() != width) {
        std::mem::swap(&mut up, &mut down);
    }
    // Those files may also state a wrong size.
    net.int("feed_forward_length")?;
    let hidden = net.graph.tensor(&format!("{up}.weight"), width, None)?.rows();
    let normed = net.norm(&name("ln2"), x, NormKind::Layer, width)?;
    let fed = net.two_layers([&up, &down], normed, [hidden, width], Unary::Gelu)?;
    net.add(x, fed)
}

/// A square of one size, with a learned position for each of its patches.
pub struct Tile {
    pub preparation: Preparation,
    pub resampling: Resampling,
    /// In pixels. What is left after the last whole patch is not seen.
    pub side: u32,
}

impl Tile {
    pub fn new(net: &Net, usual_merge: u32, usual_resampling: Resampling) -> Result<Self> {
        let preparation = projector::preparation(net, projector::scale_factor(net, usual_merge)?, [0; 2])?;
        let tile = Self {
            preparation,
            resampling: projector::resampling(net, usual_resampling)?,
            side: net.size("image_size")?,
        };
        let across = tile.patches_across();
        let fits = (1..=MAX_PATCHES.isqrt()).contains(&across) && across.is_multiple_of(preparation.merge);
        ensure!(fits, InvalidModel, "an image of {} pixels does not fit its patches", tile.side);
        Ok(tile)
    }

    fn patches_across(&self) -> u32 {
        self.side / self.preparation.patch
    }

    pub fn patches(&self) -> u32 {
        self.patches_across().pow(2)
    }

    /// The last hidden state of each patch.
    pub fn encode(&self, net: &mut Net) -> Result<ValueId> {
        let table = net.graph.weight(POSITIONS, net.width, Some(self.patches()))?;
        let positions = net.graph.gather(table, GatherIndex::Position);
        encode(net, self.preparation.patch, positions)
    }

    /// The step for a picture, which is stretched to the tile.
    pub fn batch(&self, image: &Image) -> Result<Batch> {
        let across = self.patches_across();
        let seen = image.resized([self.side; 2], self.resampling).square([0; 2], across * self.preparation.patch);
        let patches = patches_on_grid(&seen, &self.preparation, [across; 2], Resampling::Bilinear)?;
        Ok(projector::batch(&patches, self.preparation.merge, |[y, x], _| [y * across + x; 3]))
    }
}
