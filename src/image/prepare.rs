//! What an image processor does: scale, normalise, and cut into patches. The rule for the size is Qwen-VL's.

use super::Image;
use super::resize::{Resampling, scaled_lines};
use crate::error::{Result, ensure, error};

const MAX_ASPECT_RATIO: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preparation {
    /// A patch's side, in pixels.
    pub patch: u32,
    /// The side, in patches, of a block that becomes one row of the language model.
    pub merge: u32,
    pub min_pixels: u32,
    /// It wins where it conflicts with `min_pixels` or with the picture's shape.
    pub max_pixels: u32,
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

#[derive(Clone, Debug)]
pub struct Patches {
    /// Rows and columns of patches.
    pub grid: [u32; 2],
    /// `[block row][block column][row in block][column in block][channel][y][x]`.
    pub values: Vec<f32>,
}

impl Preparation {
    /// The rows and columns of patches that a picture gives.
    pub fn grid(&self, image: &Image) -> Result<[u32; 2]> {
        let width = image.width;
        let height = image.height;
        let side = f64::from(self.patch) * f64::from(self.merge);
        let least = f64::from(self.min_pixels);
        let most = f64::from(self.max_pixels);
        ensure!(side > 0.0, InvalidModel, "the vision encoder's patches have no size");
        ensure!(
            side * side <= most,
            InvalidInput,
            "{most} pixels are too few for an image: one row covers {side}×{side}"
        );
        ensure!(
            width.max(height) <= MAX_ASPECT_RATIO * width.min(height),
            InvalidInput,
            "the image is {width}×{height}: one side may be at most {MAX_ASPECT_RATIO} times the other"
        );
        let sides = [height, width].map(f64::from);
        let pixels = sides[0] * sides[1];
        let area = |blocks: [f64; 2]| blocks[0] * blocks[1] * side * side;
        let mut blocks = sides.map(|length| (length / side).round_ties_even());
        if area(blocks) < least.min(most).max(1.0) {
            let growth = (least.min(most).max(1.0) / pixels).sqrt();
            blocks = sides.map(|length| (length * growth / side).ceil());
        }
        if area(blocks) > most {
            let shrinkage = (pixels / most).sqrt();
            blocks = sides.map(|length| (length / shrinkage / side).floor().max(1.0));
        }
        // A side that was raised to one block can leave the other too long.
        Ok(blocks.map(|count| count.min((most / (side * side)).floor()) as u32 * self.merge))
    }
}

pub fn patches(image: &Image, preparation: &Preparation) -> Result<Patches> {
    patches_on_grid(image, preparation, preparation.grid(image)?, Resampling::Bicubic)
}

/// Scales the picture to so many rows and columns of patches, which are whole blocks.
pub fn patches_on_grid(
    image: &Image,
    preparation: &Preparation,
    grid: [u32; 2],
    resampling: Resampling,
) -> Result<Patches> {
    let [height, width] = grid.map(|count| count * preparation.patch);
    let patch = preparation.patch as usize;
    let merge = preparation.merge as usize;
    let count = (height as usize * width as usize).saturating_mul(3);
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| error!(OutOfMemory, "no memory for a {width}×{height} image"))?;
    values.resize(count, 0.0);
    let means = preparation.mean.map(|mean| mean * 255.0);
    let deviations = preparation.deviation.map(|d| d * 255.0);
    for (y, line) in scaled_lines(image, width, height, resampling).enumerate() {
        let row = y / patch;
        for (column, pixels) in line.chunks_exact(3 * patch).enumerate() {
            let block = row / merge * (grid[1] as usize / merge) + column / merge;
            let index = (block * merge + row % merge) * merge + column % merge;
            for channel in 0..3 {
                let targets = &mut values[((3 * index + channel) * patch + y % patch) * patch..][..patch];
                for (target, pixel) in targets.iter_mut().zip(pixels.chunks_exact(3)) {
                    *target = (f32::from(pixel[channel]) - means[channel]) / deviations[channel];
                }
            }
        }
    }
    Ok(Patches { grid, values })
}
