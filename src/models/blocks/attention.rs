//! Multi-head and grouped-query self-attention, with the options in which families differ.

use super::rope::{interleave_mrope, rope};
use crate::error::{Result, ensure};
use crate::graph::{Attention, Expr, Growth, Mask, NormKind, Pairing, Reach, RelativeBias, Rope, Unary, ValueId};
use crate::models::net::Net;

#[derive(Clone, Copy)]
pub struct AttentionStyle {
    pub rope: Option<Pairing>,
    /// RMS norms on each query and key head.
    pub qk_norm: bool,
    /// Each query head is followed by a gate for its result.
    pub gated: bool,
    /// RoPE's pairs take the time, height and width positions in turn.
    pub interleaved_mrope: bool,
    pub reach: Reach,
    /// The layer has sizes and a RoPE of its own, in the settings whose names end in `_swa`.
    pub is_local: bool,
    /// Of the queries.
    pub growth: Option<Growth>,
    pub cap: Option<f32>,
    pub bias: Option<RelativeBias>,
    /// Each head has an attention sink.
    pub has_sinks: bool,
    /// An RMS norm without weights on each value head. A layer may then use its keys' projection for its values.
    pub value_norm: bool,
    /// The layer projects no keys or values, and reads the KV cache of the last layer with the same reach.
    pub shares_cache: bool,
    /// The softmax scale in place of 1/√(head size), unless the file has its own.
    pub scale: Option<f64>,
    /// The keys that an indexer picked, for sparse attention.
    pub mask: Option<Mask>,
    pub sees_whole_pictures: bool,
}

impl AttentionStyle {
    pub const PLAIN: Self = Self {
        rope: None,
        qk_norm: false,
        gated: false,
        interleaved_mrope: false,
        reach: Reach::Causal,
        is_local: false,
        growth: None,
        cap: None,
        bias: None,
        has_sinks: false,
        value_norm: false,
        shares_cache: false,
        scale: None,
        mask: None,
        sees_whole_pictures: false,
    };
}

/// Whether a layer has a sliding window. The pattern says so for each, or gives the period of the global layers, which
/// otherwise is `usual_period`. Such a layer comes last in its period, unless it `leads`.
pub fn is_sliding(net: &Net, layer: u32, usual_period: u32, leads: bool) -> Result<bool> {
    const PATTERN: &str = "attention.sliding_window_pattern";
    Ok(match net.int(PATTERN) {
        Ok(period) => match period.unwrap_or(usual_period) {
            0 => true,
            period => !(layer + u32::from(!leads)).is_multiple_of(period),
        },
        Err(_) => net.layer_flag(PATTERN, layer)? == Some(true),
    })
}

/// The file's sliding window. One that is as long as the trained context is not worth its ring, and bounds the context.
pub fn sliding_window(net: &mut Net) -> Result<Reach> {
    let Some(window @ 1..) = net.int("attention.sliding_window")? else { return Ok(Reach::Causal) };
    if window < net.size("context_length")? {
        return Ok(Reach::Window(window));
    }
    net.context_limit = Some((window, "its sliding window is as long"));
    Ok(Reach::Causal)
}

pub fn self_attention(net: &mut Net, layer: u32, x: ValueId, style: AttentionStyle) -> Result<ValueId> {
    let name = |part: &str| format!("blk.{layer}.attn_{part}");
    let is_local = style.is_local;
    let sizes = head_sizes(net, layer, is_local)?;
    let head_size = sizes.head_size;
    let Projected { mut q, gate, mut kv } = project(net, layer, x, sizes, style)?;
    if style.qk_norm {
        q = net.norm(&name("q_norm"), q, NormKind::Rms, head_size)?;
        if let Some([k, v]) = &mut kv {
            *k = net.norm(&name("k_norm"), *k, NormKind::Rms, head_size)?;
            if style.value_norm {
                *v = net.weightless_norm(*v, head_size)?;
            }
        }
    }
    if let Some(pairing) = style.rope {
        let mut rope = rope(net, head_size, pairing, is_local)?;
        if style.interleaved_mrope {
            interleave_mrope(net, &mut rope)?;
        }
        q = net.graph.rope(q, &Rope { growth: style.growth, ..rope.clone() })?;
        if let Some([k, _]) = &mut kv {
            *k = net.graph.rope(*k, &rope)?;
        }
    }
    let scale = net.float("attention.scale")?.filter(|&scale| scale != 0.0).or(style.scale);
    let scale = scale.unwrap_or(f64::from(head_size).powf(-0.5)) as f32;
    let sinks = style.has_sinks.then(|| net.graph.vector(&name("sinks.weight"), sizes.heads)).transpose()?;
    let AttentionStyle { mask, cap, bias, sees_whole_pictures, .. } = style;
    let attention = Attention { sinks, mask, cap, bias, sees_whole_pictures, ..Attention::scaled(scale) };
    let mut attended = match kv {
        Some([k, v]) => net.graph.attention_with([q, k, v], head_size, style.reach, attention)?,
        None => net.graph.shared_attention(
            q,
            head_size,
            style.reach,
            Attention { sees_whole_pictures, ..Attention::scaled(scale) },
        )?,
    };
    if let Some(gate) = gate {
        attended = net.graph.map(Expr::from(gate).then(Unary::Sigmoid) * attended)?;
    }
    net.linear(&name("output"), attended, net.width)
}

