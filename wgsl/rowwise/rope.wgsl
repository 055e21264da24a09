// RoPE that had no attention to join.
#include "lib/batch.wgsl"

struct Params {
    x: vec2u,
    out: vec2u,
    rope: vec4u, // as `rotation` takes it, then the space
    columns: u32,
    head_size: u32,
}

@group(0) @binding(2) var<storage, read> x: array<f32>; // [rows, heads × head_size]
@group(0) @binding(3) var<storage, read> constants: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>; // [rows, heads × head_size]

#include "lib/constants.wgsl"
#include "lib/rope.wgsl"

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let column = group_index(id) * 64u + thread;
    if (column >= params.columns) { return; }
    let channel = column % params.head_size;
    let head = cell(params.x, id.y, column - channel);
    let pair = rope_pair(params.rope.xyz, channel);
    let both = vec2(x[head + channel], x[head + pair.partner]);
    out[cell(params.out, id.y, column)] = dot(both, rotation(params.rope.xyz, token_row(params.rope.w, id.y), pair));
}
