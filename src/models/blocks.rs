//! The blocks that families share.

use super::net::Net;
use super::rope::{interleave_axes, rope};
use crate::error::{Result, ensure};
use crate::graph::{Expr, NormKind, Pairing, Unary, ValueId};

const MAX_VOCABULARY: u32 = 1 << 22;

/// A mixer or a feed-forward block: it takes a layer's number and its normed input.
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
        if layer + 1 == net.layers {
            // Nothing after the last mixer feeds other rows.
            x = net.graph.select_rows(x);
        }
        let normed = net.norm(&format!("blk.{layer}.{}", norms.feed_forward), x, norms.kind, net.width)?;
        let fed = feed_forward(net, layer, normed)?;
        x = net.add(x, fed)?;
    }
    let x = net.norm(norms.last, x, norms.kind, net.width)?;
    logits(net, x)
}

/// The output matrix, or the embedding if the two are tied.
pub fn logits(net: &mut Net, x: ValueId) -> Result<ValueId> {
    let embedding = net.graph.weight("token_embd.weight", net.width, None)?;
    let vocabulary = net.graph.rows(embedding);
    ensure!(vocabulary <= MAX_VOCABULARY, Unsupported, "{vocabulary} tokens are over the limit of {MAX_VOCABULARY}");
    net.linear(if net.graph.has("output.weight") { "output" } else { "token_embd" }, x, vocabulary)
}

#[derive(Clone, Copy, Default)]
pub struct AttentionStyle {
    pub rope: Option<Pairing>,
    /// RMS norms on each query and key head.
    pub head_norms: bool,
    /// Each query head is followed by a gate for its result.
    pub gated: bool,
    /// RoPE's pairs take the time, height and width positions in turn.
    pub interleaved_axes: bool,
}

pub fn self_attention(net: &mut Net, layer: u32, x: ValueId, style: AttentionStyle) -> Result<ValueId> {
    let heads = net.required("attention.head_count", net.layer_size("attention.head_count", layer)?)?;
    let kv_heads = net.layer_size("attention.head_count_kv", layer)?.unwrap_or(heads);
    let head_size = net.layer_size("attention.key_length", layer)?.unwrap_or(net.width / heads);
    let value_size = net.layer_size("attention.value_length", layer)?.unwrap_or(head_size);
    ensure!(value_size == head_size, Unsupported, "value heads of {value_size} differ from key heads of {head_size}");
    let total = (heads + 2 * kv_heads).checked_mul(head_size).filter(|total| (1..1 << 30).contains(total));
    ensure!(total.is_some(), InvalidModel, "{heads} heads of {head_size} channels make no sense");
    let (q_width, kv_width) = (heads * head_size, kv_heads * head_size);

    let name = |part: &str| format!("blk.{layer}.attn_{part}");
    let is_joined = net.graph.has(&name("qkv.weight"));
    let (first, rest) = if is_joined { (name("qkv"), 2 * kv_width) } else { (name("q"), 0) };
    let gate_width = if style.gated { q_width } else { 0 };
    let projected = match style.gated {
        true => gates_apart(net, &first, x, [heads, head_size], rest)?,
        false => net.linear(&first, x, q_width + rest)?,
    };
    let mut q = if rest + gate_width > 0 { net.graph.slice(projected, 0, q_width)? } else { projected };
    let gate = style.gated.then(|| net.graph.slice(projected, q_width, q_width)).transpose()?;
    let mut key_or_value = |part, offset: u32| match is_joined {
        true => net.graph.slice(projected, q_width + gate_width + offset, kv_width),
        false => net.linear(&name(part), x, kv_width),
    };
    let (mut k, v) = (key_or_value("k", 0)?, key_or_value("v", kv_width)?);
    if style.head_norms {
        q = net.norm(&name("q_norm"), q, NormKind::Rms, head_size)?;
        k = net.norm(&name("k_norm"), k, NormKind::Rms, head_size)?;
    }
    if let Some(pairing) = style.rope {
        let mut rope = rope(net, head_size, pairing)?;
        if style.interleaved_axes {
            interleave_axes(net, &mut rope)?;
        }
        (q, k) = (net.graph.rope(q, &rope)?, net.graph.rope(k, &rope)?);
    }
    let scale = net.float("attention.scale")?.filter(|&scale| scale != 0.0).unwrap_or(f64::from(head_size).powf(-0.5));
    let mut attended = net.graph.attention([q, k, v], head_size, scale as f32)?;
    if let Some(gate) = gate {
        attended = net.graph.map(Expr::from(gate).then(Unary::Sigmoid) * attended)?;
    }
    net.linear(&name("output"), attended, net.width)
}

/// All queries, then all gates, then the `rest` of the matrix's rows. They are reordered as they load.
fn gates_apart(net: &mut Net, name: &str, x: ValueId, [heads, head_size]: [u32; 2], rest: u32) -> Result<ValueId> {
    ensure!(!net.graph.has(&format!("{name}.bias")), Unsupported, "a bias on gated queries ({name}) is not supported");
    let (matrix, both) = (format!("{name}.weight"), 2 * heads * head_size);
    let runs = (0..2).flat_map(|half| (0..heads).map(move |head| (2 * head + half) * head_size));
    let rows = runs.flat_map(|at| at..at + head_size).chain(both..both + rest);
    let reordered = net.graph.tensor(&matrix, net.width, Some(both + rest))?.pick_rows(rows)?;
    let weight = net.graph.add_weight(&matrix, reordered);
    let product = net.graph.matmul(x, weight)?;
    net.scaled(name, product)
}

fn hidden_width(net: &Net, layer: u32) -> Result<u32> {
    net.required("feed_forward_length", net.layer_size("feed_forward_length", layer)?)
}

pub fn swiglu(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let hidden = hidden_width(net, layer)?;
    let gate = net.linear(&format!("blk.{layer}.ffn_gate"), x, hidden)?;
    let up = net.linear(&format!("blk.{layer}.ffn_up"), x, hidden)?;
    let gated = net.graph.map(Expr::from(gate).then(Unary::Silu) * up)?;
    net.linear(&format!("blk.{layer}.ffn_down"), gated, net.width)
}

pub fn gelu_mlp(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let up = net.linear(&format!("blk.{layer}.ffn_up"), x, hidden_width(net, layer)?)?;
    let activated = net.graph.map(Expr::from(up).then(Unary::Gelu))?;
    net.linear(&format!("blk.{layer}.ffn_down"), activated, net.width)
}

/// The decoder of Llama and its relatives, which differ only in their attention.
pub fn rms_swiglu_decoder(net: &mut Net, style: AttentionStyle) -> Result<ValueId> {
    let x = net.embedding("token_embd", crate::graph::GatherIndex::Token)?;
    decoder(net, x, Norms::of(NormKind::Rms), &|net, layer, x| self_attention(net, layer, x, style), &swiglu)
}
