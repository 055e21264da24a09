//! A Hugging Face checkpoint, seen as the GGUF file that converting it would give.

mod rope;

use super::FAMILIES;
use super::net::MAX_LAYERS;
use crate::error::{Result, bail, ensure, error};
use crate::format::safetensors::{self, Tensors};
use crate::format::{Container, DType, Folder, Rearrange, Tensor, Value};
use crate::graph::Pairing;
use serde_json::{Value as Json, json};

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

/// Reads the settings and the tensor headers. With `dtype`, matrices are converted as they are read.
pub async fn open(folder: &dyn Folder, config: &Json, dtype: Option<DType>) -> Result<Container> {
    let name = config["model_type"].as_str().ok_or_else(|| error!(InvalidModel, "config.json has no model_type"))?;
    let Some(family) = FAMILIES.iter().find(|family| family.model_types.contains(&name)) else {
        let known = FAMILIES.map(|family| family.model_types).concat().join(", ");
        let hint = if super::family(name).is_ok() { "; it runs from a GGUF file" } else { "" };
        bail!(Unsupported, "a checkpoint of the architecture {name:?} is not supported (these are: {known}){hint}");
    };
    let run = |tensors| {
        let mut import = Import { config, family: family.name, tensors, out: Container::default() };
        import.out.metadata.set("general.architecture", family.name);
        import.accept("quantization_config", &[])?;
        (family.import)(&mut import).map(|()| import)
    };
    // A dry run refuses unsupported settings before the weights are downloaded.
    run(Tensors::new())?;
    let Import { tensors, mut out, .. } = run(safetensors::open(folder).await?)?;
    if let Some(name) = tensors.keys().next() {
        bail!(Unsupported, "the checkpoint has a tensor {name}, which a {} model does not use", family.name);
    }
    choose_types(&mut out, dtype);
    Ok(out)
}

fn choose_types(container: &mut Container, wanted: Option<DType>) {
    let output = if container.tensors.contains_key("output.weight") { "output.weight" } else { "token_embd.weight" };
    for (name, tensor) in &mut container.tensors {
        tensor.dtype = match wanted {
            _ if tensor.shape.len() == 1 => DType::F32,
            // The taps of a convolution.
            _ if name.ends_with("conv1d.weight") || name.ends_with(".conv.weight") => DType::F32,
            None => tensor.dtype,
            // llama.cpp adds positions in f32.
            Some(_) if name == "position_embd.weight" => DType::F32,
            Some(dtype) if !(tensor.columns() as usize).is_multiple_of(dtype.block_values()) => DType::F16,
            // Errors in the output matrix go straight into the logits.
            Some(DType::Q4_0) if name == output => DType::Q8_0,
            Some(dtype) => dtype,
        };
    }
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

/// Moves a checkpoint's settings and tensors into a container.
pub struct Import<'a> {
    pub config: &'a Json,
    family: &'static str,
    /// Those not moved yet.
    tensors: Tensors,
    out: Container,
}

impl<'a> Import<'a> {
    pub fn set(&mut self, setting: &str, value: impl Into<Value>) {
        self.out.metadata.set(format!("{}.{setting}", self.family), value);
    }

    pub fn size(&self, key: &str, default: Option<u32>) -> Result<u32> {
        let size = match &self.config[key] {
            Json::Null => default,
            value => value.as_u64().and_then(|size| u32::try_from(size).ok()),
        };
        size.filter(|&size| size > 0).ok_or_else(|| error!(InvalidModel, "config.json needs a positive integer {key}"))
    }

    pub fn number(&self, key: &str, default: f64) -> Result<f64> {
        number(self.config, key, Some(default))
    }

    /// Refuses a setting that changes the maths, unless it is absent or has one of these values.
    pub fn accept(&self, key: &str, values: &[Json]) -> Result<()> {
        let value = &self.config[key];
        ensure!(
            value.is_null() || values.contains(value),
            Unsupported,
            "config.json: {key} = {value} is not supported"
        );
        Ok(())
    }

    pub fn strip_prefix(&mut self, prefix: &str) {
        let strip = |(name, tensor): (String, _)| (name.strip_prefix(prefix).unwrap_or(&name).to_owned(), tensor);
        self.tensors = std::mem::take(&mut self.tensors).into_iter().map(strip).collect();
    }

    /// Drops buffers that are not weights.
    pub fn discard(&mut self, suffixes: &[&str]) {
        self.tensors.retain(|name, _| !suffixes.iter().any(|suffix| name.ends_with(suffix)));
    }

    /// Drops the parts of a checkpoint that decoding text does not use.
    pub fn discard_modules(&mut self, prefixes: &[&str]) {
        self.tensors.retain(|name, _| !prefixes.iter().any(|prefix| name.starts_with(prefix)));
    }

    /// Replaces each tensor that has been moved.
    pub fn rewrite(&mut self, change: impl Fn(&str, &Tensor) -> Result<Tensor>) -> Result<()> {
        for (name, tensor) in &mut self.out.tensors {
            *tensor = change(name, tensor).map_err(|cause| cause.about(name))?;
        }
        Ok(())
    }

    /// For each layer, whether `layer_types` calls it `recurrent` rather than full attention.
    pub fn layer_types(&self, layers: u32, recurrent: &str) -> Result<Option<Vec<bool>>> {
        let Some(types) = self.config["layer_types"].as_array() else { return Ok(None) };
        ensure!(types.len() == layers as usize, InvalidModel, "config.json: layer_types does not list {layers} layers");
        if let Some(other) = types.iter().find(|kind| *kind != recurrent && *kind != "full_attention") {
            bail!(Unsupported, "config.json: {other} in layer_types is not supported");
        }
        Ok(Some(types.iter().map(|kind| kind == recurrent).collect()))
    }

