//! Gemma 4: Gemma 3 with per-layer embeddings, last layers that share earlier layers' KV caches, and larger heads in
//! the global layers. Some sizes have experts beside each dense feed-forward block.
//!
//! Reference: transformers' `gemma4_text` model. llama.cpp calls the architecture `gemma4`.

use super::Family;
use crate::error::{Result, ensure};
use crate::format::Rearrange;
use crate::graph::{Expr, GatherIndex, NormKind, Unary, ValueId};
use crate::models::blocks::attention::AttentionStyle;
use crate::models::blocks::experts::{ExpertStyle, routed_experts};
use crate::models::blocks::gemma;
use crate::models::blocks::mlp::gated_mlp;
use crate::models::checkpoint::Import;
use crate::models::net::Net;
use serde_json::Value as Json;

pub const FAMILY: Family = Family::decoder("gemma4", &["gemma4", "gemma4_text"], build, import);

/// Whether the layers with a window attend both ways within a picture.
const SEES_WHOLE_PICTURES: &str = "weft.bidirectional_pictures";
/// llama.cpp's files do not say so. These are the widths of the released models that do not.
const CAUSAL_WIDTHS: [u32; 2] = [1536, 2560];

fn build(net: &mut Net) -> Result<ValueId> {
    let shared = net.int("attention.shared_kv_layers")?.unwrap_or(0);
    ensure!(
        shared < net.layers,
        InvalidModel,
        "attention.shared_kv_layers {shared} leaves no layer a cache of its own"
    );
    let kv_layers = net.layers - shared;
    let size = net.int("embedding_length_per_layer_input")?.unwrap_or(0);
    let sees_whole_pictures = net.own_flag(SEES_WHOLE_PICTURES)?.unwrap_or(!CAUSAL_WIDTHS.contains(&net.width));
    let mut x = gemma::inputs(net)?;
    let mut layer_inputs = (size > 0).then(|| layer_inputs(net, x, size)).transpose()?;
    for layer in 0..net.layers {
        let mut style = gemma::attention_style(net, layer)?;
        style.sees_whole_pictures = sees_whole_pictures && style.is_local;
        let shares_cache = layer >= kv_layers;
        x = gemma::attend(net, layer, x, AttentionStyle { value_norm: true, shares_cache, scale: Some(1.0), ..style })?;
        if layer + 1 == kv_layers {
            // Every cache is written, so only the rows that give logits go on.
            x = net.graph.select_rows(x);
            layer_inputs = layer_inputs.map(|all| net.graph.select_rows(all));
        }
        let name = |part: &str| format!("blk.{layer}.{part}");
        x = match net.graph.has(&name("ffn_gate_inp.weight")) {
            true => feed_forward_with_experts(net, layer, x)?,
            false => gemma::feed_forward(net, layer, x)?,
        };
        if let Some(all) = layer_inputs {
            let own = net.graph.slice(all, layer * size, size)?;
            let gate = net.linear(&name("inp_gate"), x, size)?;
            let gated = net.graph.map(Expr::from(gate).then(Unary::Gelu) * own)?;
            let projected = net.linear(&name("proj"), gated, net.width)?;
            x = gemma::add_normed(net, &name("post_norm"), x, projected)?;
        }
        x = net.times_scalar(&name("layer_output_scale.weight"), x)?;
    }
    gemma::capped_logits(net, x)
}

/// The dense block and the experts each have norms of their own, and the router has a third.
fn feed_forward_with_experts(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let name = |part: &str| format!("blk.{layer}.{part}");
    let normed = gemma::norm(net, &name("ffn_norm"), x)?;
    let dense = gated_mlp(net, layer, normed, Unary::Gelu)?;
    let dense = gemma::norm(net, &name("post_ffw_norm_1"), dense)?;

    let weights = net.graph.vector(&name("ffn_gate_inp.scale"), net.width)?;
    let normed = net.norm_with(weights, x)?;
    let router = net.graph.weight(&name("ffn_gate_inp.weight"), net.width, Some(net.size("expert_count")?))?;
    let logits = net.graph.matmul(normed, router)?;
    let logits = net.times(logits, f64::from(net.width).powf(-0.5))?;
    let normed = gemma::norm(net, &name("pre_ffw_norm_2"), x)?;
    let style = ExpertStyle { activation: |gate, up, _| gate.then(Unary::Gelu) * up, ..ExpertStyle::QWEN };
    let routed = routed_experts(net, layer, normed, logits, style)?;
    let routed = gemma::norm(net, &name("post_ffw_norm_2"), routed)?;

    let both = net.add(dense, routed)?;
    gemma::add_normed(net, &name("post_ffw_norm"), x, both)
}

