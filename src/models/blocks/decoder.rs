//! The stack of pre-norm residual layers that most decoders are, and their output head.

use super::attention::{AttentionStyle, self_attention};
use super::mlp::swiglu;
use crate::error::{Result, ensure};
use crate::graph::{NormKind, Output, ValueId};
use crate::models::net::Net;

const MAX_VOCABULARY: u32 = 1 << 22;

/// A token mixer (attention or a recurrence) or a feed-forward block: it takes a layer's number and its normed input.
pub type Block<'a> = &'a dyn Fn(&mut Net, u32, ValueId) -> Result<ValueId>;

/// The kind of a decoder's norms, and the names of those that families call differently.
#[derive(Clone, Copy)]
pub struct Norms {
    pub kind: NormKind,
    pub feed_forward: &'static str,
    pub last: &'static str,
}

impl Norms {
    pub fn of(kind: NormKind) -> Self {
        Self { kind, feed_forward: "ffn_norm", last: "output_norm" }
    }
}

/// Pre-norm residual layers, the final norm and the output matrix.
pub fn decoder(net: &mut Net, mut x: ValueId, norms: Norms, mixer: Block, feed_forward: Block) -> Result<ValueId> {
    for layer in 0..net.layers {
        let normed = net.norm(&format!("blk.{layer}.attn_norm"), x, norms.kind, net.width)?;
        let mixed = mixer(net, layer, normed)?;
        x = net.add(x, mixed)?;
        if layer + 1 == net.layers && layer >= net.deepstack {
            // Nothing after the last mixer feeds other rows.
            x = net.graph.select_rows(x);
        }
        let normed = net.norm(&format!("blk.{layer}.{}", norms.feed_forward), x, norms.kind, net.width)?;
        let fed = feed_forward(net, layer, normed)?;
        x = net.add(x, fed)?;
        if layer < net.deepstack {
            // A raw row holds the model's input, and then the features to add after each of these layers.
            x = net.graph.splice(x, (layer + 1) * net.width, true)?;
        }
    }
    let x = net.graph.select_rows(x);
    let x = net.norm(norms.last, x, norms.kind, net.width)?;
    logits(net, x)
}

/// The output matrix, or the embedding if the two are tied. `x` is the result of the last norm.
pub fn logits(net: &mut Net, x: ValueId) -> Result<ValueId> {
    // Each head has a norm of its own, so that it is not joined with the output matrix.
    let own = if net.has_dense_layers() { net.graph.recomputed(x) } else { x };
    let hidden = net.dense_layers(own)?;
    net.graph.outputs.push((Output::Hidden, hidden));
    if net.has_scoring_head() {
        let own = net.graph.recomputed(x);
        let scores = net.scoring_head(own)?;
        net.graph.outputs.push((Output::Scores, scores));
    }
    let embedding = net.graph.weight("token_embd.weight", net.width, None)?;
    let vocabulary = net.graph.rows(embedding);
    ensure!(vocabulary <= MAX_VOCABULARY, Unsupported, "{vocabulary} tokens are over the limit of {MAX_VOCABULARY}");
    net.linear(if net.graph.has("output.weight") { "output" } else { "token_embd" }, x, vocabulary)
}

/// The decoder of Llama and its relatives, which differ only in their attention.
pub fn rms_swiglu_decoder(net: &mut Net, style: AttentionStyle) -> Result<ValueId> {
    let x = net.inputs(1.0)?;
    decoder(net, x, Norms::of(NormKind::Rms), &|net, layer, x| self_attention(net, layer, x, style), &swiglu)
}