    /// Moves a module's weight and bias, or a bare parameter, where they exist. Building the graph finds what is missing.
    pub fn module(&mut self, from: &str, to: &str, rearrange: Rearrange) -> Result<()> {
        let for_bias = if rearrange == Rearrange::Transpose { Rearrange::None } else { rearrange };
        for (part, rearrange) in [(".weight", rearrange), (".bias", for_bias), ("", rearrange)] {
            if let Some((name, tensor)) = self.tensors.remove_entry(&format!("{from}{part}")) {
                let tensor = tensor.and_then(|tensor| tensor.rearranged(rearrange));
                self.out.tensors.insert(format!("{to}{part}"), tensor.map_err(|cause| cause.about(name))?);
            }
        }
        Ok(())
    }

    pub fn layers(&mut self, prefix: &str, count: u32, modules: &[(&str, &str, Rearrange)]) -> Result<()> {
        // A layer has at least one tensor, which bounds the work that a wrong count can cause.
        for layer in 0..count.min(self.tensors.len() as u32) {
            for (from, to, rearrange) in modules {
                self.module(&format!("{prefix}.{layer}.{from}"), &format!("blk.{layer}.{to}"), *rearrange)?;
            }
        }
        Ok(())
    }

    /// The token embedding, and the output matrix unless the two are tied.
    pub fn embeddings(&mut self, name: &str, tied_by_default: bool) -> Result<()> {
        let has_weights = !self.tensors.is_empty();
        self.module(name, "token_embd", Rearrange::None)?;
        if self.config["tie_word_embeddings"].as_bool().unwrap_or(tied_by_default) {
            let has_embedding = self.out.tensors.contains_key("token_embd.weight");
            // Either name may be the one that was kept.
            if has_embedding {
                self.discard(&["lm_head.weight"]);
            }
            return self.module("lm_head", "token_embd", Rearrange::None);
        }
        ensure!(!has_weights || self.tensors.contains_key("lm_head.weight"), InvalidModel, "lm_head.weight is missing");
        self.module("lm_head", "output", Rearrange::None)
    }

    /// Llama and its relatives. transformers always rotates split halves; `pairing` is what the GGUF family does.
    pub fn rms_swiglu_decoder(&mut self, pairing: Pairing) -> Result<()> {
        let head_size = self.decoder_settings(None)?;
        self.set("feed_forward_length", self.size("intermediate_size", None)?);
        self.set("attention.layer_norm_rms_epsilon", self.number("rms_norm_eps", 1e-6)?);
        self.rope(head_size, 10_000.0, None)?;
        self.strip_prefix("model.");
        self.embeddings("embed_tokens", false)?;
        let rotated = match pairing {
            Pairing::Adjacent => Rearrange::InterleaveHalves(head_size),
            Pairing::Halves => Rearrange::None,
        };
        self.swiglu_layers(self.size("num_hidden_layers", None)?, "ffn_norm", rotated)
    }

    /// The sizes that transformers' decoders name alike. Returns the size of an attention head.
    pub fn decoder_settings(&mut self, default_head_size: Option<u32>) -> Result<u32> {
        self.accept("hidden_act", &[json!("silu"), json!("swish")])?;
        self.accept("use_sliding_window", &[json!(false)])?;
        let (width, heads) = (self.size("hidden_size", None)?, self.size("num_attention_heads", None)?);
        let head_size = self.size("head_dim", default_head_size.or(Some(width / heads)))?;
        ensure!(head_size <= 1 << 16, InvalidModel, "config.json: head_dim {head_size} makes no sense");
        let layers = self.size("num_hidden_layers", None)?;
        ensure!(layers <= MAX_LAYERS, Unsupported, "{layers} layers are over the limit of {MAX_LAYERS}");
        self.set("embedding_length", width);
        self.set("block_count", layers);
        self.set("context_length", self.size("max_position_embeddings", None)?);
        self.set("vocab_size", self.size("vocab_size", None)?);
        self.set("attention.head_count", heads);
        self.set("attention.head_count_kv", self.size("num_key_value_heads", Some(heads))?);
        self.set("attention.key_length", head_size);
        self.set("attention.value_length", head_size);
        Ok(head_size)
    }

    /// Moves the tensors that Llama has, but for the embeddings. `rotated` applies to queries and keys.
    pub fn swiglu_layers(&mut self, layers: u32, feed_forward_norm: &str, rotated: Rearrange) -> Result<()> {
        self.module("norm", "output_norm", Rearrange::None)?;
        self.layers(
            "layers",
            layers,
            &[
                ("input_layernorm", "attn_norm", Rearrange::None),
                ("self_attn.q_proj", "attn_q", rotated),
                ("self_attn.k_proj", "attn_k", rotated),
                ("self_attn.v_proj", "attn_v", Rearrange::None),
                ("self_attn.q_norm", "attn_q_norm", Rearrange::None),
                ("self_attn.k_norm", "attn_k_norm", Rearrange::None),
                ("self_attn.o_proj", "attn_output", Rearrange::None),
                ("post_attention_layernorm", feed_forward_norm, Rearrange::None),
                ("mlp.gate_proj", "ffn_gate", Rearrange::None),
                ("mlp.up_proj", "ffn_up", Rearrange::None),
                ("mlp.down_proj", "ffn_down", Rearrange::None),
            ],
        )?;
        self.discard(&["rotary_emb.inv_freq"]);
        Ok(())
    }
}

fn number(settings: &Json, key: &str, default: Option<f64>) -> Result<f64> {
    let value = if settings[key].is_null() { default } else { settings[key].as_f64() };
    value.ok_or_else(|| error!(InvalidModel, "config.json needs a number for {key}"))
}