#[derive(Clone, Copy)]
pub struct HeadSizes {
    pub heads: u32,
    pub kv_heads: u32,
    pub head_size: u32,
}

/// A local layer may have sizes of its own.
pub fn head_sizes(net: &Net, layer: u32, is_local: bool) -> Result<HeadSizes> {
    let heads = net.required("attention.head_count", net.layer_size("attention.head_count", layer)?)?;
    let kv_heads = net.layer_size("attention.head_count_kv", layer)?.unwrap_or(heads);
    let size = |setting: &str| {
        let own = net.layer_size(&format!("{setting}_swa"), layer)?.filter(|_| is_local);
        Ok(own.or(net.layer_size(setting, layer)?))
    };
    let head_size = size("attention.key_length")?.unwrap_or(net.width / heads);
    let value_size = size("attention.value_length")?.unwrap_or(head_size);
    ensure!(value_size == head_size, Unsupported, "value heads of {value_size} differ from key heads of {head_size}");
    let total = (heads + 2 * kv_heads).checked_mul(head_size).filter(|total| (1..1 << 30).contains(total));
    ensure!(total.is_some(), InvalidModel, "{heads} heads of {head_size} channels make no sense");
    Ok(HeadSizes { heads, kv_heads, head_size })
}

struct Projected {
    q: ValueId,
    gate: Option<ValueId>,
    /// `None` in a layer that reads an earlier layer's cache.
    kv: Option<[ValueId; 2]>,
}

/// Projects queries, keys and values, from one fused matrix or from three.
fn project(net: &mut Net, layer: u32, x: ValueId, sizes: HeadSizes, style: AttentionStyle) -> Result<Projected> {
    let HeadSizes { heads, kv_heads, head_size } = sizes;
    let name = |part: &str| format!("blk.{layer}.attn_{part}");
    let q_width = heads * head_size;
    let kv_width = kv_heads * head_size;
    let is_fused = net.graph.has(&name("qkv.weight"));
    let q_matrix = name(if is_fused { "qkv" } else { "q" });
    let kv_rows = if is_fused { 2 * kv_width } else { 0 };
    let gate_width = if style.gated { q_width } else { 0 };
    let projected = match style.gated {
        true => queries_then_gates(net, &q_matrix, x, sizes, kv_rows)?,
        false => net.linear(&q_matrix, x, q_width + kv_rows)?,
    };
    let q = if kv_rows + gate_width > 0 { net.graph.slice(projected, 0, q_width)? } else { projected };
    let gate = style.gated.then(|| net.graph.slice(projected, q_width, q_width)).transpose()?;
    if style.shares_cache {
        net.ignored.extend([name("k"), name("v")]);
        return Ok(Projected { q, gate, kv: None });
    }
    let keys_are_values = style.value_norm && !is_fused && !net.graph.has(&name("v.weight"));
    let mut key_or_value = |part, offset: u32| match is_fused {
        true => net.graph.slice(projected, q_width + gate_width + offset, kv_width),
        false => net.linear(&name(part), x, kv_width),
    };
    let k = key_or_value("k", 0)?;
    let v = if keys_are_values { k } else { key_or_value("v", kv_width)? };
    Ok(Projected { q, gate, kv: Some([k, v]) })
}

/// The file has each query head beside its gate. This gives all queries, then all gates, then any `kv_rows`.
fn queries_then_gates(net: &mut Net, name: &str, x: ValueId, sizes: HeadSizes, kv_rows: u32) -> Result<ValueId> {
    ensure!(!net.graph.has(&format!("{name}.bias")), Unsupported, "a bias on gated queries ({name}) is not supported");
    let HeadSizes { heads, head_size, .. } = sizes;
    let both = 2 * heads * head_size;
    let runs = (0..2).flat_map(|half| (0..heads).map(move |head| (2 * head + half) * head_size));
    let rows = runs.flat_map(|at| at..at + head_size).chain(both..both + kv_rows);
    let weight = net.graph.picked_weight(&format!("{name}.weight"), [net.width, both + kv_rows], rows)?;
    let product = net.graph.matmul(x, weight)?;
    net.scaled(name, product)
}
