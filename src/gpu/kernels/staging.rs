//! Norms and rotates heads, into a buffer of queries and into their cache.

use super::Recorder;
use crate::gpu::dispatch::{Dispatch, Grid, Resource};
use crate::gpu::params::Params;
use crate::graph::fuse::HeadInput;
use crate::graph::{Cache, Heads, Space};
use serde_json::json;

/// Returns the queries, times `scale`. The caller releases them.
pub fn stage(recorder: &mut Recorder, parts: &[Heads<HeadInput>], heads: u32, scale: f32, space: Space) -> Resource {
    let quads = recorder.layout.graph.cache(parts[0].cache).key_size.div_ceil(4);
    let queries = recorder.acquire(16 * u64::from(recorder.rows(space) * heads * quads).max(1));
    for part in parts.iter().filter(|part| part.iter().next().is_some()) {
        let layout = recorder.layout;
        let format = recorder.layout.page_format(part.cache);
        let Cache { heads: kv_heads, reach, stride, .. } = format.cache;
        let mut settings = format.settings();
        // Two channels a thread.
        let threads = (part.size / 2).next_power_of_two().clamp(32, 256);
        settings["threads"] = json!(threads);
        settings["shuffle"] = json!(layout.capabilities.shuffle("attention_stage", threads));
        let groups = head_counts(recorder, part, heads).iter().sum();
        let grid = Grid::Rows { groups, rows: 1 };
        let stores = part.k.is_some();
        // Queries alone need only one dispatch, which then serves every page.
        let shards = layout.pools[part.cache.0].clone().take(if stores { usize::MAX } else { 1 });
        for index in shards {
            let pages = if stores { &layout.caches[index].pages } else { &(0..u32::MAX) };
            let dispatch = Dispatch::new("attention_stage", settings.clone(), space, grid)
                .param("kv_heads", kv_heads)
                .param("first_page", pages.start)
                .param("pages", pages.len() as u32)
                .param("pool", reach.pool() as u32)
                .param("stride", stride)
                .param("space", space)
                .writes([queries, Resource::Cache(index)]);
            recorder.push(describe(recorder, part, heads, scale, dispatch));
        }
    }
    queries
}

/// Adds the settings, parameters and bindings of `wgsl/attention/lib/heads.wgsl`.
pub fn describe(recorder: &Recorder, part: &Heads<HeadInput>, heads: u32, scale: f32, mut to: Dispatch) -> Dispatch {
    let Some(any) = part.iter().next() else { return to };
    // An absent input has no heads, but its binding still needs a buffer.
    let inputs = [&part.q, &part.k, &part.v].map(|input| input.as_ref().unwrap_or(any));
    let [q, k, v] = inputs.map(|input| recorder.view(input.x));
    let counts = head_counts(recorder, part, heads);
    let epsilons = inputs.map(|input| input.norm.map_or(0.0, |norm| norm.epsilon));
    let transforms = inputs.map(|input| {
        let [table, pairs, adjacent] = recorder.rope(input.rope.as_ref());
        [table, pairs, adjacent, recorder.vector(input.norm.map(|norm| norm.weight))]
    });
    to.shader.settings["norm"] = json!(inputs.iter().any(|input| input.norm.is_some()));
    let ropes = || inputs.iter().flat_map(|input| &input.rope);
    to.shader.settings["grows"] = json!(ropes().any(|rope| rope.growth.is_some()));
    to.shader.settings["long_rope"] = json!(ropes().any(|rope| rope.long.is_some()));
    to.shader.settings["size"] = json!(part.size);
    let staging = Params::default()
        .with("epsilons", [epsilons[0], epsilons[1], epsilons[2], scale])
        .with("transforms", transforms.as_slice())
        .with("heads", [counts[0], counts[1], counts[2], part.channel / 4])
        .with("q", q)
        .with("k", k)
        .with("v", v);
    to.param("staging", staging).reads([q.buffer, k.buffer, v.buffer, Resource::Constants])
}

/// The query, key and value heads that a part has.
fn head_counts(recorder: &Recorder, part: &Heads<HeadInput>, heads: u32) -> [u32; 3] {
    let kv_heads = recorder.layout.graph.cache(part.cache).heads;
    let count = |input: &Option<HeadInput>, heads: u32| if input.is_some() { heads } else { 0 };
    [count(&part.q, heads), count(&part.k, kv_heads), count(&part.v, kv_heads)]
}
