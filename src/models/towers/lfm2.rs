//! The tower of LFM2-VL: SigLIP 2 on a picture in its own shape, or on tiles and a thumbnail of a large one. Its
//! references are transformers' `lfm2_vl` and llama.cpp's `lfm2`.
//!
//! A raw row has a patch's pixels, then its weight for each of the learned positions.

use super::projector::{self, MAX_PATCHES};
use super::{Encoder, ImagePiece, Markup, PositionRule, Preprocessed, Preprocessor, Tower, siglip};
use crate::error::{Result, ensure};
use crate::format::Container;
use crate::graph::{Norm, NormKind, Unary};
use crate::image::{Image, Preparation, Resampling, patches_on_grid};
use std::ops::RangeInclusive;

pub const TOWER: Tower = Tower {
    families: &["lfm2"],
    is_optional: true,
    markup: Markup { placeholder: "<image>", frame: Some(["<|image_start|>", "<|image_end|>"]), margin: "" },
    position_rule: PositionRule::Sequential,
    build,
    audio: None,
};

/// The fewest and the most rows of a picture that is not split, for a file that does not say.
const USUAL_ROWS: [u32; 2] = [64, 256];
/// The vocabulary has tokens for no more rows and columns.
const MAX_TILES: u32 = 10;
/// The projector's norm has PyTorch's default, whatever the encoder's is.
const PROJECTOR_EPSILON: f32 = 1e-5;

struct Tiler {
    preparation: Preparation,
    resampling: Resampling,
    /// The learned positions are a square of this side.
    positions_across: u32,
    /// In pixels.
    tile_side: u32,
    tiles: RangeInclusive<u32>,
    /// A picture is split from so many times the most pixels on.
    tolerance: f64,
    has_thumbnail: bool,
}

fn build(container: &Container) -> Result<Encoder> {
    let mut net = projector::open(container, "lfm2")?;
    let merge = projector::scale_factor(&net, 2)?;
    let block = net.size("patch_size")?.saturating_mul(merge).min(512);
    let preparation = projector::preparation(&net, merge, USUAL_ROWS.map(|rows| rows * block * block))?;
    let table = net.graph.tensor(siglip::POSITIONS, net.width, None)?;
    let count = table.rows();
    ensure!(count.isqrt().pow(2) == count, InvalidModel, "the {count} learned positions are no square");
    let tiler = Tiler {
        preparation,
        resampling: projector::resampling(&net, Resampling::Bilinear)?,
        positions_across: count.isqrt(),
        tile_side: net.layer_size("preproc_tile_size", 0)?.unwrap_or(512),
        tiles: net.int("preproc_min_tiles")?.unwrap_or(2)
            ..=net.int("preproc_max_tiles")?.unwrap_or(MAX_TILES).min(MAX_TILES),
        tolerance: net.float("preproc_max_pixels_tolerance")?.unwrap_or(2.0),
        has_thumbnail: net.flag("preproc_use_thumbnail")? != Some(false),
    };
    let fits = tiler.tile_side.is_multiple_of(block) && tiler.tile_side <= 4096 && tiler.max_rows() <= MAX_PATCHES;
    ensure!(fits, InvalidModel, "tiles of {} pixels do not fit the patches", tiler.tile_side);

    let table = net.graph.add_weight(siglip::POSITIONS, table.transpose_each(count)?);
    let weights = net.graph.raw(3 * preparation.patch.pow(2), count);
    let positions = net.graph.matmul(weights, table)?;
    let hidden = siglip::encode(&mut net, preparation.patch, positions)?;
    let mut blocks = net.graph.merge_rows(hidden, merge.pow(2));
    let width = net.graph.width(blocks);
    if net.graph.has("mm.input_norm.weight") {
        let norm = net.norm_weights("mm.input_norm", NormKind::Layer, width)?;
        blocks = net.graph.norm(blocks, Norm { epsilon: PROJECTOR_EPSILON, ..norm })?;
    }
    let widths = [net.graph.tensor("mm.1.weight", width, None)?.rows(), net.size("projection_dim")?];
    let output = net.two_layers(["mm.1", "mm.2"], blocks, widths, Unary::ExactGelu)?;
    projector::finish(net, container, output, tiler)
}

impl Preprocessor for Tiler {
    fn limit_pixels(&mut self, pixels: Option<u32>) -> Result<()> {
        let Some(pixels) = pixels else { return Ok(()) };
        let least = self.block_side().pow(2);
        ensure!(pixels >= least, InvalidInput, "an image may have {least} pixels or more, not {pixels}");
        self.tiles = *self.tiles.start()..=*self.tiles.end().min(&(pixels / self.tile_side.pow(2)));
        self.preparation.min_pixels = self.preparation.min_pixels.min(pixels);
        self.preparation.max_pixels = self.preparation.max_pixels.min(pixels);
        Ok(())
    }

