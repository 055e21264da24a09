//! Granite: Llama with factors on its embeddings, branches and logits. Granite 4's hybrids have Mamba-2 in the layers
//! without KV heads, and usually no RoPE. Either may have experts.
//!
//! Reference: transformers' `granite`, `granitemoe` and `granitemoehybrid` models. llama.cpp calls the architectures
//! `granite`, `granitemoe` and `granitehybrid`.

use super::Family;
use crate::error::{Result, bail, ensure};
use crate::format::Tensor;
use crate::graph::{NormKind, Pairing, ValueId};
use crate::models::blocks::attention::{AttentionStyle, self_attention};
use crate::models::blocks::decoder::{Norms, decoder};
use crate::models::blocks::experts::{ExpertStyle, moe};
use crate::models::blocks::mamba2::mamba2;
use crate::models::blocks::mlp::swiglu;
use crate::models::checkpoint::{DecoderDefaults, Import};
use crate::models::net::Net;
use serde_json::Value as Json;

pub const DENSE: Family = Family::decoder("granite", &["granite"], build, import_dense);
pub const MOE: Family = Family::decoder("granitemoe", &["granitemoe", "granitemoeshared"], build, import_with_experts);
pub const HYBRID: Family = Family::decoder("granitehybrid", &["granitemoehybrid"], build, import_hybrid);

/// llama.cpp takes this setting for whether there is any RoPE.
const HAS_ROPE: &str = "rope.scaling.finetuned";

fn build(net: &mut Net) -> Result<ValueId> {
    let factor = |net: &Net, setting| Ok(net.float(setting)?.filter(|&factor| factor != 0.0).unwrap_or(1.0));
    let residual = factor(net, "residual_scale")?;
    let rope = (net.flag(HAS_ROPE)? != Some(false)).then_some(Pairing::Adjacent);
    let has_experts = net.int("expert_count")?.unwrap_or(0) > 0;
    let mixer = |net: &mut Net, layer, x| {
        let mixed = match net.layer_int("attention.head_count_kv", layer)? {
            Some(0) => mamba2(net, layer, x)?,
            _ => self_attention(net, layer, x, AttentionStyle { rope, ..AttentionStyle::PLAIN })?,
        };
        net.times(mixed, residual)
    };
    let feed_forward = |net: &mut Net, layer, x| {
        let fed = if has_experts { moe(net, layer, x, ExpertStyle::QWEN)? } else { swiglu(net, layer, x)? };
        net.times(fed, residual)
    };
    // Unlike Gemma's, the factor applies to raw rows too.
    let x = net.inputs(1.0)?;
    let x = net.times(x, factor(net, "embedding_scale")?)?;
    let logits = decoder(net, x, Norms::of(NormKind::Rms), &mixer, &feed_forward)?;
    net.times(logits, factor(net, "logit_scale")?.recip())
}

fn import_dense(checkpoint: &mut Import) -> Result<()> {
    checkpoint.llama_like(DecoderDefaults::LLAMA)?;
    for (key, setting) in [
        ("embedding_multiplier", "embedding_scale"),
        ("residual_multiplier", "residual_scale"),
        ("attention_multiplier", "attention.scale"),
        ("logits_scaling", "logit_scale"),
    ] {
        checkpoint.set(setting, checkpoint.number(key, 1.0)?);
    }
    Ok(())
}

/// Without routed experts, the shared one is the feed-forward block.
fn import_with_experts(checkpoint: &mut Import) -> Result<()> {
    import_dense(checkpoint)?;
    let has_experts = checkpoint.number("num_local_experts", 8.0)? > 0.0;
    let count = if has_experts { checkpoint.expert_counts("num_experts_per_tok")? } else { 1 };
    if !has_experts {
        checkpoint.copy_sizes(&[("shared_intermediate_size", "feed_forward_length")])?;
    }
    let shared = if has_experts { "_shexp" } else { "" };
    for layer in 0..checkpoint.size("num_hidden_layers", None)? {
        for (module, suffix, count) in [("block_sparse_moe", "_exps", count), ("shared_mlp", shared, 1)] {
            let from = |part: &str| format!("layers.{layer}.{module}.{part}.weight");
            let to = |part: &str| format!("blk.{layer}.ffn_{part}{suffix}.weight");
            checkpoint.gate_and_up(&from("input_linear"), [to("gate"), to("up")], count)?;
            checkpoint.modules(&[(&from("output_linear"), &to("down"))])?;
        }
        let router = format!("layers.{layer}.block_sparse_moe.router.layer");
        checkpoint.modules(&[(&router, &format!("blk.{layer}.ffn_gate_inp"))])?;
    }
    Ok(())
}

