// Merges attention's partial results, and any sinks. A workgroup takes 8 quads, and 8 threads share out the
// partial results of each.
#include "lib/batch.wgsl"

struct Params {
    out: vec2u,
    heads: u32,
    max_splits: u32,
    shards: u32,
    sinks: u32,
    encoder_rows: u32,
}

@group(0) @binding(2) var<storage, read> partials: array<vec4f>;
@group(0) @binding(3) var<storage, read> constants: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>; // [rows, heads × VALUE_SIZE]

#include "lib/constants.wgsl"
#include "lib/math.wgsl"
#include "attention/lib/splits.wgsl"

// Weighted sums, and the sum of their weights, both relative to exp(highest).
struct Merged {
    sum: vec4f,
    highest: f32,
    total: f32,
}

var<workgroup> shares: array<Merged, 64>;

fn merge(a: Merged, b: Merged) -> Merged {
    let highest = max(a.highest, b.highest);
    let rescales = vec2(safe_exp(a.highest - highest), safe_exp(b.highest - highest));
    return Merged(rescales.x * a.sum + rescales.y * b.sum, highest, rescales.x * a.total + rescales.y * b.total);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_index(id) * 8u + thread % 8u;
    let head = min(item / QUADS, params.heads - 1u);

    var merged = Merged(vec4(0.0), LOWEST, 0.0);
    for (var partial = thread / 8u; partial < partial_count(); partial += 8u) {
        let start = partial_start(id.y, head, partial);
        let state = partials[start + QUADS];
        merged = merge(merged, Merged(partials[start + item % QUADS], state.x, state.y));
    }
    shares[thread] = merged;
    workgroupBarrier();
    if (thread >= 8u || item / QUADS >= params.heads) { return; }

    for (var other = thread + 8u; other < 8u * min(partial_count(), 8u); other += 8u) { merged = merge(merged, shares[other]); }
    if (params.sinks != NONE) { merged = merge(merged, Merged(vec4(0.0), constant_value(params.sinks + head), 1.0)); }
    store_result(id.y, head, item % QUADS, merged.sum, merged.total);
}
