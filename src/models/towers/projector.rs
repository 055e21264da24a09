//! What the towers of a projector (`mmproj`) file share: its settings, the embedding of patches, and their rows.

use super::{Encoder, Preprocessor};
use crate::error::{Result, bail, ensure, error};
use crate::format::Container;
use crate::graph::{Batch, Input, Output, PAGE_ROWS, Row, SequenceView, ValueId};
use crate::image::{Patches, Preparation, Resampling};
use crate::models::net::Net;
use crate::models::unread;

/// Attention's work grows with the square of this.
pub const MAX_PATCHES: u32 = 1 << 15;

/// The vision tower of a file, which must be of this type.
pub fn open<'a>(container: &'a Container, wanted: &str) -> Result<Net<'a>> {
    let metadata = &container.metadata;
    let is_projector = metadata.text("general.architecture")? == Some("clip");
    ensure!(is_projector, InvalidModel, "this is not a vision projector (mmproj)");
    let kind = metadata.text("clip.vision.projector_type")?.or(metadata.text("clip.projector_type")?).unwrap_or("mlp");
    ensure!(kind == wanted, Unsupported, "a projector of type {kind} is not supported with this model ({wanted} is)");
    ensure!(metadata.flag("clip.use_silu")? != Some(true), Unsupported, "clip.use_silu is not supported");
    Net::new(container, "clip.vision")
}

pub fn finish(
    net: Net,
    container: &Container,
    output: ValueId,
    preprocessor: impl Preprocessor + 'static,
) -> Result<Encoder> {
    // It says nothing that the position table does not.
    net.int("image_size")?;
    net.text("projector_type")?;
    let unused = unread::unused(&net, container)?;
    Ok(Encoder { graph: net.graph.finish_as(Output::Features, output), preprocessor: Box::new(preprocessor), unused })
}

/// For blocks of `merge` by `merge` patches. The limits of pixels are those for a file that states none.
pub fn preparation(net: &Net, merge: u32, [min_pixels, max_pixels]: [u32; 2]) -> Result<Preparation> {
    let patch = net.size("patch_size")?;
    ensure!(patch <= 64 && merge <= 8, Unsupported, "patches are up to 64 pixels wide, and merged up to 8 by 8");
    let channels = |setting: &str| match net.floats(setting)? {
        Some(&[red, green, blue]) => Ok([red, green, blue].map(|value| value as f32)),
        _ => bail!(InvalidModel, "metadata clip.vision.{setting} is not three numbers"),
    };
    let mean = channels("image_mean")?;
    let deviation = channels("image_std")?;
    ensure!(deviation.iter().all(|&size| size > 0.0), InvalidModel, "clip.vision.image_std is not positive");
    let min_pixels = net.int("image_min_pixels")?.unwrap_or(min_pixels);
    let max_pixels = net.int("image_max_pixels")?.unwrap_or(max_pixels);
    Ok(Preparation { patch, merge, min_pixels, max_pixels, mean, deviation })
}

/// The side of a block of patches that becomes one row.
pub fn scale_factor(net: &Net, usual: u32) -> Result<u32> {
    Ok(net.layer_size("projector.scale_factor", 0)?.unwrap_or(usual))
}

pub fn resampling(net: &Net, usual: Resampling) -> Result<Resampling> {
    let Some(name) = net.text("image_resize_algo")? else { return Ok(usual) };
    let found = Resampling::NAMES.into_iter().find(|known| known.0 == name).map(|known| known.1);
    found.ok_or_else(|| error!(Unsupported, "clip.vision.image_resize_algo = {name:?} is not supported"))
}

/// The product of a convolution whose stride is its size, with the pixels of each raw row.
pub fn convolve_patches(net: &mut Net, name: &str, pixels: ValueId) -> Result<ValueId> {
    let Some(kernel) = net.graph.find(name) else { bail!(InvalidModel, "tensor {name} is missing") };
    let matrix = kernel.reshaped(&[net.graph.width(pixels), net.width]).map_err(|cause| cause.about(name))?;
    let matrix = net.graph.add_weight(name, matrix);
    net.graph.matmul(pixels, matrix)
}

/// A raw row for each patch, block by block, with an output for each block. `describe` is given a patch's line and
/// column. It adds to the raw row after the pixels, and returns the row's positions.
pub fn batch(patches: &Patches, merge: u32, mut describe: impl FnMut([u32; 2], &mut Vec<f32>) -> [u32; 3]) -> Batch {
    let Patches { grid: [rows, columns], values } = patches;
    let count = rows * columns;
    let pooled = merge.pow(2);
    let across = columns / merge;
    let mut batch = Batch::default();
    batch.sequences.push(SequenceView { pages: (0..count.div_ceil(PAGE_ROWS)).collect(), ..Default::default() });
    batch.outputs.extend((0..count).step_by(pooled as usize));
    for (index, pixels) in (0..).zip(values.chunks_exact(values.len() / count as usize)) {
        let (block, within) = (index / pooled, index % pooled);
        let place = [block / across * merge + within / merge, block % across * merge + within % merge];
        batch.raw.extend(pixels);
        let position = describe(place, &mut batch.raw);
        batch.rows.push(Row { position, pooled, ..Row::new(Input::Raw(index), 0, index) });
    }
    batch
}
