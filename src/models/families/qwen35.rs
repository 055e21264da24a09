//! Qwen3.5: a hybrid of gated delta nets and, in every fourth layer, attention with an output gate and interleaved
//! M-RoPE.
//!
//! Reference: transformers' `qwen3_5` model. llama.cpp calls the architecture `qwen35`.

use super::Family;
use crate::error::{Result, bail, ensure};
use crate::format::{Rearrange, Tensor};
use crate::graph::{HeadOrder, NormKind, Pairing, Unary, ValueId};
use crate::models::blocks::attention::{AttentionStyle, self_attention};
use crate::models::blocks::decoder::{Block, Norms, decoder};
use crate::models::blocks::mlp::swiglu;
use crate::models::blocks::recurrent::gated_delta_net;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("qwen35", &["qwen3_5", "qwen3_5_text"], build, import);

pub const ATTENTION: AttentionStyle = AttentionStyle {
    rope: Some(Pairing::Halves),
    qk_norm: true,
    gated: true,
    interleaved_mrope: true,
    ..AttentionStyle::PLAIN
};

fn build(net: &mut Net) -> Result<ValueId> {
    hybrid(net, HeadOrder::Tiled, &swiglu)
}

/// `order` is that of the value heads, unless the file says.
pub fn hybrid(net: &mut Net, order: HeadOrder, feed_forward: Block) -> Result<ValueId> {
    net.skip_mtp_layers()?;
    let mixer = |net: &mut Net, layer, x| match is_recurrent(net, layer)? {
        true => gated_delta_net(net, layer, x, order, Unary::Silu),
        false => self_attention(net, layer, x, ATTENTION),
    };
    let x = net.inputs(1.0)?;
    decoder(net, x, Norms { feed_forward: "post_attention_norm", ..Norms::of(NormKind::Rms) }, &mixer, feed_forward)
}

pub fn is_recurrent(net: &Net, layer: u32) -> Result<bool> {
    let interval = net.layer_size("full_attention_interval", 0)?.unwrap_or(4);
    let implied = net.layer_int("attention.head_count_kv", layer)? == Some(0) || !(layer + 1).is_multiple_of(interval);
    Ok(net.layer_flag("attention.recurrent_layers", layer)?.unwrap_or(implied))
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.set("feed_forward_length", checkpoint.size("intermediate_size", None)?);
    import_hybrid(checkpoint)
}

/// All but the size of the feed-forward blocks, and any experts.
pub fn import_hybrid(checkpoint: &mut Import) -> Result<()> {
    let layers = checkpoint.size("num_hidden_layers", None)?;
    let head_size = checkpoint.decoder_settings(Some(256))?;
    checkpoint.set("attention.layer_norm_rms_epsilon", checkpoint.number("rms_norm_eps", 1e-6)?);
    checkpoint.allow_only("attn_output_gate", &[true.into()])?;
    checkpoint.rope(head_size, 10_000.0, Some(0.25))?;
    checkpoint.rope_sections([11, 11, 10]);

    let interval = checkpoint.size("full_attention_interval", Some(4))?;
    checkpoint.set("full_attention_interval", interval);
    if let Some(recurrent) = checkpoint.layer_types(layers, "linear_attention")? {
        checkpoint.set("attention.recurrent_layers", recurrent);
    }
    let size = |key| checkpoint.size(key, None);
    let key_heads = size("linear_num_key_heads")?;
    let heads = size("linear_num_value_heads")?;
    let key_size = size("linear_key_head_dim")?;
    let value_size = size("linear_value_head_dim")?;
    ensure!(key_size == value_size, Unsupported, "config.json: linear_value_head_dim differs from linear_key_head_dim");
    let Some(width @ ..=0xfffff) = heads.checked_mul(key_size).filter(|_| heads.is_multiple_of(key_heads)) else {
        bail!(InvalidModel, "config.json: linear_num_value_heads {heads} does not fit the key heads");
    };
    checkpoint.set("ssm.conv_kernel", checkpoint.size("linear_conv_kernel_dim", Some(4))?);
    checkpoint.set("ssm.state_size", key_size);
    checkpoint.set("ssm.group_count", key_heads);
    checkpoint.set("ssm.time_step_rank", heads);
    checkpoint.set("ssm.inner_size", width);

    checkpoint.strip_prefix("model.");
    checkpoint.strip_prefix("language_model.");
    checkpoint.discard_modules(&["visual.", "mtp."]);
    checkpoint.embeddings("embed_tokens", false)?;
    checkpoint.swiglu_layers(layers, "post_attention_norm", Rearrange::None)?;
    checkpoint.plain_layers(
        "layers",
        layers,
        &[
            ("linear_attn.in_proj_qkv", "attn_qkv"),
            ("linear_attn.in_proj_z", "attn_gate"),
            ("linear_attn.in_proj_b", "ssm_beta"),
            ("linear_attn.in_proj_a", "ssm_alpha"),
            ("linear_attn.conv1d", "ssm_conv1d"),
            ("linear_attn.A_log", "ssm_a"),
            ("linear_attn.dt_bias", "ssm_dt.bias"),
            ("linear_attn.norm", "ssm_norm"),
            ("linear_attn.out_proj", "ssm_out"),
        ],
    )?;
    checkpoint.rewrite(|name, tensor| converted(name, tensor, key_heads, heads, key_size))
}

/// GGUF has the value heads in tiled order, 1 added to the norm weights, and the decay rates themselves.
pub fn converted(name: &str, tensor: &Tensor, key_heads: u32, heads: u32, size: u32) -> Result<Tensor> {
    // The stored place of each item, when `before` items precede the heads and each head has `each`.
    let order = |before: u32, each: u32| -> Vec<u32> {
        let stored = |head: u32| before + (head % key_heads * (heads / key_heads) + head / key_heads) * each;
        (0..before).chain((0..heads).flat_map(|head| stored(head)..stored(head) + each)).collect()
    };
    let rows = |order: Vec<u32>| {
        ensure!(order.len() == tensor.rows() as usize, InvalidModel, "its shape {:?} has other rows", tensor.shape);
        tensor.pick_rows(order)
    };
    match name.splitn(3, '.').nth(2).unwrap_or(name) {
        "attn_qkv.weight" | "ssm_conv1d.weight" => rows(order(2 * key_heads * size, size)),
        "attn_gate.weight" => rows(order(0, size)),
        "ssm_beta.weight" | "ssm_alpha.weight" => rows(order(0, 1)),
        "ssm_out.weight" => tensor.reorder_columns(order(0, size)),
        "ssm_dt.bias" => tensor.reorder_columns(order(0, 1)),
        // In f64, so that every platform rounds to the same bits: saved state knows its model by them.
        "ssm_a" => tensor.reorder_columns(order(0, 1))?.map_values(|log| -f64::from(log).exp() as f32),
        part if part.ends_with("norm.weight") && part != "ssm_norm.weight" => tensor.map_values(|weight| weight + 1.0),
        _ => Ok(tensor.clone()),
    }
}
