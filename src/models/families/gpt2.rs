//! GPT-2: learned positions, layer norms, biases and a GELU MLP.
//!
//! Reference: transformers' `gpt2` model. llama.cpp calls the architecture `gpt2`.

use super::Family;
use crate::error::Result;
use crate::format::Rearrange;
use crate::graph::{GatherIndex, NormKind, ValueId};
use crate::models::blocks::attention::{AttentionStyle, self_attention};
use crate::models::blocks::decoder::{Norms, decoder};
use crate::models::blocks::mlp::gelu_mlp;
use crate::models::checkpoint::Import;
use crate::models::net::Net;
use serde_json::json;

pub const FAMILY: Family = Family::decoder("gpt2", &["gpt2"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    let tokens = net.inputs(1.0)?;
    let positions = net.embedding("position_embd", GatherIndex::Position, 1.0)?;
    let x = net.add(tokens, positions)?;
    let attention = |net: &mut Net, layer, x| self_attention(net, layer, x, AttentionStyle::PLAIN);
    decoder(net, x, Norms::of(NormKind::Layer), &attention, &gelu_mlp)
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint
        .allow_only("activation_function", &[json!("gelu_new"), json!("gelu_pytorch_tanh"), json!("gelu_fast")])?;
    checkpoint.allow_only("scale_attn_weights", &[json!(true)])?;
    checkpoint.allow_only("scale_attn_by_inverse_layer_idx", &[json!(false)])?;
    checkpoint.allow_only("add_cross_attention", &[json!(false)])?;
    let width = checkpoint.size("n_embd", None)?;
    let layers = checkpoint.size("n_layer", None)?;
    checkpoint.set("embedding_length", width);
    checkpoint.set("block_count", layers);
    checkpoint.set("context_length", checkpoint.size("n_positions", None)?);
    checkpoint.set("feed_forward_length", checkpoint.size("n_inner", width.checked_mul(4))?);
    checkpoint.set("attention.head_count", checkpoint.size("n_head", None)?);
    checkpoint.set("attention.layer_norm_epsilon", checkpoint.number("layer_norm_epsilon", 1e-5)?);

    checkpoint.strip_prefix("transformer.");
    checkpoint.embeddings("wte", true)?;
    checkpoint.module("wpe", "position_embd", Rearrange::None)?;
    checkpoint.module("ln_f", "output_norm", Rearrange::None)?;
    // Its projections are Conv1D modules, which store their matrices transposed.
    checkpoint.layers(
        "h",
        layers,
        &[
            ("ln_1", "attn_norm", Rearrange::None),
            ("attn.c_attn", "attn_qkv", Rearrange::Transpose),
            ("attn.c_proj", "attn_output", Rearrange::Transpose),
            ("ln_2", "ffn_norm", Rearrange::None),
            ("mlp.c_fc", "ffn_up", Rearrange::Transpose),
            ("mlp.c_proj", "ffn_down", Rearrange::Transpose),
        ],
    )?;
    checkpoint.discard(&[".attn.bias", ".attn.masked_bias"]);
    Ok(())
}
