//! A Hugging Face checkpoint, seen as the GGUF file that converting it would give.

mod decoder;
mod encoder;
mod experts;
mod import;
mod modules;
mod projector;
mod rope;

pub use decoder::DecoderDefaults;
pub use import::Import;
pub use projector::{open_projector, split_frames};

use super::FAMILIES;
use super::families::{self, Family};
use super::retrieval::keys;
use crate::error::{Result, bail, error};
use crate::format::safetensors::{self, Tensors};
use crate::format::{Container, DType, Folder, read_json};
use modules::Modules;
use serde_json::Value as Json;

/// transformers' names of the families that are not imported, where GGUF has another.
const ONLY_AS_GGUF: [&str; 8] = [
    "deepseek_v2",
    "deepseek_v3",
    "deepseek_v32",
    "deepseek_v4",
    "glm_moe_dsa",
    "kimi_linear",
    "qwen3_next",
    "qwen4_exp",
];

/// The settings of the language model in `folder`.
pub async fn read_config(folder: &dyn Folder) -> Result<Json> {
    let config = read_json(folder, "config.json").await?;
    if let Some(adapter) = read_json(folder, "adapter_config.json").await? {
        let option = crate::platform::option_name("--lora", "the option lora");
        let base = adapter["base_model_name_or_path"].as_str().unwrap_or("its base model");
        let place = if config.is_some() { "; move it to a folder of its own" } else { "" };
        bail!(
            Unsupported,
            "the folder holds a PEFT adapter (adapter_config.json){place}. Load {base:.200}, and give the adapter with {option}"
        );
    }
    let missing = || error!(InvalidModel, "there is no config.json, so this is not a Hugging Face checkpoint");
    let mut config = config.map(language_config).ok_or_else(missing)?;
    if super::transcribes(config["model_type"].as_str()) {
        config["generation_config"] = read_json(folder, "generation_config.json").await?.unwrap_or_default();
    }
    Ok(config)
}

/// A multimodal checkpoint keeps its language model's settings apart. This brings them to the top.
pub fn language_config(mut config: Json) -> Json {
    let inner = config["text_config"].as_object().cloned().unwrap_or_default();
    for (key, value) in inner {
        let outer_wins = ["model_type", "tie_word_embeddings"].contains(&key.as_str()) || value.is_null();
        if !outer_wins || config[&key].is_null() {
            config[key] = value;
        }
    }
    config
}

/// Refuses unsupported settings by a dry run, which needs no other file.
pub fn check_config(config: &Json) -> Result<()> {
    import(config, family_of(config)?, Tensors::new()).map(drop)
}

fn family_of(config: &Json) -> Result<&'static Family> {
    let name = config["model_type"].as_str().ok_or_else(|| error!(InvalidModel, "config.json has no model_type"))?;
    // EmbeddingGemma has Gemma 3's type, and a wrapper for pictures that of any model inside it.
    let inner = config["text_config"]["model_type"].as_str();
    let name = match name {
        "gemma3_text" if config["use_bidirectional_attention"] == true => return families::find("gemma-embedding"),
        "mistral3" => inner.unwrap_or("mistral"),
        "idefics3" | "smolvlm" => inner.unwrap_or("llama"),
        "lfm2_vl" => inner.unwrap_or("lfm2"),
        _ => name,
    };
    FAMILIES.iter().find(|family| family.model_types.contains(&name)).ok_or_else(|| {
        let known = FAMILIES.map(|family| family.model_types).concat().join(", ");
        let has_gguf = families::find(name).is_ok() || ONLY_AS_GGUF.contains(&name);
        let hint = if has_gguf { "; it runs from a GGUF file" } else { "" };
        error!(Unsupported, "a checkpoint of the architecture {name:?} is not supported (these are: {known}){hint}")
    })
}

fn import<'a>(config: &'a Json, family: &Family, tensors: Tensors) -> Result<Import<'a>> {
    let mut import = Import::new(config, family.name, tensors);
    import.out.metadata.set("general.architecture", family.name);
    if family.name != "gpt-oss" || config["quantization_config"]["quant_method"] != "mxfp4" {
        import.allow_only("quantization_config", &[])?;
    }
    if !family.is_encoder {
        import.allow_only("is_causal", &[true.into()])?;
        import.allow_only("use_bidirectional_attention", &[false.into(), "vision".into()])?;
    }
    (family.import)(&mut import)?;
    Ok(import)
}

/// Reads the settings and the tensor headers. With `dtype`, matrices are converted as they are read.
pub async fn open(folder: &dyn Folder, config: &Json, dtype: Option<DType>) -> Result<Container> {
    let family = family_of(config)?;
    let modules = Modules::read(folder).await?;
    let mut import = import(config, family, safetensors::open(folder).await?)?;
    if family.is_encoder {
        // A plain checkpoint gets the mean, as in sentence-transformers.
        import.set("pooling_type", modules.pooling.unwrap_or(1));
    } else if let Some(pooling) = modules.pooling {
        import.out.metadata.set(keys::DECODER_POOLING, pooling);
    }
    modules.import(folder, &mut import).await?;
    let mut out = import.finish()?;
    choose_types(&mut out, dtype);
    Ok(out)
}

/// Small tensors that are no projection, or that decide much: biases, Mamba-2's numbers, routers and scores.
const EXACT: [&str; 7] =
    [".bias", ".ssm_a", ".ssm_d", ".ssm_norm.weight", "attn_rel_b.weight", "ffn_gate_inp.weight", "cls.output.weight"];

fn choose_types(container: &mut Container, wanted: Option<DType>) {
    let output = if container.tensors.contains_key("output.weight") { "output.weight" } else { "token_embd.weight" };
    for (name, tensor) in &mut container.tensors {
        tensor.dtype = match wanted {
            _ if tensor.shape.len() <= 1 => DType::F32,
            // The taps of a convolution.
            _ if [".conv.weight", "conv_dw.weight"].iter().any(|ending| name.ends_with(ending)) => DType::F32,
            _ if name.ends_with("conv1d.weight") || name.starts_with("a.conv1d.") => DType::F32,
            _ if EXACT.iter().any(|ending| name.ends_with(ending)) => DType::F32,
            None => tensor.dtype,
            Some(DType::Q4_0 | DType::Q8_0) if tensor.dtype == DType::MXFP4 => DType::MXFP4,
            // llama.cpp adds positions in f32.
            Some(_) if name.ends_with("position_embd.weight") || name == "token_types.weight" => DType::F32,
            Some(dtype) if !(tensor.columns() as usize).is_multiple_of(dtype.block_values()) => DType::F16,
            // Errors in the output matrix go straight into the logits.
            Some(DType::Q4_0) if name == output => DType::Q8_0,
            Some(dtype) => dtype,
        };
    }
    // These are the values of llama.cpp's `llama_ftype`.
    let file_type = match wanted {
        Some(DType::F32) => 0,
        Some(DType::F16) => 1,
        Some(DType::Q4_0) => 2,
        Some(DType::Q8_0) => 7,
        Some(DType::BF16) => 32,
        _ => return,
    };
    container.metadata.set("general.file_type", file_type);
    container.metadata.set("general.quantization_version", 2);
}
