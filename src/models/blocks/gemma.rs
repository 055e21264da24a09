//! What the Gemma families share: norms on both sides of each block, GeGLU, sliding windows and capped logits.

use super::attention::{AttentionStyle, is_sliding, self_attention};
use super::decoder::logits;
use super::mlp::gated_mlp;
use crate::error::Result;
use crate::format::Rearrange;
use crate::graph::{Expr, NormKind, Pairing, Reach, Unary, ValueId};
use crate::models::checkpoint::Import;
use crate::models::net::Net;
use serde_json::json;

const ACTIVATIONS: [&str; 2] = ["gelu_pytorch_tanh", "gelu"];

pub fn inputs(net: &mut Net) -> Result<ValueId> {
    net.expect_activation(&ACTIVATIONS)?;
    net.rope_base = 1e6;
    net.inputs((net.width as f32).sqrt())
}

pub fn attention_style(net: &Net, layer: u32) -> Result<AttentionStyle> {
    let is_sliding = is_sliding(net, layer, 6, false)?;
    let window = net.int("attention.sliding_window")?.filter(|&window| is_sliding && window > 0);
    let reach = window.map_or(Reach::Causal, |window| Reach::Window(window.min(1 << 24)));
    let is_local = window.is_some();
    Ok(AttentionStyle { rope: Some(Pairing::Halves), qk_norm: true, reach, is_local, ..AttentionStyle::PLAIN })
}

/// The layers of Gemma 2 and 3, and their logits. GGUF files do not say that the largest model, which has so many
/// layers, scales attention by its width for each head and not by its head size.
pub fn decoder(
    net: &mut Net,
    mut x: ValueId,
    largest: u32,
    style: &dyn Fn(&Net, u32) -> Result<AttentionStyle>,
) -> Result<ValueId> {
    let width_by_head = net.width / net.size("attention.head_count")?;
    let scale = (net.layers == largest).then(|| f64::from(width_by_head).powf(-0.5));
    for layer in 0..net.layers {
        x = attend(net, layer, x, AttentionStyle { scale, ..style(net, layer)? })?;
        if layer + 1 == net.layers {
            x = net.graph.select_rows(x);
        }
        x = feed_forward(net, layer, x)?;
    }
    capped_logits(net, x)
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

pub fn norm(net: &mut Net, name: &str, x: ValueId) -> Result<ValueId> {
    net.norm(name, x, NormKind::Rms, net.width)
}

pub fn capped_logits(net: &mut Net, x: ValueId) -> Result<ValueId> {
    let normed = norm(net, "output_norm", x)?;
    let logits = logits(net, normed)?;
    let Some(cap) = net.float("final_logit_softcapping")?.filter(|&cap| cap != 0.0) else { return Ok(logits) };
    let squashed = (Expr::from(logits) * Expr::Constant(1.0 / cap as f32)).then(Unary::Tanh);
    net.graph.map(squashed * Expr::Constant(cap as f32))
}

/// Gemma 3 and 4. Returns whether each layer has a sliding window. `full_head_size` is that of the other layers, if it
/// differs.
pub fn import(checkpoint: &mut Import, full_head_size: Option<u32>) -> Result<Vec<bool>> {
    checkpoint.allow_only("attn_logit_softcapping", &[])?;
    let (head_size, is_sliding) = import_layers(checkpoint, 6)?;
    checkpoint.set("final_logit_softcapping", checkpoint.number("final_logit_softcapping", 0.0)?);
    checkpoint.rope(full_head_size.unwrap_or(head_size), 1e6, None)?;
    checkpoint.local_rope("rope_local_base_freq")?;
    Ok(is_sliding)
}

/// What Gemma 2 and 3 add to that: their scale of attention, and the 1 that GGUF has in each norm's weights.
pub fn import_scales(checkpoint: &mut Import) -> Result<()> {
    checkpoint.set("attention.scale", checkpoint.number("query_pre_attn_scalar", 256.0)?.powf(-0.5));
    checkpoint.rewrite(|name, tensor| match name.ends_with("norm.weight") {
        true => tensor.map_values(|weight| weight + 1.0),
        false => Ok(tensor.clone()),
    })
}

/// Returns the size of a head, and whether each layer has a sliding window.
pub fn import_layers(checkpoint: &mut Import, usual_period: u32) -> Result<(u32, Vec<bool>)> {
    for key in ["hidden_activation", "hidden_act"] {
        checkpoint.allow_only(key, &[json!(ACTIVATIONS[0])])?;
    }
    let layers = checkpoint.size("num_hidden_layers", None)?;
    let head_size = checkpoint.decoder_sizes(Some(256))?;
    checkpoint.set("feed_forward_length", checkpoint.size("intermediate_size", None)?);
    checkpoint.set("attention.layer_norm_rms_epsilon", checkpoint.number("rms_norm_eps", 1e-6)?);

    let period = checkpoint.size("sliding_window_pattern", Some(usual_period))?;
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
    Ok((head_size, is_sliding))
}
