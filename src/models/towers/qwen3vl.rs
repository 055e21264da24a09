//! The vision encoder of Qwen3-VL and Qwen3.5, from a projector (`mmproj`) file. Its references are transformers'
//! `qwen3_vl` and llama.cpp's `qwen3vl_merger`.
//!
//! Its rows are an image's patches, all raw: the pixels, then where to interpolate the learned positions. Each square
//! of patches gives one output row: the language model's input, then a slice for each of its deepstack layers.

use super::projector::{self, MAX_PATCHES};
use super::{Encoder, ImagePiece, Markup, PositionRule, Preprocessed, Preprocessor, Tower};
use crate::error::{Result, ensure};
use crate::format::Container;
use crate::graph::*;
use crate::image::{self, Image, Patches, Preparation};
use crate::models::net::Net;

pub const TOWER: Tower = Tower {
    families: &["qwen3vl", "qwen35", "qwen35moe"],
    is_optional: false,
    markup: Markup { placeholder: "<|image_pad|>", frame: None, margin: "" },
    position_rule: PositionRule::Grid,
    build,
    audio: None,
};

const CORNERS: u32 = 4;
/// The reference processor's limits, which projector files do not usually state.
const MIN_PIXELS: u32 = 1 << 16;
const MAX_PIXELS: u32 = 1 << 24;
const USUAL_PIXELS: u32 = 1 << 20;

/// How an image becomes the encoder's rows.
struct Patcher {
    preparation: Preparation,
    /// The learned positions are a square of this side.
    side: u32,
}

fn build(container: &Container) -> Result<Encoder> {
    let mut net = projector::open(container, "qwen3vl_merger")?;
    let merge = net.layer_size("spatial_merge_size", 0)?.unwrap_or(2);
    let preparation = projector::preparation(&net, merge, [MIN_PIXELS, MAX_PIXELS])?;
    let outputs = net.size("projection_dim")?;
    let pixels = 3 * preparation.patch.pow(2);
    let merged = preparation.merge.pow(2);
    let (mut x, side) = patch_embedding(&mut net, pixels)?;

    let mut features = Vec::new();
    for layer in 0..net.layers {
        x = block(&mut net, layer, x)?;
        let name = |part: &str| format!("v.deepstack.{layer}.{part}");
        let is_deepstack = net.layer_flag("is_deepstack_layers", layer)?;
        if is_deepstack.unwrap_or(net.graph.has(&name("fc1.weight"))) {
            ensure!(features.len() < 64, InvalidModel, "the projector has over 64 deepstack layers");
            let square = net.graph.merge_rows(x, merged);
            let normed = net.norm(&name("norm"), square, NormKind::Layer, merged * net.width)?;
            features.push(merger(&mut net, [&name("fc1"), &name("fc2")], normed, outputs)?);
        }
    }
    let square = net.graph.merge_rows(x, merged);
    let normed = net.norm("v.post_ln", square, NormKind::Layer, net.width)?;
    features.insert(0, merger(&mut net, ["mm.0", "mm.2"], normed, outputs)?);
    let output = net.graph.concat(features);
    projector::finish(net, container, output, Patcher { preparation, side })
}

/// Also gives the side of the learned positions' square.
fn patch_embedding(net: &mut Net, pixels: u32) -> Result<(ValueId, u32)> {
    let table = net.graph.weight("v.position_embd.weight", net.width, None)?;
    let positions = net.graph.rows(table);
    let raw = net.graph.raw(0, pixels);
    ensure!(positions.isqrt().pow(2) == positions, InvalidModel, "the {positions} learned positions are no square");
    // The convolution spans two frames of a video, and an image is both.
    let mut frame = |name: &str| projector::convolve_patches(net, name, raw);
    let both = Expr::from(frame("v.patch_embd.weight")?) + frame("v.patch_embd.weight.1")?;
    let both = both + net.vector("v.patch_embd.bias", net.width)?;
    let mut x = net.graph.map(both)?;
    for corner in 0..CORNERS {
        let weighted = net.graph.gather(table, GatherIndex::Weighted(pixels + 2 * corner));
        x = net.add(x, weighted)?;
    }
    Ok((x, positions.isqrt()))
}

