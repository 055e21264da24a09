//! SmolLM3: Llama with no RoPE in every fourth layer.
//!
//! Reference: transformers' `smollm3` model. llama.cpp calls the architecture `smollm3`.

use super::Family;
use crate::error::{Result, ensure};
use crate::graph::{NormKind, Pairing, Reach, ValueId};
use crate::models::blocks::attention::{AttentionStyle, is_sliding, self_attention, sliding_window};
use crate::models::blocks::decoder::{Norms, decoder};
use crate::models::blocks::mlp::swiglu;
use crate::models::checkpoint::{DecoderDefaults, Import};
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("smollm3", &["smollm3"], build, import);

/// Whether each layer has RoPE. llama.cpp's files do not say.
const ROTATES: &str = "attention.rope_pattern";
const PERIOD: u32 = 4;
const ROPE_BASE: f64 = 2e6;

fn build(net: &mut Net) -> Result<ValueId> {
    net.rope_base = ROPE_BASE;
    let window = sliding_window(net)?;
    let attention = |net: &mut Net, layer: u32, x| {
        let rotates = net.layer_flag(ROTATES, layer)?.unwrap_or(!(layer + 1).is_multiple_of(PERIOD));
        let reach = if is_sliding(net, layer, 1, false)? { window } else { Reach::Causal };
        let style = AttentionStyle { rope: rotates.then_some(Pairing::Adjacent), reach, ..AttentionStyle::PLAIN };
        self_attention(net, layer, x, style)
    };
    let x = net.inputs(1.0)?;
    decoder(net, x, Norms::of(NormKind::Rms), &attention, &swiglu)
}

fn import(checkpoint: &mut Import) -> Result<()> {
    checkpoint.llama_like(DecoderDefaults { rope_base: ROPE_BASE, is_tied: true, ..DecoderDefaults::LLAMA })?;
    let layers = checkpoint.size("num_hidden_layers", None)?;
    let period = checkpoint.size("no_rope_layer_interval", Some(PERIOD))?;
    // Despite its name, the list has 1 for a layer with RoPE.
    let rotates = match checkpoint.config["no_rope_layers"].as_array() {
        Some(listed) => Vec::from_iter(listed.iter().map(|flag| *flag == 1 || *flag == true)),
        None => (1..=layers).map(|layer| layer % period != 0).collect(),
    };
    ensure!(
        rotates.len() >= layers as usize,
        InvalidModel,
        "config.json: no_rope_layers does not list {layers} layers"
    );
    let may_slide = checkpoint.config["use_sliding_window"] == true;
    let is_sliding = checkpoint.layer_types(layers, "sliding_attention")?;
    let is_sliding = is_sliding.unwrap_or_else(|| rotates.iter().map(|rotates| may_slide && !rotates).collect());
    if is_sliding.contains(&true) {
        checkpoint.window()?;
        checkpoint.set("attention.sliding_window_pattern", is_sliding);
    }
    checkpoint.set(ROTATES, rotates);
    Ok(())
}
