//! A LoRA adapter as PEFT saves it, seen as the GGUF file that converting it would give.

use super::alpha_key;
use crate::error::{Result, bail, ensure, error};
use crate::format::safetensors::{self, Tensors};
use crate::format::{Container, Folder, Rearrange, Tensor, read_json};
use crate::models::families::{self, qwen35};
use serde_json::Value as Json;

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

/// Settings that make it more than a sum of low-rank products, unless they are null, false or empty.
const REFUSED: [&str; 6] =
    ["use_dora", "alora_invocation_tokens", "layer_replication", "target_parameters", "use_qalora", "arrow_config"];

/// transformers' names of a layer's projections, and GGUF's. Where there are several, the model has one of them.
const PROJECTIONS: [(&str, &str); 22] = [
    ("self_attn.q_proj attention.self.query attention.attn.q", "attn_q"),
    ("self_attn.k_proj attention.self.key attention.attn.k", "attn_k"),
    ("self_attn.v_proj attention.self.value attention.attn.v", "attn_v"),
    ("self_attn.qkv_proj attn.c_attn attn.Wqkv linear_attn.in_proj_qkv", "attn_qkv"),
    (
        "self_attn.o_proj self_attn.out_proj attn.c_proj attention.output.dense attention.attn.o attn.Wo attn.out_proj",
        "attn_output",
    ),
    ("mlp.gate_proj feed_forward.w1 mlp.fc12", "ffn_gate"),
    ("mlp.up_proj mlp.gate_up_proj feed_forward.w3 mlp.c_fc intermediate.dense mlp.Wi mlp.fc11", "ffn_up"),
    (
        "mlp.down_proj feed_forward.w2 mlp.c_proj output.dense mlp.Wo mlp.fc2 shared_mlp.output_linear",
        "ffn_down ffn_down_shexp",
    ),
    ("mlp.shared_expert.gate_proj", "ffn_gate_shexp"),
    ("mlp.shared_expert.up_proj", "ffn_up_shexp"),
    ("mlp.shared_expert.down_proj", "ffn_down_shexp"),
    ("linear_attn.in_proj_z", "attn_gate"),
    ("linear_attn.in_proj_b", "ssm_beta"),
    ("linear_attn.in_proj_a", "ssm_alpha"),
    ("linear_attn.out_proj mamba.out_proj", "ssm_out"),
    ("mamba.in_proj", "ssm_in"),
    ("conv.in_proj", "shortconv.in_proj"),
    ("conv.out_proj", "shortconv.out_proj"),
    ("mlp.gate", "ffn_gate_inp"),
    ("mlp.shared_expert_gate", "ffn_gate_inp_shexp"),
    ("per_layer_input_gate", "inp_gate"),
    ("per_layer_projection", "proj"),
];
/// The same outside the layers.
const OUTER: [(&str, &str); 3] = [
    ("embed_tokens wte word_embeddings tok_embeddings", "token_embd"),
    ("lm_head", "output"),
    ("per_layer_model_projection", "per_layer_model_proj"),
];
/// Granite has a gate and an up projection in this one module.
const GATE_AND_UP: &str = "shared_mlp.input_linear";

pub struct Peft {
    config: Json,
    tensors: Tensors,
}

impl Peft {
    pub async fn open(folder: &dyn Folder) -> Result<Self> {
        let missing =
            |name| error!(InvalidInput, "this is not a GGUF file, and no PEFT adapter either: there is no {name}");
        let config = read_json(folder, CONFIG).await?.ok_or_else(|| missing(CONFIG))?;
        let refuse =
            |key: &str| error!(Unsupported, "{CONFIG}: {key} = {:.200} is not supported", config[key].to_string());
        if config["peft_type"] != "LORA" {
            return Err(refuse("peft_type"));
        }
        let is_set =
            |value: &Json| !value.is_null() && *value != false && value.as_array().is_none_or(|list| !list.is_empty());
        if let Some(key) = REFUSED.into_iter().find(|key| is_set(&config[key])) {
            return Err(refuse(key));
        }
        // The other ways to start an adapter change the model's own weights.
        if config["init_lora_weights"].as_str().is_some_and(|way| !["gaussian", "eva", "orthogonal"].contains(&way)) {
            return Err(refuse("init_lora_weights"));
        }
        let tensors = safetensors::open_file(folder, WEIGHTS).await?.ok_or_else(|| missing(WEIGHTS))?;
        Ok(Self { config, tensors })
    }

    pub fn converted(mut self, model: &Container, family: &str) -> Result<Container> {
        let is_known = families::find(family).is_ok_and(|own| own.is_encoder || !own.model_types.is_empty());
        ensure!(is_known, Unsupported, "a {family} model takes adapters only as GGUF files");
        let mut file = Container::default();
        file.metadata.set("general.architecture", family);
        file.metadata.set("general.type", "adapter");
        file.metadata.set("adapter.type", "lora");
        // With an adapted table, PEFT also saves the model's own.
        self.tensors.retain(|name, _| !name.ends_with(".base_layer.weight"));
        while let Some((name, first)) = self.tensors.pop_first() {
            let halves = [[".lora_A.weight", ".lora_B.weight"], [".lora_embedding_A", ".lora_embedding_B"]];
            let Some((module, second)) = halves.iter().find_map(|[a, b]| Some((name.strip_suffix(a)?, b))) else {
                bail!(Unsupported, "the adapter's tensor {name} is not one of a low-rank pair");
            };
            let up = self.tensors.remove(&[module, second].concat());
            let up = up.ok_or_else(|| error!(InvalidModel, "the adapter has {name}, but no {second}"))?;
            let pair = first.and_then(|down| Ok([down, up?]));
            pair.and_then(|pair| self.add_pair(&mut file, model, family, module, pair))
                .map_err(|cause| cause.about(module))?;
        }
        Ok(file)
    }

