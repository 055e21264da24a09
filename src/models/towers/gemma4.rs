//! The vision tower of Gemma 4: Gemma's own layers on a picture in its own shape, with the mean of each block of patches
//! as a row. Its references are transformers' `gemma4` and llama.cpp's `gemma4v`.
//!
//! A raw row has a patch's pixels, then the learned positions of its column and of its line.

use super::projector::{self, MAX_PATCHES};
use super::{Encoder, ImagePiece, Markup, PositionRule, Preprocessed, Preprocessor, Tower, clipping, gemma4_audio};
use crate::error::{Result, ensure};
use crate::format::Container;
use crate::graph::{Expr, GatherIndex, Pairing, Reach, Rope, Unary, ValueId};
use crate::image::{Image, Preparation, Resampling, patches_on_grid};
use crate::models::blocks::gemma::{add_normed, norm};
use crate::models::net::Net;

pub const TOWER: Tower = Tower {
    families: &["gemma4"],
    is_optional: false,
    markup: Markup { placeholder: "<|image|>", frame: Some(["<|image>", "<image|>"]), margin: "" },
    position_rule: PositionRule::Sequential,
    build,
    audio: Some(&gemma4_audio::TOWER),
};

/// The rows of a picture, for a file that does not say, and the most that the models were trained with.
const USUAL_ROWS: u32 = 280;
const MAX_ROWS: u32 = 1120;
const ROPE_BASE: f64 = 100.0;

struct Scaler {
    preparation: Preparation,
    resampling: Resampling,
    /// Of each axis.
    positions: u32,
}

fn build(container: &Container) -> Result<Encoder> {
    let mut net = projector::open(container, "gemma4v")?;
    net.ignored.extend(["a.", "mm.a."].map(String::from));
    let merge = projector::scale_factor(&net, 3)?;
    let block = net.size("patch_size")?.saturating_mul(merge).min(512);
    let stated = projector::preparation(&net, merge, [0, USUAL_ROWS * block * block])?;
    // The tower takes its pixels from -1 to 1.
    let mean = std::array::from_fn(|at| stated.mean[at] + 0.5 * stated.deviation[at]);
    let preparation = Preparation { mean, deviation: stated.deviation.map(|deviation| 0.5 * deviation), ..stated };

    let count = 3 * preparation.patch.pow(2);
    let pixels = net.graph.raw(0, count);
    let embedded = projector::convolve_patches(&mut net, "v.patch_embd.weight", pixels)?;
    let table = net.graph.weight("v.position_embd.weight", net.width, None)?;
    let [column, line] = [0, 2].map(|at| net.graph.gather(table, GatherIndex::Weighted(count + at)));
    let mut x = net.graph.map(Expr::from(embedded) + column + line)?;
    for layer in 0..net.layers {
        x = attend(&mut net, layer, x)?;
        x = feed_forward(&mut net, layer, x)?;
    }
    let mut pooled = Expr::from(net.graph.pool_rows(x)) * (net.width as f32).sqrt();
    if net.graph.has("v.std_bias") {
        pooled = (pooled - net.vector("v.std_bias", net.width)?) * net.vector("v.std_scale", net.width)?;
    }
    let pooled = net.graph.map(pooled)?;
    let normed = net.weightless_norm(pooled, net.width)?;
    let outputs = net.size("projection_dim")?;
    let output = clipping::linear(&mut net, "mm.input_projection", normed, outputs)?;
    let resampling = projector::resampling(&net, Resampling::Bicubic)?;
    let positions = net.graph.rows(table) / 2;
    projector::finish(net, container, output, Scaler { preparation, resampling, positions })
}