/// `size` columns for each layer: the mean of a row of their table and a projection of `x`, kept at unit size.
fn layer_inputs(net: &mut Net, x: ValueId, size: u32) -> Result<ValueId> {
    let width = size.saturating_mul(net.layers);
    let table = net.token_table("per_layer_token_embd", width)?;
    net.large_table = Some(table);
    let rows = net.graph.scaled_gather(table, GatherIndex::Token, (size as f32).sqrt());
    let rows = net.scaled("per_layer_token_embd", rows)?;
    let projected = net.linear("per_layer_model_proj", x, width)?;
    let projected = net.graph.map(Expr::from(projected) * Expr::Constant((net.width as f32).powf(-0.5)))?;
    let normed = net.norm("per_layer_proj_norm", projected, NormKind::Rms, size)?;
    net.graph.map((Expr::from(normed) + rows) * Expr::Constant(0.5f32.sqrt()))
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.default_sizes = &[("sliding_window", 512), ("head_dim", 256)];
    let config = checkpoint.config;
    checkpoint.set_own(SEES_WHOLE_PICTURES, config["use_bidirectional_attention"] == "vision");
    let local_size = checkpoint.size("head_dim", None)?;
    // Earlier releases of transformers give the full layers' sizes keys of their own, and later ones list them by
    // layer.
    let of_full_layers = |key: &str, older: &Json| {
        let listed =
            config["per_layer_config"].as_object().and_then(|all| all.values().find_map(|own| own[key].as_u64()));
        listed.or(older.as_u64()).map(|size| size.min(1 << 16) as u32)
    };
    let unlisted = if config["per_layer_config"].is_object() { local_size } else { 512 };
    let full_size = of_full_layers("head_dim", &config["global_head_dim"]).unwrap_or(unlisted);
    let is_sliding = gemma::import(checkpoint, Some(full_size))?;
    for length in ["attention.key_length", "attention.value_length"] {
        checkpoint.set(length, full_size);
        checkpoint.set(&format!("{length}_swa"), local_size);
    }
    checkpoint.set("rope.dimension_count_swa", local_size);
    let older = if config["attention_k_eq_v"] == true { &config["num_global_key_value_heads"] } else { &Json::Null };
    let local = checkpoint.size("num_key_value_heads", None)?;
    let full = of_full_layers("num_key_value_heads", older);
    let kv_heads = is_sliding.iter().map(|&is_sliding| i64::from(full.filter(|_| !is_sliding).unwrap_or(local)));
    checkpoint.set("attention.head_count_kv", Vec::from_iter(kv_heads));

    let layers = is_sliding.len() as u32;
    let shared = checkpoint.number("num_kv_shared_layers", 0.0)? as u32;
    let hidden = i64::from(checkpoint.size("intermediate_size", None)?);
    let is_wide = |layer: u32| config["use_double_wide_mlp"] == true && layer >= layers.saturating_sub(shared);
    let widths = (0..layers).map(|layer| if is_wide(layer) { 2 * hidden } else { hidden });
    checkpoint.set("feed_forward_length", Vec::from_iter(widths));
    checkpoint.set("attention.shared_kv_layers", shared);
    checkpoint.set("embedding_length_per_layer_input", checkpoint.number("hidden_size_per_layer_input", 256.0)? as u32);

    if config["enable_moe_block"] == true {
        import_experts(checkpoint, layers)?;
    }
    checkpoint.module("embed_tokens_per_layer", "per_layer_token_embd", Rearrange::None)?;
    checkpoint.module("per_layer_model_projection", "per_layer_model_proj", Rearrange::None)?;
    checkpoint.module("per_layer_projection_norm", "per_layer_proj_norm", Rearrange::None)?;
    checkpoint.plain_layers(
        "layers",
        layers,
        &[
            ("per_layer_input_gate", "inp_gate"),
            ("per_layer_projection", "proj"),
            ("post_per_layer_input_norm", "post_norm"),
            ("layer_scalar", "layer_output_scale.weight"),
        ],
    )
}

fn import_experts(checkpoint: &mut Import, layers: u32) -> Result<()> {
    let count = checkpoint.expert_counts("top_k_experts")?;
    let hidden = checkpoint.key_among(["expert_intermediate_size", "moe_intermediate_size"]);
    checkpoint.copy_sizes(&[(hidden, "expert_feed_forward_length")])?;
    checkpoint.experts("experts", count)?;
    checkpoint.plain_layers(
        "layers",
        layers,
        &[
            ("router.proj", "ffn_gate_inp"),
            ("router.scale", "ffn_gate_inp.scale"),
            ("router.per_expert_scale", "ffn_down_exps.scale"),
            ("pre_feedforward_layernorm_2", "pre_ffw_norm_2"),
            ("post_feedforward_layernorm_1", "post_ffw_norm_1"),
            ("post_feedforward_layernorm_2", "post_ffw_norm_2"),
        ],
    )
}