    fn add_pair(
        &self,
        file: &mut Container,
        model: &Container,
        family: &str,
        module: &str,
        pair: [Tensor; 2],
    ) -> Result<()> {
        let [down, up] = pair;
        let alpha = self.alpha(module, up.columns())?;
        let mut add = |name: String, pair: [Tensor; 2]| {
            file.metadata.set(alpha_key(family, &name), alpha);
            file.tensors.extend(["a", "b"].map(|half| format!("{name}.lora_{half}")).into_iter().zip(pair));
        };
        let find = |layer: &str, names: &str| {
            names
                .split(' ')
                .map(|name| format!("blk.{layer}.{name}.weight"))
                .find(|name| model.tensors.contains_key(name))
        };
        let unknown = || error!(Unsupported, "the adapter changes it, but it is no projection or table of this model");
        let is_tower = ["visual.", "vision_", "audio_", "mtp."].iter().any(|part| module.contains(part));
        ensure!(!is_tower, Unsupported, "only the language model can be adapted");

        let Some((layer, part)) = within_layer(module) else {
            let last = module.rsplit('.').next().unwrap_or(module);
            let name = lookup(&OUTER, last).ok_or_else(unknown)?;
            // A table's first half has a column for each token.
            let down = if name == "token_embd" { down.rearranged(Rearrange::Transpose)? } else { down };
            add(format!("{name}.weight"), [down, up]);
            return Ok(());
        };
        if part == GATE_AND_UP {
            let half = up.rows() / 2;
            for (at, names) in (0..).zip(["ffn_gate ffn_gate_shexp", "ffn_up ffn_up_shexp"]) {
                add(find(layer, names).ok_or_else(unknown)?, [down.clone(), up.pick_rows(at * half..(at + 1) * half)?]);
            }
            return Ok(());
        }
        let name = lookup(&PROJECTIONS, part).and_then(|names| find(layer, names)).ok_or_else(unknown)?;
        let pair = reordered(model, family, &name, [down, up])?;
        add(name, pair);
        Ok(())
    }

    /// What the product is multiplied by, times the rank.
    fn alpha(&self, module: &str, rank: u32) -> Result<f64> {
        let mut alpha = &self.config["lora_alpha"];
        for (pattern, own) in self.config["alpha_pattern"].as_object().into_iter().flatten() {
            let is_plain = pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
            ensure!(
                is_plain,
                Unsupported,
                "{CONFIG}: the regular expression {pattern:?} in alpha_pattern is not supported"
            );
            if module.strip_suffix(pattern.as_str()).is_some_and(|before| before.ends_with('.')) {
                alpha = own;
                break;
            }
        }
        let alpha = alpha.as_f64().filter(|&alpha| alpha != 0.0);
        let alpha = alpha.ok_or_else(|| error!(InvalidModel, "{CONFIG} needs a lora_alpha that is not 0"))?;
        Ok(if self.config["use_rslora"] == true { alpha * f64::from(rank).sqrt() } else { alpha })
    }
}

fn lookup(table: &[(&str, &'static str)], wanted: &str) -> Option<&'static str> {
    table.iter().find(|(names, _)| names.split(' ').any(|name| name == wanted)).map(|(_, own)| *own)
}

/// The number of a module's layer, and its name within that.
fn within_layer(module: &str) -> Option<(&str, &str)> {
    [".layers.", ".layer.", ".h."].iter().find_map(|list| module.split_once(list))?.1.split_once('.')
}

/// With the rows and columns in the order in which the family's GGUF files have those of the weight.
fn reordered(model: &Container, family: &str, name: &str, [down, up]: [Tensor; 2]) -> Result<[Tensor; 2]> {
    let size =
        |setting: &str| model.metadata.layer_int(&format!("{family}.{setting}"), 0).map(|size| size.unwrap_or(0));
    let rotates_adjacent = ["llama", "mistral3", "smollm3"].contains(&family) || family.starts_with("granite");
    if rotates_adjacent && (name.ends_with("attn_q.weight") || name.ends_with("attn_k.weight")) {
        let usual = size("embedding_length")? / size("attention.head_count")?.max(1);
        let head_size = Some(size("attention.key_length")?).filter(|&size| size > 0).unwrap_or(usual);
        return Ok([down, up.rearranged(Rearrange::InterleaveHalves(head_size))?]);
    }
    let is_grouped = model.metadata.flag(&format!("{family}.ssm.v_head_reordered"))? == Some(false);
    if !family.starts_with("qwen35") || is_grouped {
        return Ok([down, up]);
    }
    let [key_heads, heads, head_size] =
        ["group_count", "time_step_rank", "state_size"].map(|name| size(&format!("ssm.{name}")));
    let converted = |half| qwen35::converted(name, half, key_heads.clone()?, heads.clone()?, head_size.clone()?);
    Ok(if name.ends_with("ssm_out.weight") { [converted(&down)?, up.clone()] } else { [down.clone(), converted(&up)?] })
}
