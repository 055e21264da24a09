//! Ollama's GGUF files, seen as llama.cpp's converter would have written them.
//!
//! Each rule is for something that only Ollama writes, or leaves out. Other files pass through as they are.

mod projector;

pub use projector::{has_projector, projector};

use crate::error::Result;
use crate::format::{Container, Metadata, Tensor, Value};
use std::collections::BTreeMap;

/// Ollama's names of settings, and llama.cpp's.
const RENAMED: [(&str, &str); 11] = [
    ("rope.global.freq_base", "rope.freq_base"),
    ("rope.local.freq_base", "rope.freq_base_swa"),
    ("rope.scaling.extrapolation_factor", "rope.scaling.yarn_ext_factor"),
    ("rope.scaling.beta_fast", "rope.scaling.yarn_beta_fast"),
    ("rope.scaling.beta_slow", "rope.scaling.yarn_beta_slow"),
    ("rope.scaling.mscale_all_dim", "rope.scaling.yarn_log_multiplier"),
    ("rope.scaling_beta", "attention.temperature_scale"),
    ("rope.mrope_section", "rope.dimension_sections"),
    ("mrope_sections", "rope.dimension_sections"),
    ("norm_top_k_prob", "expert_weights_norm"),
    ("attention.head_dim", "attention.key_length"),
];

/// The prefixes of the vision and audio towers, which Ollama keeps in the model's own file.
pub const TOWER_TENSORS: [&str; 4] = ["v.", "a.", "mm.", "model.vision_tower."];

/// The settings of one family, by their names without its prefix.
struct Settings<'a> {
    metadata: &'a mut Metadata,
    family: &'a str,
}

impl Settings<'_> {
    fn key(&self, setting: &str) -> String {
        format!("{}.{setting}", self.family)
    }

    fn get(&self, setting: &str) -> Option<&Value> {
        self.metadata.0.get(&self.key(setting))
    }

    fn take(&mut self, setting: &str) -> Option<Value> {
        self.metadata.0.remove(&self.key(setting))
    }

    fn set_default(&mut self, setting: &str, value: impl Into<Value>) {
        self.metadata.0.entry(self.key(setting)).or_insert(value.into());
    }
}

/// The settings and tensors from which the graph is built. The file's own stay as they are, since saved state knows its
/// model by them.
pub fn translated(file: &Container, family: &str) -> Result<Container> {
    let stated = file.metadata.text("general.architecture")?.unwrap_or_default();
    let settings = file.metadata.0.iter().filter_map(|(key, value)| {
        let setting = key.strip_prefix(stated)?.strip_prefix('.')?;
        Some((format!("{family}.{setting}"), value.clone()))
    });
    let own = file.metadata.0.iter().filter(|(key, _)| key.starts_with("weft."));
    let settings = settings.chain(own.map(|(key, value)| (key.clone(), value.clone())));
    let mut model = Container { metadata: Metadata(settings.collect()), tensors: file.tensors.clone() };
    let mut settings = Settings { metadata: &mut model.metadata, family };
    match family {
        "gemma3" => complete_gemma3(&mut settings, file)?,
        "gemma-embedding" if stated == "gemma3" => {
            let names = [("dense.0.", "dense_2."), ("dense.1.", "dense_3.")];
            model.tensors = renamed(file, &names);
            if let Some(norm) = model.tensors.remove("norm.weight") {
                model.tensors.insert("output_norm.weight".into(), norm);
            }
        }
        "gpt-oss" if stated == "gptoss" => {
            settings.set_default("rope.scaling.type", "yarn");
            let names = [
                (".attn_out.", ".attn_output."),
                (".attn_sinks", ".attn_sinks.weight"),
                (".ffn_norm.", ".post_attention_norm."),
            ];
            model.tensors = renamed(file, &names);
        }
        "lfm2" => complete_lfm2(&mut settings, file),
        _ => {}
    }
    for (theirs, ours) in RENAMED {
        if let Some(value) = settings.take(theirs) {
            settings.set_default(ours, value);
        }
    }
    if family == "qwen3vl" && has_projector(file) {
        settings.set_default("rope.dimension_sections", vec![24i64, 20, 20, 0]);
        let deepstack = file.metadata.ints("qwen3vl.vision.deepstack_visual_indexes")?;
        settings.set_default("n_deepstack_layers", deepstack.map_or(0, |layers| layers.len() as u32));
    }
    if family == "lfm2"
        && is_ollamas_lfm2(file)
        && let Some(norm) = model.tensors.remove("output_norm.weight")
    {
        model.tensors.insert("token_embd_norm.weight".into(), norm);
    }
    Ok(model)
}

/// llama.cpp's name of an architecture.
pub fn family_name<'a>(stated: &'a str, file: &Container) -> &'a str {
    match stated {
        "glm4moelite" => "deepseek2",
        "gptoss" => "gpt-oss",
        "gemma3" if file.tensors.contains_key("dense.0.weight") => "gemma-embedding",
        _ => stated,
    }
}

/// The file's tensors, with these parts of their names replaced.
fn renamed(file: &Container, parts: &[(&str, &str)]) -> BTreeMap<String, Tensor> {
    let rename = |name: &String| parts.iter().fold(name.clone(), |name, (theirs, ours)| name.replace(theirs, ours));
    file.tensors.iter().map(|(name, tensor)| (rename(name), tensor.clone())).collect()
}

fn complete_gemma3(settings: &mut Settings, file: &Container) -> Result<()> {
    const EPSILON: &str = "attention.layer_norm_rms_epsilon";
    // The converter that wrote this key also wrote Gemma 2's cap where the model has none.
    let is_early = settings.get("rope.global.freq_base").is_some();
    if is_early && file.metadata.float("gemma3.final_logit_softcapping")? == Some(30.0) {
        settings.take("final_logit_softcapping");
    }
    let has_tower = settings.get("mm.tokens_per_image").is_some() || has_projector(file);
    let omits_settings = has_tower || settings.get(EPSILON).is_none();
    settings.set_default(EPSILON, 1e-6);
    // Every size but the smallest stretches its positions eightfold to reach this context.
    let is_stretched = file.metadata.int("gemma3.context_length")? >= Some(131_072);
    if omits_settings && is_stretched && settings.get("rope.scaling.type").is_none() {
        settings.set_default("rope.scaling.factor", 8.0);
    }
    Ok(())
}

fn is_ollamas_lfm2(file: &Container) -> bool {
    file.tensors.contains_key("output_norm.weight") && !file.tensors.contains_key("token_embd_norm.weight")
}

/// Such files state the hidden width from before the model shrinks it.
fn complete_lfm2(settings: &mut Settings, file: &Container) {
    if let Some(gate) = file.tensors.get("blk.0.ffn_gate.weight").filter(|_| is_ollamas_lfm2(file)) {
        settings.take("feed_forward_length");
        settings.set_default("feed_forward_length", gate.rows());
    }
}
