//! The vision encoder of Qwen3-VL and Qwen3.5, from a projector (`mmproj`) file. Its references are transformers'
//! `qwen3_vl` and llama.cpp's `qwen3vl_merger`.
//!
//! Its rows are an image's patches, all raw: the pixels, then where to interpolate the learned positions. Each square
//! of patches gives one output row: the language model's input, then a slice for each of its deepstack layers.

use super::{Encoder, PositionRule, Preprocessed, Preprocessor, Tower};
use crate::error::{Result, bail, ensure};
use crate::format::Container;
use crate::graph::*;
use crate::image::{self, Image, Patches, Preparation};
use crate::models::net::Net;
use crate::models::unread;

pub const TOWER: Tower = Tower {
    families: &["qwen3vl", "qwen35", "qwen35moe"],
    placeholder: "<|image_pad|>",
    position_rule: PositionRule::Grid,
    build,
};

const CORNERS: u32 = 4;
/// The reference processor's limits, which projector files do not usually state.
const MIN_PIXELS: u32 = 1 << 16;
const MAX_PIXELS: u32 = 1 << 24;
const USUAL_PIXELS: u32 = 1 << 20;
/// Attention's work grows with the square of this.
const MAX_PATCHES: u32 = 1 << 15;

/// How an image becomes the encoder's rows.
struct Patcher {
    preparation: Preparation,
    /// The learned positions are a square of this side.
    side: u32,
}

fn build(container: &Container) -> Result<Encoder> {
    let metadata = &container.metadata;
    let is_projector = metadata.text("general.architecture")? == Some("clip");
    ensure!(is_projector, InvalidModel, "this is not a vision projector (mmproj)");
    match metadata.text("clip.vision.projector_type")?.or(metadata.text("clip.projector_type")?) {
        Some("qwen3vl_merger") => {}
        other => {
            bail!(Unsupported, "a projector of type {} is not supported (qwen3vl_merger is)", other.unwrap_or("mlp"))
        }
    }
    ensure!(metadata.flag("clip.use_silu")? != Some(true), Unsupported, "clip.use_silu is not supported");
    let mut net = Net::new(container, "clip.vision")?;
    let preparation = preparation(&net)?;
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
    // It says nothing that the position table does not.
    net.int("image_size")?;
    let unused = unread::unused(&net, container)?;
    let graph = net.graph.finish_as(Output::Features, output);
    Ok(Encoder { graph, preprocessor: Box::new(Patcher { preparation, side }), unused })
}

fn preparation(net: &Net) -> Result<Preparation> {
    let patch = net.size("patch_size")?;
    let merge = net.layer_size("spatial_merge_size", 0)?.unwrap_or(2);
    ensure!(patch <= 64 && merge <= 8, Unsupported, "patches are up to 64 pixels wide, and merged up to 8 by 8");
    let channels = |setting: &str| match net.floats(setting)? {
        Some(&[red, green, blue]) => Ok([red, green, blue].map(|value| value as f32)),
        _ => bail!(InvalidModel, "metadata clip.vision.{setting} is not three numbers"),
    };
    let mean = channels("image_mean")?;
    let deviation = channels("image_std")?;
    ensure!(deviation.iter().all(|&size| size > 0.0), InvalidModel, "clip.vision.image_std is not positive");
    let min_pixels = net.int("image_min_pixels")?.unwrap_or(MIN_PIXELS);
    let max_pixels = net.int("image_max_pixels")?.unwrap_or(MAX_PIXELS);
    Ok(Preparation { patch, merge, min_pixels, max_pixels, mean, deviation })
}

/// Also gives the side of the learned positions' square.
fn patch_embedding(net: &mut Net, pixels: u32) -> Result<(ValueId, u32)> {
    let table = net.graph.weight("v.position_embd.weight", net.width, None)?;
    let positions = net.graph.rows(table);
    let raw = net.graph.raw(0, pixels);
    ensure!(positions.isqrt().pow(2) == positions, InvalidModel, "the {positions} learned positions are no square");
    // The convolution spans two frames of a video, and an image is both.
    let mut frame = |name: &str| {
        let Some(kernel) = net.graph.find(name) else { bail!(InvalidModel, "tensor {name} is missing") };
        let matrix = kernel.reshaped(&[pixels, net.width]).map_err(|cause| cause.about(name))?;
        let matrix = net.graph.add_weight(name, matrix);
        net.graph.matmul(raw, matrix)
    };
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
        Ok(Preprocessed { batch: self.batch(&patches), grid: patches.grid.map(|count| count / self.preparation.merge) })
    }
}

impl Patcher {
    fn batch(&self, Patches { grid: [rows, columns], values }: &Patches) -> Batch {
        let count = rows * columns;
        let merge = self.preparation.merge;
        let mut batch = Batch::default();
        batch.sequences.push(SequenceView { pages: (0..count.div_ceil(PAGE_ROWS)).collect(), ..Default::default() });
        batch.outputs.extend((0..count).step_by(merge.pow(2) as usize));
        for (index, pixels) in (0..).zip(values.chunks_exact(values.len() / count as usize)) {
            let square = index / merge.pow(2);
            let within = index % merge.pow(2);
            let across = columns / merge;
            let y = square / across * merge + within / merge;
            let x = square % across * merge + within % merge;
            batch.rows.push(Row { position: [0, y, x], ..Row::new(Input::Raw(index), 0, index) });
            batch.raw.extend(pixels);
            for (row, row_weight) in self.neighbours(y, *rows) {
                for (column, weight) in self.neighbours(x, *columns) {
                    batch.raw.extend([(row * self.side + column) as f32, row_weight * weight]);
                }
            }
        }
        batch
    }

    /// The two learned positions around place `at` of `count`, with their weights. The ends of both ranges meet.
    fn neighbours(&self, at: u32, count: u32) -> [(u32, f32); 2] {
        let place = f64::from(at) * f64::from(self.side - 1) / f64::from(count.max(2) - 1);
        let before = place as u32;
        let past = place.fract() as f32;
        [(before, 1.0 - past), ((before + 1).min(self.side - 1), past)]
    }
}