fn attend(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let name = |part: &str| format!("v.blk.{layer}.{part}");
    let size = net.graph.find(&name("attn_q_norm.weight")).map_or(0, |weights| weights.columns());
    ensure!(
        size > 0 && size.is_multiple_of(4),
        InvalidModel,
        "tensor {}.weight is missing or does not fit",
        name("attn_q_norm")
    );
    // Each half of a head rotates by itself. In this order of its quarters, one RoPE does both.
    let quarter = size / 4;
    let runs = [0, 2, 1, 3].map(|at| at * quarter..(at + 1) * quarter);
    let mut rope = Rope::new(size, size / 2, net.float("rope.freq_base")?.unwrap_or(ROPE_BASE), Pairing::Halves);
    rope.axes = [2, 1].into_iter().flat_map(|axis| vec![axis; quarter as usize]).collect();
    rope.frequencies = rope.frequencies.repeat(2);

    let normed = norm(net, &name("ln1"), x)?;
    let mut rotated = |part: &str| {
        let (matrix, norm) = (name(&format!("{part}.weight")), name(&format!("{part}_norm.weight")));
        let rows = net.graph.tensor(&matrix, net.width, None)?.rows();
        let order = Vec::from_iter(runs.iter().cloned().flatten());
        let by_head = (0..rows / size).flat_map(|head| order.iter().map(move |channel| head * size + channel));
        let weight = net.graph.picked_weight(&matrix, [net.width, rows], by_head)?;
        let projected = clipping::linear_with(net, &name(part), normed, weight)?;
        let weights = net.graph.tensor(&norm, size, Some(1))?.reorder_columns(order)?;
        let weights = net.graph.add_weight(&norm, weights);
        let normed = net.norm_with(weights, projected)?;
        net.graph.rope(normed, &rope)
    };
    let (q, k) = (rotated("attn_q")?, rotated("attn_k")?);
    let v = clipping::linear(net, &name("attn_v"), normed, net.graph.width(k))?;
    let v = net.weightless_norm(v, size)?;
    let attended = net.graph.attention([q, k, v], size, 1.0, Reach::Bidirectional)?;
    let mixed = clipping::linear(net, &name("attn_out"), attended, net.width)?;
    add_normed(net, &name("attn_post_norm"), x, mixed)
}

fn feed_forward(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let name = |part: &str| format!("v.blk.{layer}.{part}");
    let hidden = net.size("feed_forward_length")?;
    let normed = norm(net, &name("ln2"), x)?;
    let gate = clipping::linear(net, &name("ffn_gate"), normed, hidden)?;
    let up = clipping::linear(net, &name("ffn_up"), normed, hidden)?;
    let gated = net.graph.map(Expr::from(gate).then(Unary::Gelu) * up)?;
    let fed = clipping::linear(net, &name("ffn_down"), gated, net.width)?;
    let x = add_normed(net, &name("ffn_post_norm"), x, fed)?;
    net.times_scalar(&name("out_scale.weight"), x)
}

impl Scaler {
    fn block_side(&self) -> u32 {
        self.preparation.patch * self.preparation.merge
    }
}

impl Preprocessor for Scaler {
    /// Every picture is scaled to them, a small one too.
    fn limit_pixels(&mut self, pixels: Option<u32>) -> Result<()> {
        let block = self.block_side().pow(2);
        let most = MAX_ROWS.min(MAX_PATCHES / self.preparation.merge.pow(2));
        let pixels = pixels.unwrap_or(self.preparation.max_pixels);
        ensure!(pixels >= block, InvalidInput, "an image may have {block} pixels or more, not {pixels}");
        self.preparation.max_pixels = (pixels / block).min(most) * block;
        Ok(())
    }

    fn max_pixels(&self) -> u32 {
        self.preparation.max_pixels
    }

    fn pixels_per_row(&self) -> u32 {
        self.preparation.patch.pow(2)
    }

    fn preprocess(&self, image: &Image) -> Result<Preprocessed> {
        let [height, width] = [image.height(), image.width()];
        let side = self.block_side();
        let factor = (f64::from(self.max_pixels()) / (f64::from(height) * f64::from(width))).sqrt();
        let most = self.max_pixels() / side.pow(2);
        let blocks = match [height, width].map(|length| (factor * f64::from(length) / f64::from(side)) as u32) {
            [0, _] => [1, (width / height).clamp(1, most)],
            [_, 0] => [(height / width).clamp(1, most), 1],
            blocks => blocks,
        };
        let grid = blocks.map(|count| count * self.preparation.merge);
        let fits = grid.iter().all(|&count| count <= self.positions);
        ensure!(fits, InvalidInput, "the image is {width}×{height}, and the model has no positions for so long a side");
        let patches = patches_on_grid(image, &self.preparation, grid, self.resampling)?;
        let batch = projector::batch(&patches, self.preparation.merge, |[y, x], raw| {
            raw.extend([x as f32, 1.0, (self.positions + y) as f32, 1.0]);
            [0, y, x]
        });
        Ok(vec![ImagePiece::Rows(batch)].into())
    }
}
