//! Qwen3 with a mixture of experts in place of its dense MLP.
//!
//! Reference: transformers' `qwen3_moe` model. llama.cpp calls the architecture `qwen3moe`.

use super::Family;
use crate::error::Result;
use crate::graph::{NormKind, Pairing, ValueId};
use crate::models::blocks::attention::{AttentionStyle, self_attention};
use crate::models::blocks::decoder::{Norms, decoder};
use crate::models::blocks::experts::{ExpertStyle, moe};
use crate::models::checkpoint::Import;
use crate::models::net::Net;
use serde_json::json;

pub const FAMILY: Family = Family::decoder("qwen3moe", &["qwen3_moe"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    let style = AttentionStyle { rope: Some(Pairing::Halves), qk_norm: true, ..AttentionStyle::PLAIN };
    let attention = |net: &mut Net, layer, x| self_attention(net, layer, x, style);
    let x = net.inputs(1.0)?;
    decoder(net, x, Norms::of(NormKind::Rms), &attention, &|net, layer, x| moe(net, layer, x, ExpertStyle::QWEN))
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.rms_swiglu_decoder(Pairing::Halves)?;
    checkpoint.set("expert_weights_norm", checkpoint.config["norm_topk_prob"] == true);
    import_experts(checkpoint)
}

pub fn import_experts(checkpoint: &mut Import) -> Result<()> {
    checkpoint.allow_only("decoder_sparse_step", &[json!(1)])?;
    checkpoint.allow_only("mlp_only_layers", &[json!([])])?;
    let count = checkpoint.expert_counts("num_experts_per_tok")?;
    checkpoint.copy_sizes(&[("moe_intermediate_size", "expert_feed_forward_length")])?;
    checkpoint.experts("mlp.experts", count)?;
    checkpoint.plain_layers(
        "layers",
        checkpoint.size("num_hidden_layers", None)?,
        &[
            ("mlp.gate", "ffn_gate_inp"),
            ("mlp.shared_expert_gate", "ffn_gate_inp_shexp"),
            ("mlp.shared_expert.gate_proj", "ffn_gate_shexp"),
            ("mlp.shared_expert.up_proj", "ffn_up_shexp"),
            ("mlp.shared_expert.down_proj", "ffn_down_shexp"),
        ],
    )
}
