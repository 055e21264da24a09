//! ModernBERT: a pre-norm encoder with RoPE and GeGLU. Two layers of three attend within a window on both sides.
//!
//! Reference: transformers' `modernbert` model. llama.cpp calls the architecture `modern-bert`.

use super::Family;
use crate::error::{Result, bail, ensure};
use crate::graph::{NormKind, Pairing, Reach, Unary, ValueId};
use crate::models::blocks::attention::{AttentionStyle, is_sliding, self_attention};
use crate::models::blocks::encoder::{self, BIDIRECTIONAL};
use crate::models::blocks::mlp::gated_mlp;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::encoder("modern-bert", &["modernbert"], build, import);

const ROPE_BASE: f64 = 160_000.0;
const PERIOD: u32 = 3;

fn build(net: &mut Net) -> Result<ValueId> {
    let is_plain = net.int("decision.block_count")?.unwrap_or(0) == 0;
    ensure!(is_plain, Unsupported, "modern-bert.decision.block_count is not supported");
    net.rope_base = ROPE_BASE;
    let activation = net.activation("hidden_activation")?.unwrap_or(Unary::ExactGelu);
    let window = encoder::symmetric_window(net)?;
    let norm = |net: &mut Net, name: &str, x| net.norm(name, x, NormKind::Layer, net.width);
    let mut x = encoder::inputs(net, false)?;
    for layer in 0..net.layers {
        let is_local = is_sliding(net, layer, PERIOD, true)? && window != Reach::Bidirectional;
        let reach = if is_local { window } else { Reach::Bidirectional };
        // The inputs have just been normed.
        let normed = if layer == 0 { x } else { norm(net, &format!("blk.{layer}.attn_norm"), x)? };
        let style = AttentionStyle { rope: Some(Pairing::Halves), reach, is_local, ..BIDIRECTIONAL };
        let attended = self_attention(net, layer, normed, style)?;
        x = net.add(x, attended)?;
        let normed = norm(net, &format!("blk.{layer}.ffn_norm"), x)?;
        let fed = gated_mlp(net, layer, normed, activation)?;
        x = net.add(x, fed)?;
    }
    let x = norm(net, "output_norm", x)?;
    encoder::outputs(net, x)
}

fn import(checkpoint: &mut Import) -> Result<()> {
    let config = checkpoint.config;
    checkpoint.allow_only("mlp_bias", &[false.into()])?;
    checkpoint.allow_only("rope_scaling", &[])?;
    let layers = checkpoint.encoder_sizes(["hidden_size", "num_hidden_layers", "num_attention_heads"])?;
    checkpoint
        .copy_sizes(&[("max_position_embeddings", "context_length"), ("intermediate_size", "feed_forward_length")])?;
    checkpoint.set("attention.layer_norm_epsilon", checkpoint.number("norm_eps", 1e-5)?);
    checkpoint.set("hidden_activation", config["hidden_activation"].as_str().unwrap_or("gelu"));
    let head_size = checkpoint.size("hidden_size", None)? / checkpoint.size("num_attention_heads", None)?;
    checkpoint.rope(head_size, checkpoint.number("global_rope_theta", ROPE_BASE)?, None)?;
    checkpoint.local_rope("local_rope_theta")?;
    checkpoint.set("attention.sliding_window", checkpoint.size("local_attention", Some(128))?);
    match checkpoint.layer_types(layers, "sliding_attention")? {
        Some(is_sliding) => checkpoint.set("attention.sliding_window_pattern", is_sliding),
        None => checkpoint
            .set("attention.sliding_window_pattern", checkpoint.size("global_attn_every_n_layers", Some(PERIOD))?),
    }

    checkpoint.strip_prefix("model.");
    if checkpoint.has("classifier.weight") {
        checkpoint.modules(&[("head.dense", "cls"), ("head.norm", "cls.norm"), ("classifier", "cls.output")])?;
        checkpoint.set("classifier.activation", config["classifier_activation"].as_str().unwrap_or("gelu"));
        match config["classifier_pooling"].as_str().unwrap_or("cls") {
            "mean" => checkpoint.set("classifier.pooling_type", 1),
            "cls" => checkpoint.set("classifier.pooling_type", 2),
            other => bail!(Unsupported, "config.json: classifier_pooling = {other:?} is not supported"),
        }
    }
    checkpoint.discard_modules(&["head.", "decoder."]);
    checkpoint.modules(&[
        ("embeddings.tok_embeddings", "token_embd"),
        ("embeddings.norm", "token_embd_norm"),
        ("final_norm", "output_norm"),
    ])?;
    checkpoint.plain_layers(
        "layers",
        layers,
        &[
            ("attn_norm", "attn_norm"),
            ("attn.Wqkv", "attn_qkv"),
            ("attn.Wo", "attn_output"),
            ("mlp_norm", "ffn_norm"),
            ("mlp.Wi", "ffn_up"),
            ("mlp.Wo", "ffn_down"),
        ],
    )
}
