// Merges attention's partial results, and any sinks. A thread takes one quad of one head.
#include "lib/batch.wgsl"

struct Params {
    out: vec2u,
    heads: u32,
    max_splits: u32,
    shards: u32,
    sinks: u32,
}

@group(0) @binding(2) var<storage, read> partials: array<vec4f>;
@group(0) @binding(3) var<storage, read> constants: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>; // [rows, heads × VALUE_SIZE]

#include "lib/constants.wgsl"
#include "lib/math.wgsl"
#include "lib/splits.wgsl"

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_index(id) * 64u + thread;
    let head = item / QUADS;
    if (head >= params.heads) { return; }

    var sink = LOWEST;
    if (params.sinks != NONE) { sink = constant_value(params.sinks + head); }
    var highest = sink;
    for (var partial = 0u; partial < partial_count(); partial++) {
        highest = max(highest, partials[partial_start(id.y, head, partial) + QUADS].x);
    }
    var sum = vec4(0.0);
    var total = safe_exp(sink - highest);
    for (var partial = 0u; partial < partial_count(); partial++) {
        let start = partial_start(id.y, head, partial);
        let state = partials[start + QUADS];
        let fade = exp(state.x - highest);
        sum += fade * partials[start + item % QUADS];
        total += fade * state.y;
    }
    store_result(id.y, head, item % QUADS, sum, total);
}
