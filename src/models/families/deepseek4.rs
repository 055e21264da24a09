//! DeepSeek-V4: hyper-connections whose residual streams are mixed by Sinkhorn's iteration, and attention over a short
//! sliding window and over compressed blocks of tokens. Its first layers may route to experts by token id.
//!
//! Reference: transformers' `deepseek_v4` model. llama.cpp calls the architecture `deepseek4`.

use super::Family;
use crate::error::{Result, ensure};
use crate::graph::{Cache, Groups, Heads, Mask, NormKind, Pairing, Reach, Rope, Scoring, ValueId};
use crate::models::blocks::experts::{ExpertStyle, moe};
use crate::models::blocks::hyper_connections::{self, WriteBack};
use crate::models::blocks::latent_attention::{IndexerSizes, indexer_sizes};
use crate::models::blocks::rope::scaled_rope;
use crate::models::net::{Net, product};

pub const FAMILY: Family = Family::of_gguf("deepseek4", build);

fn build(net: &mut Net) -> Result<ValueId> {
    net.skip_mtp_layers()?;
    // Its vision variant's routing bias, for rows of images.
    net.ignored.extend((0..net.layers).map(|layer| format!("blk.{layer}.exp_probs_b_vl.")));
    let write_back = WriteBack::Mixed { iterations: net.size("hyper_connection.sinkhorn_iterations")? };
    let experts = ExpertStyle { scoring: Scoring::RootOfSoftplus, clamps_shared: true, ..ExpertStyle::QWEN };
    hyper_connections::decoder(net, write_back, &attention, &|net, layer, x| moe(net, layer, x, experts))
}

/// Layers with this ratio let their blocks overlap, and choose among them. The others read all of theirs.
const SPARSE_RATIO: u32 = 4;

/// Multi-query attention: all heads share one key, which is also their value.
fn attention(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let name = |part: &str| format!("blk.{layer}.attn_{part}");
    let heads = net.size("attention.head_count")?;
    let size = net.size("attention.key_length")?;
    let ratio = net.required("attention.compress_ratios", net.layer_int("attention.compress_ratios", layer)?)?;
    let rope = rotation(net, size, ratio > 0)?;
    let source = net.normed_linear([&name("q_a"), &name("q_a_norm")], x, net.size("attention.q_lora_rank")?)?;
    let q = net.linear(&name("q_b"), source, product([heads, size])?)?;
    let q = net.weightless_norm(q, size)?;
    let k = net.normed_linear([&name("kv"), &name("kv_a_norm")], x, size)?;
    let q = net.graph.rope(q, &rope)?;
    let k = net.graph.rope(k, &rope)?;

    let window = Cache { reach: Reach::Window(net.size("attention.sliding_window")?), ..Cache::latent(size, size) };
    let mut parts = vec![Heads::new(Some(q), Some(k), net.graph.cache(window)?, size)];
    let mut mask = None;
    if ratio > 0 {
        let blocks = net.graph.cache(Cache { stride: ratio, ..Cache::latent(size, size) })?;
        let compressed = compress(net, &name("compressor"), x, ratio, &rope)?;
        parts.push(Heads::new(None, Some(compressed), blocks, size));
    }
    if ratio == SPARSE_RATIO {
        let IndexerSizes { heads, head_size: size, top_k } = indexer_sizes(net)?;
        let name = |part: &str| format!("blk.{layer}.indexer{part}");
        let rope = rope.trailing(size);
        let q = net.linear(&name(".attn_q_b"), source, heads * size)?;
        let rotated = [net.graph.rope(q, &rope)?, compress(net, &name("_compressor"), x, ratio, &rope)?];
        let weights = net.linear(&name(".proj"), x, heads)?;
        let flags = net.graph.select(rotated, Some(weights), ratio, top_k)?;
        mask = Some(Mask { flags, span: 1, bound: top_k });
    }
    let sinks = net.graph.vector(&name("sinks.weight"), heads)?;
    let attended = net.graph.attend(parts, (size as f32).powf(-0.5), Some(sinks), mask)?;
    // The values were rotated as keys, so the result is rotated back.
    let back = Rope { frequencies: rope.frequencies.iter().map(|frequency| -frequency).collect(), ..rope };
    let attended = net.graph.rope(attended, &back)?;

    let groups = net.size("attention.output_group_count")?;
    let rank = net.size("attention.output_lora_rank")?;
    ensure!(heads.is_multiple_of(groups), InvalidModel, "{heads} heads do not make {groups} output groups");
    let weight = net.graph.weight(&name("output_a.weight"), heads / groups * size, Some(product([groups, rank])?))?;
    let narrow =
        net.graph.grouped_matmul(attended, weight, Groups { matrices: groups, slots: groups, routes: None })?;
    let narrow = net.scaled(&name("output_a"), narrow)?;
    net.linear(&name("output_b"), narrow, net.width)
}

/// Only layers with compressed blocks are scaled, and they have a base of their own.
fn rotation(net: &mut Net, size: u32, compresses: bool) -> Result<Rope> {
    let rotated = net.size("rope.dimension_count")?;
    let setting = if compresses { "attention.compress_rope_freq_base" } else { "rope.freq_base" };
    let base = net.required(setting, net.float(setting)?.filter(|&base| base > 0.0))?;
    ensure!(rotated <= size, InvalidModel, "rope.dimension_count {rotated} exceeds the head size {size}");
    let plain = Rope::new(size, rotated, base, Pairing::Adjacent).trailing(size);
    Ok(if compresses { Rope { magnitude: 1.0, ..scaled_rope(net, plain, base)? } } else { plain })
}

/// A key for each block of `ratio` rows, at the position of its first.
fn compress(net: &mut Net, name: &str, x: ValueId, ratio: u32, rope: &Rope) -> Result<ValueId> {
    let overlaps = ratio == SPARSE_RATIO;
    let bias_name = format!("{name}_ape.weight");
    let width = if overlaps { 2 * rope.head_size } else { rope.head_size };
    let rows = net.linear(&format!("{name}_kv"), x, width)?;
    let gates = net.linear(&format!("{name}_gate"), x, width)?;
    let bias = net.graph.tensor(&bias_name, width, Some(ratio))?.map_values(|bias| bias)?;
    let bias = net.graph.add_weight(&bias_name, bias);
    let pooled = net.graph.summarize(rows, Some((gates, bias)), ratio, overlaps)?;
    let normed = net.norm(&format!("{name}_norm"), pooled, NormKind::Rms, rope.head_size)?;
    net.graph.rope(normed, &Rope { lag: ratio - 1, ..rope.clone() })
}
