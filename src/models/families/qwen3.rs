//! Qwen3: Llama with an RMS norm on each query and key head, and NeoX-style RoPE, which rotates split halves.
//!
//! Reference: transformers' `qwen3` model. llama.cpp calls the architecture `qwen3`.

use super::Family;
use crate::graph::Pairing;
use crate::models::blocks::attention::AttentionStyle;
use crate::models::blocks::decoder::rms_swiglu_decoder;

pub const FAMILY: Family = Family {
    name: "qwen3",
    build: |net| {
        rms_swiglu_decoder(net, AttentionStyle { rope: Some(Pairing::Halves), qk_norm: true, ..AttentionStyle::PLAIN })
    },
    model_types: &["qwen3"],
    import: |checkpoint| checkpoint.rms_swiglu_decoder(Pairing::Halves),
    is_encoder: false,
};
