//! Llama and SmolLM: RMS norms, grouped-query attention and SwiGLU. GGUF permutes the queries and keys, so RoPE rotates
//! adjacent pairs.
//!
//! Reference: transformers' `llama` model. llama.cpp calls the architecture `llama`, and gives Mistral that name too.

use super::Family;
use crate::error::Result;
use crate::graph::{Pairing, Reach, ValueId};
use crate::models::blocks::attention::{AttentionStyle, sliding_window};
use crate::models::blocks::decoder::rms_swiglu_decoder;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("llama", &["llama"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    // A long window only bounds the context. States that were saved with one have no ring.
    let reach = if net.long_window()?.is_some() { Reach::Causal } else { sliding_window(net)? };
    rms_swiglu_decoder(net, AttentionStyle { rope: Some(Pairing::Adjacent), reach, ..AttentionStyle::PLAIN })
}

fn import(checkpoint: &mut Import) -> Result<()> {
    // SmolVLM's checkpoints leave out whatever equals transformers' default.
    if checkpoint.config["text_config"].is_object() {
        checkpoint.default_sizes = &[("num_attention_heads", 32), ("num_hidden_layers", 32), ("hidden_size", 4096)];
        checkpoint.strip_prefix("model.");
        checkpoint.strip_prefix("text_model.");
        checkpoint.discard_modules(&["vision_model.", "connector."]);
    }
    checkpoint.rms_swiglu_decoder(Pairing::Adjacent)
}
