//! Attention: stage the heads, list a mask's keys, attend over each shard of each pool, and merge the partial results.

use super::{Recorder, staging};
use crate::gpu::choice::{self, AttentionTile};
use crate::gpu::dispatch::{Binding, BytesRead, Dispatch, Grid, Resource, Splits, View, Work};
use crate::gpu::params::Params;
use crate::graph::fuse::HeadInput;
use crate::graph::{Attention, Cache, Heads, KvType, Mask, PAGE_ROWS, Reach, Space, Values, caches_of};
use serde_json::json;

/// Longer than any context, and shorter than a negative distance wraps to.
const NO_WINDOW: u32 = 1 << 30;

pub fn attend(recorder: &mut Recorder, parts: &[Heads<HeadInput>], attention: &Attention, space: Space, out: View) {
    let Attention { heads, scale, sinks, mask, cap, bias, sees_whole_pictures } = *attention;
    if heads == 0 {
        let queries = staging::stage(recorder, parts, heads, scale, space);
        // No later stage reads either.
        recorder.release(queries);
        return recorder.release(out.buffer);
    }
    let layout = recorder.layout;
    let ids = caches_of(parts);
    let first = layout.graph.cache(ids[0]);
    let last = layout.graph.cache(ids[ids.len() - 1]);
    let rows = recorder.rows(space);
    let value_size = first.value_size();
    let quads = first.value_size().div_ceil(4);
    let encoder_rows = first.reach.encoder_rows();
    let max_keys = |cache: Cache| {
        let in_window = cache.reach.window().map_or(u32::MAX, |window| window + PAGE_ROWS);
        encoder_rows.unwrap_or(in_window.min(layout.config.pages * PAGE_ROWS / cache.stride))
    };
    let pages = max_keys(first).max(max_keys(last)).div_ceil(PAGE_ROWS).max(1);
    // A row reads few of a mask's keys, and further splits would only be empty.
    let pages = if mask.is_some() { pages.min(choice::MAX_MASKED_SPLITS) } else { pages };
    let shares_keys = space == Space::Tokens && !recorder.one_row_per_sequence && mask.is_none() && last.stride == 1;
    let tile = choice::attention(rows, shares_keys, heads, &first, pages);
    let shards: u32 = ids.iter().map(|id| layout.pools[id.0].len() as u32).sum();

    let stages = mask.is_none() && bias.is_none() && can_stage_itself(recorder, parts, tile, out);
    let fused_part = stages.then_some(&parts[0]);
    let stores = fused_part.is_some_and(|part| part.k.is_some());
    let queries = (!stages).then(|| staging::stage(recorder, parts, heads, scale, space));
    let list = mask.map(|mask| KeyLists::new(recorder, mask, last, space));
    let split_bytes = 16 * u64::from(rows * heads * (quads + 1)) * u64::from(shards);
    let max_splits = (layout.capabilities.binding_bytes / split_bytes).clamp(1, tile.max_splits.into()) as u32;
    let splits = Splits { most: max_splits, encoder_rows: encoder_rows.unwrap_or(0) };
    // Sinks join in the merge, as one more part.
    let merged = shards + u32::from(sinks.is_some());
    let partials = recorder.acquire(if max_splits * merged > 1 { split_bytes * u64::from(max_splits) } else { 16 });
    let sinks = recorder.vector(sinks);
    // The parameters that attention and its merge both start with.
    let with_splits = |dispatch: Dispatch| {
        dispatch
            .param("out", out)
            .param("heads", heads)
            .param("max_splits", max_splits)
            .param("shards", shards)
            .param("sinks", sinks)
            .param("encoder_rows", splits.encoder_rows)
    };

    let grid = Grid::Attention { groups: tile.groups, by_runs: tile.run_rows > 1, splits };
    let each_shard = ids.iter().flat_map(|id| layout.pools[id.0].clone().map(move |index| (*id, index)));
    for (shard, (id, index)) in (0u32..).zip(each_shard) {
        let format = layout.page_format(id);
        let pages = &layout.caches[index].pages;
        let Cache { heads: kv_heads, key_size, reach, stride, .. } = format.cache;
        let list = list.filter(|_| ids.last() == Some(&id));
        let mut settings = format.settings();
        for (name, value) in [
            ("value_size", value_size),
            ("masked", list.is_some().into()),
            ("capped", cap.is_some().into()),
            ("biased", bias.is_some().into()),
            ("around", matches!(reach, Reach::Around(_)).into()),
            ("pictures", (sees_whole_pictures && !recorder.one_row_per_sequence).into()),
            ("stages", stages.into()),
            ("stores", stores.into()),
            ("run_rows", tile.run_rows),
            ("teams", tile.teams),
            ("vectors", tile.vectors),
            ("parts", tile.parts),
            ("loads", tile.loads(format.kv)),
            ("lanes", quads.next_power_of_two().max(tile.parts)),
            ("threads", tile.threads()),
            ("shuffle", layout.capabilities.shuffle("attention", PAGE_ROWS)),
        ] {
            settings[name] = json!(value);
        }
        let per_key = f64::from(heads * (key_size + value_size)) / layout.pools[id.0].len() as f64;
        let work = match reach.window().or(encoder_rows).or(list.and_then(|list| list.max_keys)) {
            Some(keys) => Work::fixed(per_key * f64::from(keys)),
            None => Work::per_key(per_key / f64::from(stride)),
        };
        // Each tile of heads goes through the keys for itself.
        let passes = f64::from(tile.groups / kv_heads) / f64::from(tile.run_rows) / layout.pools[id.0].len() as f64;
        let bytes_read = BytesRead {
            per_key: passes * format.bytes() as f64 / f64::from(format.cache.page_entries() * stride),
            max_keys: reach.window().or(list.and_then(|list| list.max_keys?.checked_mul(stride))),
            ..BytesRead::default()
        };
        let mut dispatch = with_splits(Dispatch::new("attention", settings, space, grid))
            .param("kv_heads", kv_heads)
            .param("first_page", pages.start)
            .param("pages", pages.len() as u32)
            .param("pool", reach.pool() as u32)
            .param("stride", stride)
            .param("space", space)
            .param("shard", shard)
            .param("window", if let Reach::Around(most) = reach { most } else { reach.window().unwrap_or(NO_WINDOW) })
            .param("is_bidirectional", reach.is_bidirectional() || encoder_rows.is_some())
            .param("cap", cap.unwrap_or(0.0))
            .param("biases", recorder.vector(bias.map(|bias| bias.table)))
            .param("max_distance", bias.map_or(0, |bias| bias.max_distance))
            .costs(work)
            .reads_bytes(bytes_read);
        dispatch.bindings.push(Binding { resource: Resource::Cache(index), is_written: stores });
        dispatch = dispatch.writes([partials, out.buffer]).reads(queries);
        if let Some(part) = fused_part {
            dispatch = staging::describe(recorder, part, heads, scale, dispatch);
        }
        if bias.is_some() {
            dispatch = dispatch.reads([Resource::Constants]);
        }
        if let Some(list) = list {
            dispatch = list.describe(dispatch).reads([list.buffer]);
        }
        recorder.push(dispatch);
    }
    if max_splits * merged > 1 {
        let grid = Grid::Merge { groups: (heads * quads).div_ceil(8), splits, shards: merged };
        let merge = Dispatch::new("attention_merge", json!({ "value_size": value_size }), space, grid);
        recorder.push(with_splits(merge).reads([partials, Resource::Constants]).writes([out.buffer]));
    }
    for temporary in [queries, Some(partials), list.map(|list| list.buffer)].into_iter().flatten() {
        recorder.release(temporary);
    }
}

