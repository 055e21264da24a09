//! Nomic's BERT, with RoPE in place of learned positions, and SwiGLU.
//!
//! Reference: transformers' `nomic_bert` model. llama.cpp calls the architecture `nomic-bert`.

use super::Family;
use crate::error::{Result, ensure};
use crate::graph::{Pairing, ValueId};
use crate::models::blocks::attention::AttentionStyle;
use crate::models::blocks::encoder::{self, BIDIRECTIONAL};
use crate::models::blocks::mlp::swiglu;
use crate::models::checkpoint::Import;
use crate::models::net::Net;
use serde_json::json;

pub const FAMILY: Family = Family::encoder("nomic-bert", &["nomic_bert"], build, import);

const ROPE_BASE: f64 = 1000.0;

fn build(net: &mut Net) -> Result<ValueId> {
    net.rope_base = ROPE_BASE;
    net.context_limit = Some((net.size("context_length")?, "longer texts need dynamic scaling of its RoPE"));
    let x = encoder::inputs(net, false)?;
    encoder::post_norm_layers(net, x, AttentionStyle { rope: Some(Pairing::Halves), ..BIDIRECTIONAL }, &swiglu)
}

/// Released configurations have the names of Nomic's own code, beside or in place of transformers'.
fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.allow_only("activation_function", &[json!("swiglu")])?;
    checkpoint.allow_only("hidden_act", &[json!("silu")])?;
    checkpoint.allow_only("rotary_emb_fraction", &[json!(1), json!(1.0)])?;
    checkpoint.allow_only("rotary_emb_scale_base", &[])?;
    checkpoint.allow_only("moe_every_n_layers", &[json!(0)])?;
    for key in ["prenorm", "parallel_block", "rotary_emb_interleaved", "use_rms_norm", "causal"] {
        checkpoint.allow_only(key, &[json!(false)])?;
    }
    let sizes = [["n_embd", "hidden_size"], ["n_layer", "num_hidden_layers"], ["n_head", "num_attention_heads"]];
    let layers = checkpoint.encoder_sizes(sizes.map(|keys| checkpoint.key_among(keys)))?;
    let context = checkpoint.key_among(["max_trained_positions", "max_position_embeddings"]);
    checkpoint.set("context_length", checkpoint.size(context, Some(2048))?);
    checkpoint.copy_sizes(&[(checkpoint.key_among(["n_inner", "intermediate_size"]), "feed_forward_length")])?;
    let epsilon = checkpoint.key_among(["layer_norm_epsilon", "layer_norm_eps"]);
    checkpoint.set("attention.layer_norm_epsilon", checkpoint.number(epsilon, 1e-12)?);
    // Dynamic scaling changes nothing within the context.
    let rope = checkpoint.rope_settings();
    let is_plain = rope["rope_type"].as_str().is_none_or(|kind| ["default", "dynamic"].contains(&kind));
    ensure!(is_plain, Unsupported, "config.json: the RoPE {rope} is not supported");
    let base = checkpoint.number(checkpoint.key_among(["rotary_emb_base", "rope_theta"]), ROPE_BASE)?;
    checkpoint.set("rope.freq_base", rope["rope_theta"].as_f64().unwrap_or(base));

    for prefix in ["bert.", "nomic_bert.", "encoder."] {
        checkpoint.strip_prefix(prefix);
    }
    checkpoint.discard_modules(&["pooler.", "cls."]);
    checkpoint.modules(&[
        ("embeddings.word_embeddings", "token_embd"),
        ("embeddings.token_type_embeddings", "token_types"),
        ("emb_ln", "token_embd_norm"),
    ])?;
    checkpoint.plain_layers(
        "layers",
        layers,
        &[
            ("attn.Wqkv", "attn_qkv"),
            ("attn.out_proj", "attn_output"),
            ("norm1", "attn_output_norm"),
            ("mlp.fc11", "ffn_up"),
            ("mlp.fc12", "ffn_gate"),
            ("mlp.fc2", "ffn_down"),
            ("norm2", "layer_output_norm"),
        ],
    )
}
