//! Attention: stage the heads, attend over each shard of the pool, and merge the partial results.

use super::Recorder;
use crate::gpu::choice::{self, RUN_ROWS};
use crate::gpu::dispatch::{Dispatch, Grid, Resource, View};
use crate::graph::fuse::HeadInput;
use crate::graph::{Attention, KvType, PAGE_ROWS, Reach};
use serde_json::json;

const STAGE_THREADS: u32 = 32;
/// Longer than any context, and shorter than a negative distance wraps to.
const NO_WINDOW: u32 = 1 << 30;

/// `inputs` are the queries, then the keys and values if this layer has its own.
pub fn attend(recorder: &mut Recorder, inputs: &[&HeadInput], attention: &Attention, out: View) {
    let (Attention { heads, kv_heads, head_size, cache, reach, .. }, space) =
        (*attention, recorder.shape(inputs[0].x).space);
    let (layout, rows, quads) = (recorder.layout, recorder.rows(space), head_size.div_ceil(4));
    let (pool, tile) = (layout.pools[cache.0].clone(), choice::attention(rows, space, attention, layout.config.pages));
    let shards = pool.len() as u32;

    let queries = recorder.acquire(16 * u64::from(rows * heads * quads));
    stage(recorder, inputs, attention, queries);

    let split_bytes = 16 * u64::from(rows * heads * (quads + 1)) * u64::from(shards);
    let max_splits = (layout.capabilities.binding_bytes / split_bytes).clamp(1, tile.max_splits.into()) as u32;
    let merges = max_splits * shards > 1;
    let partials = recorder.acquire(if merges { split_bytes * u64::from(max_splits) } else { 16 });
    let settings = json!({
        "head_size": head_size,
        "half_cache": layout.config.kv == KvType::F16,
        "tile_rows": tile.rows,
        "tile_heads": tile.heads,
        "run_rows": RUN_ROWS,
        "lanes": quads.next_power_of_two().min(PAGE_ROWS),
        "threads": PAGE_ROWS,
        "shuffle": layout.capabilities.shuffle(PAGE_ROWS),
    });
    let grid = Grid::Attention { groups: tile.head_groups, rows: tile.rows, max_splits };
    let per_key = f64::from(2 * heads * head_size) / f64::from(shards);
    let (per_row, per_key) = reach.window().map_or((0.0, per_key), |window| (per_key * f64::from(window), 0.0));
    for (shard, index) in (0..).zip(pool) {
        let pages = &layout.caches[index].pages;
        recorder.push(
            Dispatch::new("attention", settings.clone(), space, grid)
                .view(out)
                .scalars([heads, max_splits, shards, kv_heads, pages.start, pages.len() as u32, shard])
                .scalars([
                    reach.pool() as u32,
                    space as u32,
                    reach.window().unwrap_or(NO_WINDOW),
                    (reach == Reach::Whole).into(),
                ])
                .reads([queries, Resource::Cache(index)])
                .writes([partials, out.buffer])
                .costs(per_row, per_key),
        );
    }
    if merges {
        let grid = Grid::Merge { groups: (heads * quads).div_ceil(64), max_splits, shards };
        recorder.push(
            Dispatch::new("attention_merge", json!({ "head_size": head_size }), space, grid)
                .view(out)
                .scalars([heads, max_splits, shards])
                .reads([partials])
                .writes([out.buffer]),
        );
    }
    recorder.release(queries);
    recorder.release(partials);
}

fn stage(recorder: &mut Recorder, inputs: &[&HeadInput], attention: &Attention, queries: Resource) {
    let Attention { heads, kv_heads, head_size, scale, cache, reach } = *attention;
    let (layout, space, stores) = (recorder.layout, recorder.shape(inputs[0].x).space, inputs.len() > 1);
    let inputs = [0, 1, 2].map(|at| inputs[if stores { at } else { 0 }]);
    let ([q, k, v], kv_heads) = (inputs.map(|input| recorder.view(input.x)), if stores { kv_heads } else { 0 });
    let epsilons = inputs.map(|input| input.norm.map_or(0, |norm| norm.epsilon.to_bits()));
    let treatments = inputs.map(|input| {
        let [table, pairs, adjacent] = recorder.rope(input.rope.as_ref());
        [table, pairs, adjacent, recorder.vector(input.norm.map(|norm| norm.weight))]
    });
    let settings = json!({
        "head_size": head_size,
        "half_cache": layout.config.kv == KvType::F16,
        "norm": inputs.iter().any(|input| input.norm.is_some()),
        "threads": STAGE_THREADS,
        "shuffle": layout.capabilities.shuffle(STAGE_THREADS),
    });
    let grid = Grid::Rows { groups: heads + 2 * kv_heads, rows: 1 };
    for index in layout.pools[cache.0].clone().take(if stores { usize::MAX } else { 1 }) {
        let pages = if stores { &layout.caches[index].pages } else { &(0..u32::MAX) };
        recorder.push(
            Dispatch::new("attention_stage", settings.clone(), space, grid)
                .view(q)
                .view(k)
                .view(v)
                .param([epsilons[0], epsilons[1], epsilons[2], 0])
                .table(&treatments)
                .scalars([
                    heads,
                    kv_heads,
                    pages.start,
                    pages.len() as u32,
                    scale.to_bits(),
                    reach.pool() as u32,
                    space as u32,
                ])
                .reads([q.buffer, k.buffer, v.buffer, Resource::Constants])
                .writes([queries, Resource::Cache(index)]),
        );
    }
}