    fn max_pixels(&self) -> u32 {
        self.preparation.max_pixels.max(if self.may_split() { self.tiles.end() * self.tile_side.pow(2) } else { 0 })
    }

    fn pixels_per_row(&self) -> u32 {
        self.preparation.patch.pow(2)
    }

    fn max_rows(&self) -> u32 {
        let tile = if self.may_split() { self.tile_side.pow(2) } else { 0 };
        // Rounding up to the fewest pixels can go past the most.
        self.preparation.max_pixels.max(tile).max(self.preparation.min_pixels.saturating_mul(2)) / self.pixels_per_row()
    }

    fn preprocess(&self, image: &Image) -> Result<Preprocessed> {
        let whole = self.rows_of(image, self.blocks_of(image).map(|count| count * self.preparation.merge))?;
        let Some([rows, columns]) = self.tiles_of(image) else { return Ok(vec![whole].into()) };
        let side = self.tile_side;
        let scaled = image.resized([rows * side, columns * side], self.resampling);
        let mut pieces = Vec::new();
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
            pieces.extend(
                (rows * columns > 1).then(|| ImagePiece::Text(format!("<|img_row_{}_col_{}|>", row + 1, column + 1))),
            );
            pieces.push(
                self.rows_of(&scaled.square([row * side, column * side], side), [side / self.preparation.patch; 2])?,
            );
        }
        if self.has_thumbnail && rows * columns > 1 {
            pieces.extend([ImagePiece::Text("<|img_thumbnail|>".into()), whole]);
        }
        Ok(pieces.into())
    }
}

impl Tiler {
    fn block_side(&self) -> u32 {
        self.preparation.patch * self.preparation.merge
    }

    fn may_split(&self) -> bool {
        !self.tiles.is_empty() && *self.tiles.end() > 1
    }

    /// The lines and columns of blocks for the whole picture.
    fn blocks_of(&self, image: &Image) -> [u32; 2] {
        let side = f64::from(self.block_side());
        let lengths = [image.height(), image.width()].map(f64::from);
        let pixels = lengths[0] * lengths[1];
        let [least, most] = [self.preparation.min_pixels, self.preparation.max_pixels].map(f64::from);
        let mut blocks = lengths.map(|length| (length / side).round_ties_even().max(1.0));
        let area = blocks[0] * blocks[1] * side * side;
        if area > most {
            blocks = lengths.map(|length| (length / (pixels / most).sqrt() / side).floor().max(1.0));
        } else if area < least {
            blocks = lengths.map(|length| (length * (least / pixels).sqrt() / side).ceil());
        }
        // A side that was raised to one block can leave the other too long.
        let longest = self.max_rows() / self.preparation.merge.pow(2) / blocks[0].min(blocks[1]) as u32;
        blocks.map(|count| (count as u32).min(longest).max(1))
    }

    /// The lines and columns of tiles, if the picture is large enough to be split.
    fn tiles_of(&self, image: &Image) -> Option<[u32; 2]> {
        let [side, patch] = [self.block_side(), self.preparation.patch].map(f64::from);
        let [height, width] = [image.height(), image.width()].map(f64::from);
        let rounded = |length: f64| ((length / side).round_ties_even() * side).max(patch);
        if !self.may_split()
            || rounded(height) * rounded(width) <= f64::from(self.preparation.max_pixels) * self.tolerance
        {
            return None;
        }
        let mut best = (f64::INFINITY, [1, 1]);
        for count in self.tiles.clone() {
            let fills_half = height * width > 0.5 * f64::from(count * self.tile_side.pow(2));
            for columns in (1..=count).filter(|&columns| count.is_multiple_of(columns)) {
                let misfit = (width / height - f64::from(columns) / f64::from(count / columns)).abs();
                if misfit < best.0 || (misfit == best.0 && fills_half) {
                    best = (misfit, [count / columns, columns]);
                }
            }
        }
        Some(best.1)
    }

    fn rows_of(&self, image: &Image, grid: [u32; 2]) -> Result<ImagePiece> {
        let patches = patches_on_grid(image, &self.preparation, grid, self.resampling)?;
        Ok(ImagePiece::Rows(projector::batch(&patches, self.preparation.merge, |[y, x], raw| {
            let across = self.position_weights(x, grid[1]);
            for weight in self.position_weights(y, grid[0]) {
                raw.extend(across.iter().map(|other| weight * other));
            }
            [0; 3]
        })))
    }

    /// The learned positions are scaled to `count` as a picture would be: bilinear, and antialiased.
    fn position_weights(&self, at: u32, count: u32) -> Vec<f32> {
        let scale = self.positions_across as f32 / count as f32;
        let centre = (at as f32 + 0.5) * scale - 0.5;
        let weight = |source: u32| (1.0 - (source as f32 - centre).abs() / scale.max(1.0)).max(0.0);
        let total: f32 = (0..self.positions_across).map(weight).sum();
        (0..self.positions_across).map(|source| weight(source) / total).collect()
    }
}
