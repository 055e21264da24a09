//! EmbeddingGemma: Gemma 3 as an encoder, whose windows reach both ways.
//!
//! Reference: transformers' `gemma3_text` model with `use_bidirectional_attention`. llama.cpp calls the architecture
//! `gemma-embedding`.

use super::{Family, gemma3};
use crate::error::Result;
use crate::graph::{Reach, ValueId};
use crate::models::blocks::attention::AttentionStyle;
use crate::models::blocks::{encoder, gemma};
use crate::models::net::Net;

/// `checkpoint` tells it from Gemma 3 by its setting.
pub const FAMILY: Family = Family::encoder("gemma-embedding", &[], build, gemma3::import);

fn build(net: &mut Net) -> Result<ValueId> {
    // It never is, whatever the file says.
    net.flag("attention.causal")?;
    let window = encoder::symmetric_window(net)?;
    let mut x = gemma::inputs(net)?;
    for layer in 0..net.layers {
        let style = gemma::attention_style(net, layer)?;
        let reach = if style.is_local { window } else { Reach::Bidirectional };
        x = gemma::attend(net, layer, x, AttentionStyle { reach, ..style })?;
        x = gemma::feed_forward(net, layer, x)?;
    }
    let x = gemma::norm(net, "output_norm", x)?;
    // It has no logits to cap.
    net.float("final_logit_softcapping")?;
    encoder::outputs(net, x)
}
