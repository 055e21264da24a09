//! The steps that describe a checkpoint in GGUF's terms.

use crate::error::{Result, bail, ensure, error};
use crate::format::safetensors::Tensors;
use crate::format::{Container, Rearrange, Tensor, Value};
use serde_json::Value as Json;

/// Moves a checkpoint's settings and tensors into a container.
pub struct Import<'a> {
    pub config: &'a Json,
    /// Sizes that the configuration may leave out.
    pub default_sizes: &'static [(&'static str, u32)],
    family: &'static str,
    /// The checkpoint's tensors that have not been moved into `out` yet.
    tensors: Tensors,
    pub(super) out: Container,
}

impl<'a> Import<'a> {
    /// `family` starts the name of each setting.
    pub(super) fn new(config: &'a Json, family: &'static str, tensors: Tensors) -> Self {
        Self { config, default_sizes: &[], family, tensors, out: Container::default() }
    }

    pub(super) fn finish(self) -> Result<Container> {
        match self.tensors.keys().next() {
            Some(name) => {
                bail!(Unsupported, "the checkpoint has a tensor {name}, which a {} model does not use", self.family)
            }
            None => Ok(self.out),
        }
    }

    pub fn set(&mut self, setting: &str, value: impl Into<Value>) {
        self.out.metadata.set(format!("{}.{setting}", self.family), value);
    }

    /// For a key that is not the family's. It leaves the model's fingerprint as it was.
    pub fn set_own(&mut self, key: &str, value: impl Into<Value>) {
        self.out.metadata.set(key, value);
    }

    pub fn size(&self, key: &str, default: Option<u32>) -> Result<u32> {
        let size = match &self.config[key] {
            Json::Null => self.default_sizes.iter().find(|size| size.0 == key).map(|size| size.1).or(default),
            value => value.as_u64().and_then(|size| u32::try_from(size).ok()),
        };
        size.filter(|&size| size > 0).ok_or_else(|| error!(InvalidModel, "config.json needs a positive integer {key}"))
    }

    /// The first of these keys that the configuration has, or else the last.
    pub fn key_among<'k>(&self, keys: [&'k str; 2]) -> &'k str {
        keys[usize::from(self.config[keys[0]].is_null())]
    }

    /// Each is a key of the configuration, and the setting that takes its value.
    pub fn copy_sizes(&mut self, sizes: &[(&str, &str)]) -> Result<()> {
        for (key, setting) in sizes {
            self.set(setting, self.size(key, None)?);
        }
        Ok(())
    }

    pub fn number(&self, key: &str, default: f64) -> Result<f64> {
        number(self.config, key, Some(default))
    }

    /// Refuses a setting that changes the maths, unless it is absent or has one of these values.
    pub fn allow_only(&self, key: &str, values: &[Json]) -> Result<()> {
        let value = &self.config[key];
        ensure!(
            value.is_null() || values.contains(value),
            Unsupported,
            "config.json: {key} = {value} is not supported"
        );
        Ok(())
    }

    pub fn strip_prefix(&mut self, prefix: &str) {
        self.rename(|name| name.strip_prefix(prefix).unwrap_or(name).to_owned());
    }

    pub fn rename(&mut self, change: impl Fn(&str) -> String) {
        self.tensors =
            std::mem::take(&mut self.tensors).into_iter().map(|(name, tensor)| (change(&name), tensor)).collect();
    }

    /// Drops buffers that are not weights.
    pub fn discard(&mut self, suffixes: &[&str]) {
        self.tensors.retain(|name, _| !suffixes.iter().any(|suffix| name.ends_with(suffix)));
    }

    /// Drops the parts of a checkpoint that decoding text does not use.
    pub fn discard_modules(&mut self, prefixes: &[&str]) {
        self.tensors.retain(|name, _| !prefixes.iter().any(|prefix| name.starts_with(prefix)));
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// Takes a tensor out of the checkpoint, for [`Self::put`].
    pub fn take(&mut self, name: &str) -> Result<Option<Tensor>> {
        self.tensors.remove(name).transpose().map_err(|cause| cause.about(name))
    }

    pub fn put(&mut self, name: String, tensor: Result<Tensor>) -> Result<()> {
        let tensor = tensor.map_err(|cause| cause.about(&name))?;
        self.out.tensors.insert(name, tensor);
        Ok(())
    }

    /// Replaces each tensor that has been moved.
    pub fn rewrite(&mut self, change: impl Fn(&str, &Tensor) -> Result<Tensor>) -> Result<()> {
        for (name, tensor) in &mut self.out.tensors {
            *tensor = change(name, tensor).map_err(|cause| cause.about(name))?;
        }
        Ok(())
    }

    /// For each layer, whether `layer_types` calls it `other` rather than full attention.
    pub fn layer_types(&self, layers: u32, other: &str) -> Result<Option<Vec<bool>>> {
        let Some(types) = self.config["layer_types"].as_array() else { return Ok(None) };
        ensure!(types.len() == layers as usize, InvalidModel, "config.json: layer_types does not list {layers} layers");
        if let Some(unknown) = types.iter().find(|kind| *kind != other && *kind != "full_attention") {
            bail!(Unsupported, "config.json: {unknown} in layer_types is not supported");
        }
        Ok(Some(types.iter().map(|kind| kind == other).collect()))
    }

    /// Moves a module's weight and bias, or a bare parameter, where they exist. Building the graph finds what is
    /// missing.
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

    /// Moves these modules of each layer. An entry is the name in the checkpoint, the name in GGUF, and any reordering.
    pub fn layers(&mut self, prefix: &str, count: u32, modules: &[(&str, &str, Rearrange)]) -> Result<()> {
        // A layer has at least one tensor, which bounds the work that a wrong count can cause.
        for layer in 0..count.min(self.tensors.len() as u32) {
            for (from, to, rearrange) in modules {
                self.module(&format!("{prefix}.{layer}.{from}"), &format!("blk.{layer}.{to}"), *rearrange)?;
            }
        }
        Ok(())
    }

    /// The same for modules that are stored as GGUF has them.
    pub fn plain_layers(&mut self, prefix: &str, count: u32, modules: &[(&str, &str)]) -> Result<()> {
        self.layers(prefix, count, &Vec::from_iter(modules.iter().map(|&(from, to)| (from, to, Rearrange::None))))
    }

    /// The token embedding, and the output matrix unless the two are tied.
    pub fn embeddings(&mut self, name: &str, tied_by_default: bool) -> Result<()> {
        let has_weights = !self.tensors.is_empty();
        self.module(name, "token_embd", Rearrange::None)?;
        // A reranker has this in place of an output matrix.
        let scores = self.has("score.weight");
        self.module("score", "cls.output", Rearrange::None)?;
        if scores || self.config["tie_word_embeddings"].as_bool().unwrap_or(tied_by_default) {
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
}

pub(super) fn number(settings: &Json, key: &str, default: Option<f64>) -> Result<f64> {
    let value = if settings[key].is_null() { default } else { settings[key].as_f64() };
    value.ok_or_else(|| error!(InvalidModel, "config.json needs a number for {key}"))
}