fn import_hybrid(checkpoint: &mut Import) -> Result<()> {
    import_with_experts(checkpoint)?;
    let config = checkpoint.config;
    let limit = &config["time_step_limit"];
    let is_unbounded = limit.is_null() || (limit[0].as_f64() == Some(0.0) && !limit[1].is_number());
    ensure!(is_unbounded, Unsupported, "config.json: time_step_limit = {limit} is not supported");
    checkpoint.set(HAS_ROPE, config["position_embedding_type"] == "rope");

    let layers = checkpoint.size("num_hidden_layers", None)?;
    let kv_heads = checkpoint.size(checkpoint.key_among(["num_key_value_heads", "num_attention_heads"]), None)?;
    let kv_heads_of = |layer: u32| match &config["layer_types"][layer as usize] {
        Json::Null if config["layer_types"].is_null() => Ok(0),
        kind if kind == "mamba" || kind == "linear_attention" => Ok(0),
        kind if kind == "attention" || kind == "full_attention" => Ok(i64::from(kv_heads)),
        other => bail!(Unsupported, "config.json: {other} in layer_types is not supported"),
    };
    checkpoint.set("attention.head_count_kv", (0..layers).map(kv_heads_of).collect::<Result<Vec<_>>>()?);
    checkpoint.default_sizes =
        &[("mamba_d_conv", 4), ("mamba_d_state", 256), ("mamba_n_groups", 1), ("mamba_n_heads", 128)];
    checkpoint.copy_sizes(&[
        ("mamba_d_conv", "ssm.conv_kernel"),
        ("mamba_d_state", "ssm.state_size"),
        ("mamba_n_groups", "ssm.group_count"),
        ("mamba_n_heads", "ssm.time_step_rank"),
    ])?;
    let width = checkpoint.size("hidden_size", None)?.saturating_mul(checkpoint.size("mamba_expand", Some(2))?);
    checkpoint.set("ssm.inner_size", width);
    checkpoint.plain_layers(
        "layers",
        layers,
        &[
            ("mamba.in_proj", "ssm_in"),
            ("mamba.conv1d", "ssm_conv1d"),
            ("mamba.dt_bias", "ssm_dt.bias"),
            ("mamba.A_log", "ssm_a"),
            ("mamba.D", "ssm_d"),
            ("mamba.norm", "ssm_norm"),
            ("mamba.out_proj", "ssm_out"),
        ],
    )?;
    let groups = checkpoint.size("mamba_n_groups", None)?;
    checkpoint.rewrite(|name, tensor| converted(name, tensor, groups.into()))
}

/// GGUF has the decay rates themselves, and other shapes.
fn converted(name: &str, tensor: &Tensor, groups: u64) -> Result<Tensor> {
    let length = u64::from(tensor.columns());
    // In f64, so that every platform rounds to the same bits: saved state knows its model by them.
    let rates = |logs: Vec<f32>| logs.into_iter().map(|log| -f64::from(log).exp() as f32).collect();
    match name.splitn(3, '.').nth(2).unwrap_or(name) {
        "ssm_a" => tensor.remade(&[1, length], rates),
        "ssm_d" => tensor.remade(&[1, length], |values| values),
        "ssm_norm.weight" => tensor.remade(&[length / groups, groups], |values| values),
        "ssm_conv1d.weight" => tensor.pick_rows(0..tensor.rows()),
        _ => Ok(tensor.clone()),
    }
}
