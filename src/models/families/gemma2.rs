//! Gemma 2: a soft cap on the scores of attention, and a sliding window in every other layer.
//!
//! Reference: transformers' `gemma2` model. llama.cpp calls the architecture `gemma2`.

use super::Family;
use crate::error::Result;
use crate::graph::{Pairing, Reach, ValueId};
use crate::models::blocks::attention::{AttentionStyle, is_sliding, sliding_window};
use crate::models::blocks::gemma;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("gemma2", &["gemma2"], build, import);

const LAYERS_OF_27B: u32 = 46;
const PERIOD: u32 = 2;
const ROPE_BASE: f64 = 10_000.0;

fn build(net: &mut Net) -> Result<ValueId> {
    let x = gemma::inputs(net)?;
    net.rope_base = ROPE_BASE;
    // The first files state neither.
    let cap = Some(net.float("attn_logit_softcapping")?.unwrap_or(50.0) as f32).filter(|&cap| cap != 0.0);
    let window =
        if net.int("attention.sliding_window")?.is_some() { sliding_window(net)? } else { Reach::Window(4096) };
    gemma::decoder(net, x, LAYERS_OF_27B, &|net, layer| {
        let reach = if is_sliding(net, layer, PERIOD, false)? { window } else { Reach::Causal };
        Ok(AttentionStyle { rope: Some(Pairing::Halves), reach, cap, ..AttentionStyle::PLAIN })
    })
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.default_sizes = &[("max_position_embeddings", 8192), ("sliding_window", 4096)];
    let (head_size, _) = gemma::import_layers(checkpoint, PERIOD)?;
    checkpoint.rope(head_size, ROPE_BASE, None)?;
    for (key, usual) in [("attn_logit_softcapping", 50.0), ("final_logit_softcapping", 30.0)] {
        // Null switches a cap off.
        let default = if checkpoint.config.get(key).is_some() { 0.0 } else { usual };
        checkpoint.set(key, checkpoint.number(key, default)?);
    }
    gemma::import_scales(checkpoint)
}
