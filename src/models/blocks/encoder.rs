//! What encoders of text share: their inputs, BERT's layers with a norm after each block, and their outputs.

use super::attention::{AttentionStyle, self_attention};
use super::decoder::Block;
use crate::error::{Result, ensure};
use crate::graph::{Expr, GatherIndex, NormKind, Output, Reach, ValueId};
use crate::models::net::Net;

pub const BIDIRECTIONAL: AttentionStyle = AttentionStyle { reach: Reach::Bidirectional, ..AttentionStyle::PLAIN };

/// The norm of the sum of each row's token, its segment, and its position if those are learned.
pub fn inputs(net: &mut Net, has_positions: bool) -> Result<ValueId> {
    let is_causal = net.flag("attention.causal")? == Some(true);
    ensure!(!is_causal, Unsupported, "{}.attention.causal = true is not supported", net.family);
    let mut sum = Expr::from(net.embedding("token_embd", GatherIndex::Token, 1.0)?);
    if has_positions {
        sum = sum + net.embedding("position_embd", GatherIndex::Position, 1.0)?;
    }
    match net.graph.find("token_types.weight").map(|types| types.rows()) {
        Some(2..) if net.has_scoring_head() => sum = sum + net.embedding("token_types", GatherIndex::Segment, 1.0)?,
        // Every token is of the first segment.
        Some(types) => {
            sum = sum + Expr::vector(net.graph.picked_weight("token_types.weight", [net.width, types], 0..1)?)
        }
        None => {}
    }
    let sum = if let Expr::Value(tokens) = sum { tokens } else { net.graph.map(sum)? };
    net.norm("token_embd_norm", sum, NormKind::Layer, net.width)
}

/// BERT's layers, and then its outputs.
pub fn post_norm_layers(net: &mut Net, mut x: ValueId, style: AttentionStyle, feed_forward: Block) -> Result<ValueId> {
    for layer in 0..net.layers {
        let attended = self_attention(net, layer, x, style)?;
        x = add_and_norm(net, &format!("blk.{layer}.attn_output_norm"), x, attended)?;
        let fed = feed_forward(net, layer, x)?;
        x = add_and_norm(net, &format!("blk.{layer}.layer_output_norm"), x, fed)?;
    }
    outputs(net, x)
}

fn add_and_norm(net: &mut Net, name: &str, x: ValueId, branch: ValueId) -> Result<ValueId> {
    let sum = net.add(x, branch)?;
    net.norm(name, sum, NormKind::Layer, net.width)
}

/// Pools the last hidden states. The graph ends in the embedding, or in a reranker's scores.
pub fn outputs(net: &mut Net, x: ValueId) -> Result<ValueId> {
    let pooled = net.graph.pool_rows(x);
    let embedding = net.dense_layers(pooled)?;
    net.last_output = Output::Hidden;
    // llama.cpp's converter drops BERT's pooler, without which the scores would be wrong.
    if !net.graph.has("cls.weight") || !net.graph.has("cls.output.weight") {
        net.ignored.push("cls.".into());
        return Ok(embedding);
    }
    net.graph.outputs.push((Output::Hidden, embedding));
    net.last_output = Output::Scores;
    let own = net.graph.recomputed(pooled);
    net.scoring_head(own)
}

/// A window that the file gives as its whole width.
pub fn symmetric_window(net: &Net) -> Result<Reach> {
    let width = net.int("attention.sliding_window")?.filter(|&width| width > 0);
    Ok(width.map_or(Reach::Bidirectional, |width| Reach::Around(width.min(1 << 24) / 2)))
}
