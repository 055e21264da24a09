//! Mistral and Ministral 3: Llama with a sliding window, or with queries that grow with their position.
//!
//! Reference: transformers' `mistral` and `ministral3` models, alone or in the multimodal `mistral3`. llama.cpp calls
//! the architecture `mistral3`.

use super::Family;
use crate::error::Result;
use crate::graph::{Growth, NormKind, Pairing, Reach, ValueId};
use crate::models::blocks::attention::{AttentionStyle, is_sliding, self_attention, sliding_window};
use crate::models::blocks::decoder::{Norms, decoder};
use crate::models::blocks::mlp::swiglu;
use crate::models::checkpoint::{DecoderDefaults, Import};
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("mistral3", &["ministral", "ministral3", "mistral"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    let window = sliding_window(net)?;
    let growth = match net.float("attention.temperature_scale")?.filter(|&rate| rate != 0.0) {
        Some(rate) => Some(Growth { rate: rate as f32, period: net.size("rope.scaling.original_context_length")? }),
        None => None,
    };
    let attention = |net: &mut Net, layer, x| {
        let reach = if is_sliding(net, layer, 0, false)? { window } else { Reach::Causal };
        self_attention(
            net,
            layer,
            x,
            AttentionStyle { rope: Some(Pairing::Adjacent), reach, growth, ..AttentionStyle::PLAIN },
        )
    };
    let x = net.inputs(1.0)?;
    decoder(net, x, Norms::of(NormKind::Rms), &attention, &swiglu)
}

fn import(checkpoint: &mut Import) -> Result<()> {
    let config = checkpoint.config;
    let is_wrapped = config["model_type"] == "mistral3";
    let own = if is_wrapped { &config["text_config"] } else { config };
    let is_third = own["model_type"] == "ministral3";
    // The wrapper nests these two prefixes in either order.
    checkpoint.strip_prefix("model.");
    checkpoint.strip_prefix("language_model.");
    checkpoint.discard_modules(&["vision_tower.", "multi_modal_projector."]);
    checkpoint.llama_like(DecoderDefaults {
        head_size: is_third.then_some(128),
        epsilon: if is_third { 1e-5 } else { 1e-6 },
        is_tied: is_wrapped && !checkpoint.has("lm_head.weight"),
        ..DecoderDefaults::LLAMA
    })?;
    // Without the key, Mistral has its first release's window. Null stands for none.
    if own.get("sliding_window").is_none() && !is_third {
        checkpoint.set("attention.sliding_window", 4096);
    }
    checkpoint.window()?;
    if let Some(is_sliding) =
        checkpoint.layer_types(checkpoint.size("num_hidden_layers", None)?, "sliding_attention")?
    {
        checkpoint.set("attention.sliding_window_pattern", is_sliding);
    }
    let rope = checkpoint.rope_settings();
    if let Some(rate) = rope["llama_4_scaling_beta"].as_f64().filter(|_| is_third) {
        checkpoint.set("attention.temperature_scale", rate);
        if let Some(period) = rope["original_max_position_embeddings"].as_u64() {
            checkpoint.set("rope.scaling.original_context_length", period as u32);
        }
    }
    Ok(())
}
