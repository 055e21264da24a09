//! The probes of attention and of an indexer: the model's head size, cache type, norms and rotations, on few heads.

use super::builder::{Fill, ProbeBuilder};
use crate::check::GraphTest;
use crate::error::Result;
use crate::gpu::{AttentionPath, choice};
use crate::graph::fuse::HeadInput;
use crate::graph::*;
use std::collections::HashMap;
use std::ops::Range;

/// A prompt that crosses the edge of a page.
const PROMPT_ROWS: u32 = PAGE_ROWS + 3;
/// One more than a tile has. Larger groups take the same kernel.
const MAX_GROUP: u32 = 17;
/// Windows and masks this short take effect within the prompt.
const WINDOW: u32 = 40;
const MASK_BOUND: u32 = 20;
const PICTURE: Range<usize> = 9..PAGE_ROWS as usize + 1;
const SOFT_CAP: f32 = 2.0;
/// A GPU may round into the cache in either direction.
const TOLERANCE: f64 = 1e-3;

pub fn attend(
    mut probe: ProbeBuilder,
    parts: &[Heads<HeadInput>],
    attention: &Attention,
    step_rows: u32,
) -> Result<GraphTest> {
    let first = probe.model.graph.cache(parts[0].cache);
    let kv_heads = first.heads.min(2);
    let heads = kv_heads * (attention.heads / first.heads).min(MAX_GROUP);
    probe.max_input_width = heads * first.key_size;

    let mut caches = HashMap::new();
    let mut own_parts = Vec::new();
    for id in caches_of(parts) {
        let cache = shortened(Cache { heads: kv_heads, ..probe.model.graph.cache(id) });
        caches.insert(id, probe.builder.graph.cache(cache)?);
    }
    for Heads { q, k, v, cache, channel, size } in parts {
        let mut input_of = |input: &Option<HeadInput>, heads: u32| {
            input.as_ref().map(|input| head_input(&mut probe, input, heads * size)).transpose()
        };
        let q = input_of(q, heads)?;
        let k = input_of(k, kv_heads)?;
        let v = input_of(v, kv_heads)?;
        own_parts.push(Heads { q, k, v, cache: caches[cache], channel: *channel, size: *size });
    }
    let sinks = attention.sinks.map(|_| probe.builder.vector(heads, 0.0)).transpose()?;
    let own_mask =
        |mask: Mask| Mask { flags: probe.new_input(PROMPT_ROWS + 1, Fill::STANDARD), bound: MASK_BOUND, ..mask };
    let mask = attention.mask.map(own_mask);
    let mut bias = attention.bias.map(|bias| RelativeBias { max_distance: WINDOW, ..bias });
    if let Some(bias) = &mut bias {
        bias.table = probe.builder.vector(heads * bias.head_values(), 0.0)?;
    }
    let scale = 2.0 * (first.key_size as f32).powf(-0.5);
    let own = Attention { heads, scale, sinks, mask, bias, cap: attention.cap.map(|_| SOFT_CAP), ..*attention };
    let output = probe.builder.graph.attend_with(own_parts, own)?;

    let steps: &[u32] = match first.reach.is_bidirectional() {
        _ if first.reach.encoder_rows().is_some() => &[PROMPT_ROWS],
        true if step_rows == 1 => &[1],
        true => &[PROMPT_ROWS],
        false => &[PROMPT_ROWS, 1],
    };
    let makes_lists = attention.mask.is_some_and(|mask| {
        choice::sparse_from(probe.model.attention, mask.bound) <= probe.model.config.pages * PAGE_ROWS
    });
    let path = if makes_lists { AttentionPath::Sparse } else { AttentionPath::Dense };
    let mut test = GraphTest { attention: path, ..finish(probe, output, steps) };
    for row in test.steps[0].0.rows.iter_mut().skip(PICTURE.start).take(PICTURE.len()) {
        row.picture_end = if attention.sees_whole_pictures { PICTURE.end as u32 } else { 0 };
    }
    Ok(test)
}

/// Flags show only in what attention makes of them. The keys' scores lie far apart, so rounding cannot reorder them.
pub fn select(mut probe: ProbeBuilder, heads: &Heads<HeadInput>, is_weighted: bool) -> Result<GraphTest> {
    const QUERY_HEADS: u32 = 2;
    const KEEP: u32 = 5;
    const HEAD_SIZE: u32 = 32;
    let Cache { key_size, stride, .. } = shortened(probe.model.graph.cache(heads.cache));
    let positive = Fill::Normal(1.0, 0.1);
    let scored = [probe.new_input(QUERY_HEADS * key_size, positive), probe.new_input(key_size, Fill::Levels)];
    let weights = is_weighted.then(|| probe.new_input(QUERY_HEADS, positive));
    let flags = probe.builder.graph.select(scored, weights, stride, KEEP)?;
    let mask = Mask { flags, span: stride, bound: (KEEP + 1) * stride };
    let attended = [(); 3].map(|()| probe.new_input(HEAD_SIZE, Fill::STANDARD));
    let output = probe.builder.graph.masked_attention(attended, HEAD_SIZE, 0.2, Reach::Causal, Some(mask))?;
    Ok(finish(probe, output, &[PROMPT_ROWS]))
}

fn shortened(cache: Cache) -> Cache {
    let reach = match cache.reach {
        Reach::Window(window) => Reach::Window(window.min(WINDOW)),
        Reach::Around(most) => Reach::Around(most.min(WINDOW)),
        Reach::Cross(_) => Reach::Cross(PROMPT_ROWS),
        whole => whole,
    };
    Cache { reach, stride: cache.stride.min(4), ..cache }
}

fn head_input(probe: &mut ProbeBuilder, input: &HeadInput, width: u32) -> Result<ValueId> {
    let mut x = probe.input(input.x, width, Fill::STANDARD)?;
    if let Some(norm) = input.norm {
        let norm = probe.norm(norm, 1.0)?;
        x = probe.builder.graph.norm(x, norm)?;
    }
    if let Some(rope) = &input.rope {
        x = probe.rope(x, rope)?;
    }
    Ok(x)
}

fn finish(probe: ProbeBuilder, output: ValueId, steps: &[u32]) -> GraphTest {
    let kv = probe.model.config.kv;
    let test = probe.build(output, steps);
    GraphTest { config: StateConfig { kv, ..test.config }, tolerance: TOLERANCE, ..test }
}
