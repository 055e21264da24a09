//! Qwen3-VL's language model: Qwen3 with interleaved M-RoPE, and with DeepStack, which adds image features to the
//! results of its first layers.
//!
//! Reference: transformers' `qwen3_vl` model. llama.cpp calls the architecture `qwen3vl`.

use super::Family;
use crate::error::{Result, ensure};
use crate::graph::{Pairing, ValueId};
use crate::models::blocks::attention::AttentionStyle;
use crate::models::blocks::decoder::rms_swiglu_decoder;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("qwen3vl", &["qwen3_vl", "qwen3_vl_text"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    net.deepstack = net.int("n_deepstack_layers")?.unwrap_or(0);
    ensure!(net.deepstack <= net.layers.min(64), InvalidModel, "n_deepstack_layers {} is too many", net.deepstack);
    let rope = Some(Pairing::Halves);
    rms_swiglu_decoder(net, AttentionStyle { rope, qk_norm: true, interleaved_mrope: true, ..AttentionStyle::PLAIN })
}

fn import(checkpoint: &mut Import) -> Result<()> {
    let deepstack = checkpoint.config["vision_config"]["deepstack_visual_indexes"].as_array();
    checkpoint.set("n_deepstack_layers", deepstack.map_or(0, |layers| layers.len() as u32));
    checkpoint.rope_sections([24, 20, 20]);
    checkpoint.strip_prefix("model.");
    checkpoint.strip_prefix("language_model.");
    checkpoint.discard_modules(&["visual."]);
    checkpoint.rms_swiglu_decoder(Pairing::Halves)
}
