//! Gemma 3: five layers with a sliding window to each global one, norms on both sides of each block, and GeGLU.
//!
//! Reference: transformers' `gemma3_text` model. llama.cpp calls the architecture `gemma3`.

use super::Family;
use crate::error::Result;
use crate::graph::ValueId;
use crate::models::blocks::attention::AttentionStyle;
use crate::models::blocks::gemma;
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("gemma3", &["gemma3", "gemma3_text"], build, import);

const LAYERS_OF_27B: u32 = 62;

fn build(net: &mut Net) -> Result<ValueId> {
    let x = gemma::inputs(net)?;
    let style =
        |net: &Net, layer| Ok(AttentionStyle { sees_whole_pictures: true, ..gemma::attention_style(net, layer)? });
    gemma::decoder(net, x, LAYERS_OF_27B, &style)
}

pub fn import(checkpoint: &mut Import) -> Result<()> {
    // Released checkpoints leave out whatever equals transformers' default.
    checkpoint.default_sizes = &[
        ("vocab_size", 262_208),
        ("num_attention_heads", 8),
        ("num_key_value_heads", 4),
        ("max_position_embeddings", 131_072),
        ("sliding_window", 4096),
    ];
    gemma::import(checkpoint, None)?;
    gemma::import_scales(checkpoint)
}
