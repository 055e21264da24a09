//! Phi-3, Phi-3.5 and Phi-4: Llama with fused projections, LongRoPE, and heads that may rotate only in part.
//!
//! Reference: transformers' `phi3` model. llama.cpp calls the architecture `phi3`.

use super::Family;
use crate::error::Result;
use crate::graph::{Pairing, ValueId};
use crate::models::blocks::attention::{AttentionStyle, sliding_window};
use crate::models::blocks::decoder::rms_swiglu_decoder;
use crate::models::checkpoint::{DecoderDefaults, Import};
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("phi3", &["phi3"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    let reach = sliding_window(net)?;
    rms_swiglu_decoder(net, AttentionStyle { rope: Some(Pairing::Halves), reach, ..AttentionStyle::PLAIN })
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.llama_like(DecoderDefaults {
        pairing: Pairing::Halves,
        epsilon: 1e-5,
        rotary_factor: Some(1.0),
        ..DecoderDefaults::LLAMA
    })?;
    checkpoint.window()?;
    let fused = [("self_attn.qkv_proj", "attn_qkv"), ("mlp.gate_up_proj", "ffn_up")];
    checkpoint.plain_layers("layers", checkpoint.size("num_hidden_layers", None)?, &fused)
}