/// Whether attention can do without the dispatch that stages its heads: no workgroup may need what another stores.
fn can_stage_itself(recorder: &Recorder, parts: &[Heads<HeadInput>], tile: AttentionTile, out: View) -> bool {
    let [part] = parts else { return false };
    let Cache { heads, key_size, values, stride, .. } = recorder.layout.graph.cache(part.cache);
    let is_plain = values == Values::Own && stride == 1 && part.size == key_size && part.q.is_some();
    // A Q8_0 block needs a pass of its own to find its scale.
    let has_plain_values = part.v.as_ref().is_some_and(|v| v.rope.is_none());
    let can_store = has_plain_values && tile.groups == heads && recorder.layout.config.kv != KvType::Q8_0;
    let has_own_output = part.iter().all(|input| recorder.view(input.x).buffer != out.buffer);
    recorder.one_row_per_sequence && is_plain && has_own_output && (can_store || part.k.is_none())
}

/// A mask, and the keys that it keeps in each row.
#[derive(Clone, Copy)]
struct KeyLists {
    flags: View,
    /// The flags of one row.
    runs: u32,
    /// The most entries in the list of one row.
    capacity: u32,
    /// Steps of less depth make no lists.
    min_depth: u32,
    /// The entries that share a flag.
    span: u32,
    buffer: Resource,
    /// About the most that a row goes through, if the context is long enough for lists.
    max_keys: Option<u32>,
}

impl KeyLists {
    fn new(recorder: &mut Recorder, mask: Mask, cache: Cache, space: Space) -> Self {
        let layout = recorder.layout;
        let from = choice::sparse_from(recorder.layout.attention, mask.bound);
        let entries = layout.config.pages * PAGE_ROWS / cache.stride;
        let min_depth = from.saturating_mul(cache.stride);
        let capacity = if from <= entries { mask.bound.min(entries) } else { 0 };
        let list = Self {
            flags: recorder.view(mask.flags),
            runs: recorder.shape(mask.flags).width,
            capacity,
            min_depth,
            span: mask.span,
            buffer: recorder.acquire(4 * u64::from(recorder.rows(space)) * u64::from(1 + capacity)),
            max_keys: (from <= entries).then_some(from.max(capacity)),
        };
        if from <= entries {
            // It asks the subgroup for its width, so one variant serves them all.
            let shuffle = layout.capabilities.shuffle("compact", 2);
            let settings = json!({ "shuffle": shuffle, "emulated_lanes": layout.emulated_lanes });
            let dispatch = Dispatch::new("compact", settings, space, Grid::Rows { groups: 1, rows: 1 })
                .param("stride", cache.stride)
                .param("space", space);
            let dispatch = list.describe(dispatch).writes([list.buffer]);
            recorder.push(Dispatch { min_depth, ..dispatch });
        }
        list
    }

    /// Adds the setting, parameters and binding of `wgsl/lib/mask.wgsl`.
    fn describe(&self, mut dispatch: Dispatch) -> Dispatch {
        dispatch.shader.settings["span"] = json!(self.span);
        let mask = Params::default()
            .with("runs", self.runs)
            .with("capacity", self.capacity)
            .with("min_depth", self.min_depth)
            .with("flags", self.flags);
        dispatch.param("mask", mask).reads([self.flags.buffer])
    }
}
