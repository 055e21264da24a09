//! LFM2: a hybrid of gated short convolutions and attention. The layers that have KV heads are the ones that attend.
//!
//! Reference: transformers' `lfm2` model. llama.cpp calls the architecture `lfm2`.

use super::Family;
use crate::error::{Result, ensure, error};
use crate::format::Rearrange;
use crate::graph::{Expr, NormKind, Pairing, ValueId};
use crate::models::blocks::attention::{AttentionStyle, self_attention};
use crate::models::blocks::decoder::{Norms, decoder};
use crate::models::blocks::mlp::swiglu;
use crate::models::blocks::recurrent::convolution;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("lfm2", &["lfm2"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    for setting in ["attention.sliding_window", "decision.block_count"] {
        ensure!(net.int(setting)?.unwrap_or(0) == 0, Unsupported, "lfm2.{setting} is not supported");
    }
    ensure!(
        net.flag("attention.causal")? != Some(false),
        Unsupported,
        "lfm2.attention.causal = false is not supported"
    );
    net.rope_base = 1e6;
    let style = AttentionStyle { rope: Some(Pairing::Halves), qk_norm: true, ..AttentionStyle::PLAIN };
    let mixer = |net: &mut Net, layer, x| match net.layer_int("attention.head_count_kv", layer)? {
        Some(0) => short_convolution(net, layer, x),
        _ => self_attention(net, layer, x, style),
    };
    let x = net.inputs(1.0)?;
    decoder(net, x, Norms { last: "token_embd_norm", ..Norms::of(NormKind::Rms) }, &mixer, &swiglu)
}

fn short_convolution(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let width = net.width;
    let name = |part: &str| format!("blk.{layer}.shortconv.{part}");
    let projected = net.linear(&name("in_proj"), x, 3 * width)?;
    let [input_gate, output_gate, x] = net.split(projected, [width; 3])?;
    let gated = net.graph.map(Expr::from(input_gate) * x)?;
    let taps = net.size("shortconv.l_cache")?;
    let mut mixed = Expr::from(convolution(net, &name("conv.weight"), gated, taps, [0, width])?);
    if let Some(bias) = net.graph.optional_vector(&name("conv.bias"), width)? {
        mixed = mixed + Expr::vector(bias);
    }
    let gated = net.graph.map(mixed * output_gate)?;
    net.linear(&name("out_proj"), gated, width)
}

fn import(checkpoint: &mut Import) -> Result<()> {
    let layers = checkpoint.size("num_hidden_layers", None)?;
    let head_size = checkpoint.decoder_settings(None)?;
    checkpoint.rope(head_size, 1e6, None)?;
    checkpoint.set("attention.layer_norm_rms_epsilon", checkpoint.number("norm_eps", 1e-5)?);
    checkpoint.set("shortconv.l_cache", checkpoint.size("conv_L_cache", Some(3))?);
    checkpoint.set("feed_forward_length", hidden_width(checkpoint)?);

    let attending = checkpoint.config["full_attn_idxs"].as_array();
    let listed = attending.map(|listed| (0..layers).map(|layer| !listed.contains(&layer.into())).collect());
    let convolves = checkpoint.layer_types(layers, "conv")?.or(listed);
    let convolves = convolves.ok_or_else(|| error!(InvalidModel, "config.json has no layer_types"))?;
    let kv_heads = i64::from(checkpoint.size("num_key_value_heads", None)?);
    let by_layer = convolves.iter().map(|&is_convolution| if is_convolution { 0 } else { kv_heads });
    checkpoint.set("attention.head_count_kv", Vec::from_iter(by_layer));

    checkpoint.strip_prefix("model.");
    checkpoint.strip_prefix("language_model.");
    checkpoint.discard_modules(&["vision_tower.", "multi_modal_projector."]);
    checkpoint.embeddings("embed_tokens", checkpoint.config["tie_embedding"] != false)?;
    checkpoint.module("embedding_norm", "token_embd_norm", Rearrange::None)?;
    checkpoint.plain_layers(
        "layers",
        layers,
        &[
            ("operator_norm", "attn_norm"),
            ("conv.in_proj", "shortconv.in_proj"),
            ("conv.conv", "shortconv.conv"),
            ("conv.out_proj", "shortconv.out_proj"),
            ("self_attn.q_proj", "attn_q"),
            ("self_attn.k_proj", "attn_k"),
            ("self_attn.v_proj", "attn_v"),
            ("self_attn.q_layernorm", "attn_q_norm"),
            ("self_attn.k_layernorm", "attn_k_norm"),
            ("self_attn.out_proj", "attn_output"),
            ("ffn_norm", "ffn_norm"),
            ("feed_forward.w1", "ffn_gate"),
            ("feed_forward.w3", "ffn_up"),
            ("feed_forward.w2", "ffn_down"),
        ],
    )?;
    // GGUF drops the middle axis of a convolution's taps.
    checkpoint.rewrite(
        |_, tensor| if tensor.shape.len() == 3 { tensor.pick_rows(0..tensor.rows()) } else { Ok(tensor.clone()) },
    )
}

fn hidden_width(checkpoint: &Import) -> Result<u32> {
    let stated = checkpoint.size("block_ff_dim", checkpoint.size("intermediate_size", None).ok())?;
    let shrunk = (2 * u64::from(stated) / 3) as u32;
    if checkpoint.config["block_auto_adjust_ff_dim"] == false {
        return Ok(stated);
    }
    if checkpoint.config.get("block_ffn_dim_multiplier").is_some_and(|factor| factor.is_null()) {
        return Ok(shrunk);
    }
    let scaled = (checkpoint.number("block_ffn_dim_multiplier", 1.0)? * f64::from(shrunk)) as u32;
    Ok(scaled.checked_next_multiple_of(checkpoint.size("block_multiple_of", Some(256))?).unwrap_or(0))
}
