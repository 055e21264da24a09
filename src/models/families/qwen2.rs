//! Qwen2 and Qwen2.5: Llama with biases on queries, keys and values, and NeoX-style RoPE, which rotates split halves.
//!
//! Reference: transformers' `qwen2` model. llama.cpp calls the architecture `qwen2`.

use super::Family;
use crate::graph::Pairing;
use crate::models::blocks::attention::AttentionStyle;
use crate::models::blocks::decoder::rms_swiglu_decoder;

pub const FAMILY: Family = Family {
    name: "qwen2",
    build: |net| rms_swiglu_decoder(net, AttentionStyle { rope: Some(Pairing::Halves), ..AttentionStyle::PLAIN }),
    model_types: &["qwen2"],
    import: |checkpoint| checkpoint.rms_swiglu_decoder(Pairing::Halves),
    is_encoder: false,
};