fn block(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let width = net.width;
    let name = |part: &str| format!("v.blk.{layer}.{part}");
    let heads = net.size("attention.head_count")?;
    let hidden = net.size("feed_forward_length")?;
    ensure!(width.is_multiple_of(4 * heads), InvalidModel, "{heads} heads do not fit a width of {width}");
    let size = width / heads;
    // Half of the pairs follow a patch's row, and half its column, at the same frequencies.
    let mut rope = Rope::new(size, size / 2, 10_000.0, Pairing::Halves);
    rope.axes = [1, 2].into_iter().flat_map(|axis| vec![axis; rope.frequencies.len()]).collect();
    rope.frequencies = rope.frequencies.repeat(2);

    let normed = net.norm(&name("ln1"), x, NormKind::Layer, width)?;
    let [q, k, v] = if net.graph.has(&name("attn_q.weight")) {
        let mut project = |part| net.linear(&name(part), normed, width);
        [project("attn_q")?, project("attn_k")?, project("attn_v")?]
    } else {
        let projected = net.linear(&name("attn_qkv"), normed, 3 * width)?;
        net.split(projected, [width; 3])?
    };
    let heads = [net.graph.rope(q, &rope)?, net.graph.rope(k, &rope)?, v];
    let attended = net.graph.attention(heads, size, (size as f32).powf(-0.5), Reach::Bidirectional)?;
    let mixed = net.linear(&name("attn_out"), attended, width)?;
    let x = net.add(x, mixed)?;
    let normed = net.norm(&name("ln2"), x, NormKind::Layer, width)?;
    let fed = net.two_layers([&name("ffn_up"), &name("ffn_down")], normed, [hidden, width], Unary::Gelu)?;
    net.add(x, fed)
}

fn merger(net: &mut Net, names: [&str; 2], x: ValueId, outputs: u32) -> Result<ValueId> {
    net.two_layers(names, x, [net.graph.width(x), outputs], Unary::ExactGelu)
}

impl Preprocessor for Patcher {
    fn limit_pixels(&mut self, pixels: Option<u32>) -> Result<()> {
        let patch = self.pixels_per_row();
        let least = patch * self.preparation.merge.pow(2);
        let most = MAX_PATCHES * patch;
        let usual = USUAL_PIXELS.min(self.preparation.max_pixels).clamp(least, 4096 * patch);
        let pixels = pixels.unwrap_or(usual);
        ensure!(
            (least..=most).contains(&pixels),
            InvalidInput,
            "an image may have {least} to {most} pixels, not {pixels}"
        );
        self.preparation.min_pixels = self.preparation.min_pixels.min(pixels);
        self.preparation.max_pixels = pixels;
        Ok(())
    }

    fn max_pixels(&self) -> u32 {
        self.preparation.max_pixels
    }

    fn pixels_per_row(&self) -> u32 {
        self.preparation.patch.pow(2)
    }

    fn preprocess(&self, image: &Image) -> Result<Preprocessed> {
        let patches = image::patches(image, &self.preparation)?;
        let grid = patches.grid.map(|count| count / self.preparation.merge);
        Ok(Preprocessed { pieces: vec![ImagePiece::Rows(self.batch(&patches))], grid: Some(grid) })
    }
}

impl Patcher {
    fn batch(&self, patches: &Patches) -> Batch {
        let [rows, columns] = patches.grid;
        projector::batch(patches, self.preparation.merge, |[y, x], raw| {
            for (row, row_weight) in self.neighbours(y, rows) {
                for (column, weight) in self.neighbours(x, columns) {
                    raw.extend([(row * self.side + column) as f32, row_weight * weight]);
                }
            }
            [0, y, x]
        })
    }

    /// The two learned positions around place `at` of `count`, with their weights. The ends of both ranges meet.
    fn neighbours(&self, at: u32, count: u32) -> [(u32, f32); 2] {
        let place = f64::from(at) * f64::from(self.side - 1) / f64::from(count.max(2) - 1);
        let before = place as u32;
        let past = place.fract() as f32;
        [(before, 1.0 - past), ((before + 1).min(self.side - 1), past)]
    }
}
