//! Norms and rotates heads, into a buffer of queries and into their cache.

use super::Recorder;
use crate::gpu::dispatch::{Dispatch, Grid, Resource};
use crate::graph::fuse::HeadInput;
use crate::graph::{Cache, Heads, Space};
use serde_json::json;

const THREADS: u32 = 32;

/// Returns the queries, times `scale`. The caller releases them.
pub fn stage(recorder: &mut Recorder, parts: &[Heads<HeadInput>], heads: u32, scale: f32, space: Space) -> Resource {
    let quads = recorder.layout.graph.cache(parts[0].cache).key_size.div_ceil(4);
    let queries = recorder.acquire(16 * u64::from(recorder.rows(space) * heads * quads));
    for part in parts {
        let (layout, Some(any)) = (recorder.layout, part.iter().next()) else { continue };
        let (form, inputs) =
            (layout.form(part.cache), [&part.q, &part.k, &part.v].map(|input| input.as_ref().unwrap_or(any)));
        let (Cache { heads: kv_heads, reach, stride, .. }, [q, k, v]) =
            (form.cache, inputs.map(|input| recorder.view(input.x)));
        let count = |input: &Option<HeadInput>, heads: u32| if input.is_some() { heads } else { 0 };
        let counts = [count(&part.q, heads), count(&part.k, kv_heads), count(&part.v, kv_heads), part.channel / 4];
        let epsilons = inputs.map(|input| input.norm.map_or(0, |norm| norm.epsilon.to_bits()));
        let treatments = inputs.map(|input| {
            let [table, pairs, adjacent] = recorder.rope(input.rope.as_ref());
            [table, pairs, adjacent, recorder.vector(input.norm.map(|norm| norm.weight))]
        });
        let mut settings = form.settings();
        settings["norm"] = json!(inputs.iter().any(|input| input.norm.is_some()));
        for (name, value) in
            [("size", part.size), ("threads", THREADS), ("shuffle", layout.capabilities.shuffle(THREADS))]
        {
            settings[name] = json!(value);
        }
        let (grid, stores) = (Grid::Rows { groups: counts[..3].iter().sum(), rows: 1 }, part.k.is_some());
        for index in layout.pools[part.cache.0].clone().take(if stores { usize::MAX } else { 1 }) {
            let pages = if stores { &layout.caches[index].pages } else { &(0..u32::MAX) };
            recorder.push(
                Dispatch::new("attention_stage", settings.clone(), space, grid)
                    .view(q)
                    .view(k)
                    .view(v)
                    .param([epsilons[0], epsilons[1], epsilons[2], scale.to_bits()])
                    .table(&treatments)
                    .param(counts)
                    .scalars([kv_heads, pages.start, pages.len() as u32, reach.pool() as u32, stride, space as u32])
                    .reads([q.buffer, k.buffer, v.buffer, Resource::Constants])
                    .writes([queries, Resource::Cache(index)]),
            );
        }
    }
    queries
}
