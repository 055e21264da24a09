//! A checkpoint's towers, seen as the projector (`mmproj`) file that converting it would give.

mod gemma4;
mod qwen3vl;
mod siglip;

pub use qwen3vl::split_frames;

use super::{Import, choose_types};
use crate::error::{Result, bail, ensure};
use crate::format::safetensors::{self, Tensors};
use crate::format::{Array, Container, DType, Folder, Tensor, Value, read_json};
use crate::image::Resampling;
use serde_json::Value as Json;

struct Checkpoint {
    config: Json,
    /// The settings of its image processor, and of its audio's.
    processor: Json,
    feature_extractor: Json,
    tensors: Tensors,
}

pub async fn open_projector(folder: &dyn Folder, dtype: Option<DType>) -> Result<Container> {
    let config = read_json(folder, "config.json").await?.unwrap_or_default();
    ensure!(
        config["vision_config"].is_object(),
        Unsupported,
        "this model takes no images: its checkpoint has no vision tower"
    );
    let import = match config["model_type"].as_str().unwrap_or_default() {
        "qwen3_vl" | "qwen3_5" | "qwen3_5_moe" => qwen3vl::import,
        "idefics3" | "smolvlm" => siglip::of_idefics3,
        "gemma3" => siglip::of_gemma3,
        "lfm2_vl" => siglip::of_lfm2,
        "gemma4" => gemma4::import,
        kind => bail!(Unsupported, "the vision tower of {kind:?} is not supported"),
    };
    // transformers 5 keeps all of a processor's parts in one file. Asking for a file that a model lacks takes the
    // network, so the one that its family's releases have is asked for first.
    let is_qwen = config["model_type"].as_str().is_some_and(|kind| kind.starts_with("qwen"));
    let own = if is_qwen { read_json(folder, "preprocessor_config.json").await? } else { None };
    let mut parts = match own {
        Some(_) => Json::Null,
        None => read_json(folder, "processor_config.json").await?.filter(Json::is_object).unwrap_or_default(),
    };
    let processor = match own.unwrap_or_else(|| parts["image_processor"].take()) {
        Json::Null => read_json(folder, "preprocessor_config.json").await?.unwrap_or_default(),
        processor => processor,
    };
    let feature_extractor = parts["feature_extractor"].take();
    let mut out =
        import(&Checkpoint { config, processor, feature_extractor, tensors: safetensors::open(folder).await? })?;
    choose_types(&mut out, dtype);
    out.metadata.set("general.architecture", "clip");
    out.metadata.set("general.type", "mmproj");
    out.metadata.set("clip.has_vision_encoder", true);
    out.metadata.set("clip.use_gelu", true);
    Ok(out)
}

impl Checkpoint {
    /// Of the tensors with any of these in their name.
    fn vision(&self, modules: &[&str]) -> Import<'_> {
        self.tower("vision_config", "clip.vision", modules)
    }

    fn tower(&self, config: &str, family: &'static str, modules: &[&str]) -> Import<'_> {
        let mut tensors = self.tensors.clone();
        tensors.retain(|name, _| modules.iter().any(|module| name.contains(module)));
        Import::new(&self.config[config], family, tensors)
    }
}

/// The usual mean and deviation are for a processor that states none.
fn set_normalization(import: &mut Import, processor: &Json, usual: [f64; 2]) -> Result<()> {
    let is_plain = processor["do_rescale"] != false
        && processor["rescale_factor"].as_f64().is_none_or(|factor| (255.0 * factor - 1.0).abs() < 1e-6);
    ensure!(is_plain, Unsupported, "the image processor does not scale pixels by 1/255, which is not supported");
    for (key, usual, neutral) in [("image_mean", usual[0], 0.0), ("image_std", usual[1], 1.0)] {
        let stated = |channel: usize| processor[key][channel].as_f64().or(processor[key].as_f64()).unwrap_or(usual);
        let channels = (0..3).map(|channel| if processor["do_normalize"] == false { neutral } else { stated(channel) });
        import.set(key, Value::Array(Array::Floats(channels.collect())));
    }
    Ok(())
}

fn set_resampling(import: &mut Import, processor: &Json) -> Result<()> {
    let Some(number) = processor["resample"].as_u64() else { return Ok(()) };
    match number.checked_sub(1).and_then(|at| Resampling::NAMES.get(at as usize)) {
        Some((name, _)) => import.set("image_resize_algo", *name),
        None => bail!(Unsupported, "the image processor's resample = {number} is not supported"),
    }
    Ok(())
}

/// A positive setting of a part of the configuration that is not the tower's own.
fn size_in(settings: &Json, key: &str, default: Option<u32>) -> Result<u32> {
    Import::new(settings, "", Tensors::new()).size(key, default)
}

/// Refuses a setting of such a part, unless it is absent or has this value.
fn expect(settings: &Json, key: &str, value: impl Into<Json>) -> Result<()> {
    let (stated, value) = (&settings[key], value.into());
    let is_same = *stated == value || (value.is_number() && stated.as_f64() == value.as_f64());
    ensure!(stated.is_null() || is_same, Unsupported, "the checkpoint's setting {key} = {stated} is not supported");
    Ok(())
}

/// A linear layer over a patch has the channels of each pixel together. GGUF has it as a convolution.
fn as_convolution(matrix: &Tensor, patch: u32) -> Result<Tensor> {
    let pixels = patch.saturating_mul(patch).saturating_mul(3);
    ensure!(matrix.columns() == pixels, InvalidModel, "it does not fit patches of {patch}");
    let planes = matrix.transpose_within_rows(3)?;
    let (outputs, values) = (matrix.rows().into(), u64::from(patch));
    planes.remade(&[values, values, 3, outputs], |values| values)
}
