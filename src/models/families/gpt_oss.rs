//! gpt-oss: attention with sinks, a short window in every other layer, and experts with biases and a clamped SwiGLU.
//!
//! Reference: transformers' `gpt_oss` model. llama.cpp calls the architecture `gpt-oss`.

use super::Family;
use crate::error::Result;
use crate::format::{DType, Tensor};
use crate::graph::{Expr, NormKind, Pairing, Reach, Unary, ValueId};
use crate::models::blocks::attention::{AttentionStyle, is_sliding, self_attention, sliding_window};
use crate::models::blocks::decoder::{Norms, decoder};
use crate::models::blocks::experts::{ExpertStyle, moe};
use crate::models::checkpoint::{DecoderDefaults, Import};
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("gpt-oss", &["gpt_oss"], build, import);

const ROPE_BASE: f64 = 150_000.0;
const CLAMP: f64 = 7.0;
/// It makes the gate's sigmoid resemble GELU's.
const SLOPE: f64 = 1.702;

fn build(net: &mut Net) -> Result<ValueId> {
    net.rope_base = ROPE_BASE;
    net.truncates_yarn = false;
    let window = sliding_window(net)?;
    let attention = |net: &mut Net, layer, x| {
        let reach = if is_sliding(net, layer, 2, false)? { window } else { Reach::Causal };
        let style = AttentionStyle { rope: Some(Pairing::Halves), reach, has_sinks: true, ..AttentionStyle::PLAIN };
        self_attention(net, layer, x, style)
    };
    let experts = |net: &mut Net, layer, x| moe(net, layer, x, ExpertStyle { activation, ..ExpertStyle::QWEN });
    let x = net.inputs(1.0)?;
    decoder(net, x, Norms { feed_forward: "post_attention_norm", ..Norms::of(NormKind::Rms) }, &attention, &experts)
}

/// `gate · sigmoid(SLOPE · gate) · (up + 1)`, within the clamp.
fn activation(gate: Expr, up: Expr, clamp: Option<f64>) -> Expr {
    let clamp = clamp.unwrap_or(CLAMP) as f32;
    let gated = (gate.at_most(clamp) * SLOPE as f32).then(Unary::Silu) * SLOPE.recip() as f32;
    gated * (up.at_most(clamp).at_least(-clamp) + 1.0)
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.allow_only("swiglu_alpha", &[SLOPE.into()])?;
    let layers = checkpoint.size("num_hidden_layers", None)?;
    checkpoint.strip_prefix("model.");
    checkpoint.plain_layers("layers", layers, &[("post_attention_layernorm", "post_attention_norm")])?;
    checkpoint.llama_like(DecoderDefaults {
        pairing: Pairing::Halves,
        head_size: Some(64),
        epsilon: 1e-5,
        rope_base: ROPE_BASE,
        ..DecoderDefaults::LLAMA
    })?;
    checkpoint.set("attention.sliding_window", checkpoint.size("sliding_window", Some(128))?);
    if let Some(is_sliding) = checkpoint.layer_types(layers, "sliding_attention")? {
        checkpoint.set("attention.sliding_window_pattern", is_sliding);
    }
    checkpoint.set("swiglu_clamp_exp", checkpoint.number("swiglu_limit", CLAMP)?);
    checkpoint.copy_sizes(&[("intermediate_size", "expert_feed_forward_length")])?;
    let count = checkpoint.expert_counts(checkpoint.key_among(["num_experts_per_tok", "experts_per_token"]))?;
    let modules = [
        ("self_attn.sinks", "attn_sinks.weight"),
        ("mlp.router", "ffn_gate_inp"),
        ("mlp.experts.down_proj_bias", "ffn_down_exps.bias"),
    ];
    checkpoint.plain_layers("layers", layers, &modules)?;
    (0..layers).try_for_each(|layer| import_experts(checkpoint, layer, count))
}

/// The gate has the even outputs of one matrix, and the up projection the odd ones.
fn import_experts(checkpoint: &mut Import, layer: u32, count: u32) -> Result<()> {
    let from = |part: &str| format!("layers.{layer}.mlp.experts.{part}");
    let to = |part: &str, kind: &str| format!("blk.{layer}.ffn_{part}_exps.{kind}");
    if let Some(down) = checkpoint.take(&from("down_proj"))? {
        checkpoint.put(to("down", "weight"), by_output(&down, count))?;
    }
    let weights = checkpoint.take(&from("gate_up_proj"))?.map(|both| by_output(&both, count)).transpose()?;
    let biases = checkpoint.take(&from("gate_up_proj_bias"))?;
    for (first, part) in [(0, "gate"), (1, "up")] {
        if let Some(both) = &weights {
            checkpoint
                .put(to(part, "weight"), both.pick_rows_of_each(count, (first..both.rows() / count).step_by(2)))?;
        }
        if let Some(both) = &biases {
            let own = move |values: Vec<f32>| values.into_iter().skip(first as usize).step_by(2).collect();
            checkpoint.put(to(part, "bias"), both.remade(&[u64::from(both.columns() / 2), both.rows().into()], own))?;
        }
    }
    Ok(())
}

/// With a row for each output. Only MXFP4 is stored that way.
fn by_output(matrices: &Tensor, count: u32) -> Result<Tensor> {
    if matrices.dtype == DType::MXFP4 {
        return Ok(matrices.clone());
    }
    let mut transposed = matrices.transpose_each((matrices.rows() / count).max(1))?;
    transposed.dtype = matrices.dtype;
    Ok(transposed)
}
