//! What the Gemma families share: norms on both sides of each block, GeGLU, sliding windows and capped logits.

use super::attention::{AttentionStyle, self_attention};
use super::decoder::logits;
use super::mlp::gated_mlp;
use crate::error::{Result, ensure};
use crate::format::Rearrange;
use crate::graph::{Expr, NormKind, Pairing, Reach, Unary, ValueId};
use crate::models::checkpoint::Import;
use crate::models::net::Net;
use serde_json::json;

const ACTIVATIONS: [&str; 2] = ["gelu_pytorch_tanh", "gelu"];

pub fn inputs(net: &mut Net) -> Result<ValueId> {
    net.expect_activation(&ACTIVATIONS)?;
    let is_embedder = net.graph.has("dense.0.weight");
    ensure!(!is_embedder, Unsupported, "this is EmbeddingGemma (it has dense.0.weight), which is not supported");
    net.rope_base = 1e6;
    net.inputs((net.width as f32).sqrt())
}

/// The pattern says of each layer whether it has a sliding window, or gives the period of the global layers.
pub fn attention_style(net: &Net, layer: u32) -> Result<AttentionStyle> {
    const PATTERN: &str = "attention.sliding_window_pattern";
    let is_sliding = match net.int(PATTERN) {
        Ok(period) => !(layer + 1).is_multiple_of(period.unwrap_or(6)),
        Err(_) => net.layer_flag(PATTERN, layer)? == Some(true),
    };
    let window = net.int("attention.sliding_window")?.filter(|&window| is_sliding && window > 0);
    let reach = window.map_or(Reach::Causal, |window| Reach::Window(window.min(1 << 24)));
    Ok(AttentionStyle { rope: Some(Pairing::Halves), qk_norm: true, reach, ..AttentionStyle::PLAIN })
}

pub fn attend(net: &mut Net, layer: u32, x: ValueId, style: AttentionStyle) -> Result<ValueId> {
    let normed = norm(net, &format!("blk.{layer}.attn_norm"), x)?;
    let attended = self_attention(net, layer, normed, style)?;
    add_normed(net, &format!("blk.{layer}.post_attention_norm"), x, attended)
}

pub fn feed_forward(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let normed = norm(net, &format!("blk.{layer}.ffn_norm"), x)?;
    let fed = gated_mlp(net, layer, normed, Unary::Gelu)?;
    add_normed(net, &format!("blk.{layer}.post_ffw_norm"), x, fed)
}

pub fn add_normed(net: &mut Net, name: &str, x: ValueId, branch: ValueId) -> Result<ValueId> {
    let normed = norm(net, name, branch)?;
    net.add(x, normed)
}

fn norm(net: &mut Net, name: &str, x: ValueId) -> Result<ValueId> {
    net.norm(name, x, NormKind::Rms, net.width)
}

pub fn capped_logits(net: &mut Net, x: ValueId) -> Result<ValueId> {
    let normed = norm(net, "output_norm", x)?;
    let logits = logits(net, normed)?;
    let Some(cap) = net.float("final_logit_softcapping")?.filter(|&cap| cap != 0.0) else { return Ok(logits) };
    let squashed = (Expr::from(logits) * Expr::Constant(1.0 / cap as f32)).then(Unary::Tanh);
    net.graph.map(squashed * Expr::Constant(cap as f32))
}

/// Returns whether each layer has a sliding window. `full_head_size` is that of the other layers, if it differs.
pub fn import(checkpoint: &mut Import, full_head_size: Option<u32>) -> Result<Vec<bool>> {
    for key in ["hidden_activation", "hidden_act"] {
        checkpoint.allow_only(key, &[json!(ACTIVATIONS[0])])?;
    }
    checkpoint.allow_only("attn_logit_softcapping", &[])?;
    let layers = checkpoint.size("num_hidden_layers", None)?;
    let head_size = checkpoint.decoder_sizes(Some(256))?;
    checkpoint.set("feed_forward_length", checkpoint.size("intermediate_size", None)?);
    checkpoint.set("attention.layer_norm_rms_epsilon", checkpoint.number("rms_norm_eps", 1e-6)?);
    checkpoint.set("final_logit_softcapping", checkpoint.number("final_logit_softcapping", 0.0)?);
    checkpoint.rope(full_head_size.unwrap_or(head_size), 1e6, None)?;
    let local = &checkpoint.config["rope_parameters"]["sliding_attention"];
    let is_plain = local["rope_type"].as_str().is_none_or(|kind| kind == "default");
    let is_plain = is_plain && local["partial_rotary_factor"].as_f64().is_none_or(|share| share == 1.0);
    ensure!(is_plain, Unsupported, "config.json: rope_parameters.sliding_attention = {local} is not supported");
    let base = local["rope_theta"].as_f64().unwrap_or(checkpoint.number("rope_local_base_freq", 1e4)?);
    checkpoint.set("rope.freq_base_swa", base);

    let period = checkpoint.size("sliding_window_pattern", Some(6))?;
    let is_sliding = checkpoint.layer_types(layers, "sliding_attention")?;
    let is_sliding = is_sliding.unwrap_or_else(|| (1..=layers).map(|layer| layer % period != 0).collect());
    checkpoint.set("attention.sliding_window", checkpoint.size("sliding_window", None)?);
    checkpoint.set("attention.sliding_window_pattern", is_sliding.clone());

    // Multimodal checkpoints nest these two prefixes in either order.
    for prefix in ["model.", "language_model.", "model."] {
        checkpoint.strip_prefix(prefix);
    }
    checkpoint.discard_modules(&["vision_", "audio_", "embed_vision.", "embed_audio.", "multi_modal_projector."]);
    checkpoint.embeddings("embed_tokens", true)?;
    checkpoint.swiglu_layers(layers, "post_attention_norm", Rearrange::None)?;
    let norms = [("pre_feedforward_layernorm", "ffn_norm"), ("post_feedforward_layernorm", "post_ffw_norm")];
    checkpoint.plain_layers("layers", layers, &norms)?;
    Ok(is_sliding)
}
