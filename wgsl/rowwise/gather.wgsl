// Decodes `count` rows of a table for each row of the batch. A dispatch serves the rows that its `shards` hold.
#include "lib/batch.wgsl"

struct Params {
    out: vec2u,
    columns: u32,
    first_row: u32,
    rows: u32,
    scale: f32,
    indices: vec2u,
    count: u32,
    shard_rows: u32,
}

#if index == "weighted"
@group(0) @binding(2) var<storage, read> raw: array<f32>; // [raw rows, a row's number and its weight]
#elif index == "listed"
@group(0) @binding(2) var<storage, read> listed: array<u32>; // [rows, count]
#else
@group(0) @binding(2) var<storage, read> tokens: array<u32>;
#include "rowwise/lib/tokens.wgsl"
#endif
@group(0) @binding(3) var<storage, read> constants: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>; // [rows, count, columns]
#for shard in range(shards)
@group(0) @binding({{ 5 + shard }}) var<storage, read> weights{{ shard }}: array<vec4u>;
#endfor

// More vectors than any binding has.
const SHARD_VECTORS = 0x10000000u;

fn shard_vector(at: u32) -> vec4u {
#for shard in range(shards - 1)
    if (at / SHARD_VECTORS == {{ shard }}u) { return weights{{ shard }}[at % SHARD_VECTORS]; }
#endfor
    return weights{{ shards - 1 }}[at % SHARD_VECTORS];
}

#include "lib/weights.wgsl"

#if index == "weighted"
fn raw_value(row: u32, column: u32) -> f32 { return raw[cell(params.indices, row_token(row) - FIRST_RAW, column)]; }
#endif

fn wanted_row(row: u32, nth: u32) -> u32 {
#if index == "weighted"
    return u32(raw_value(row, 0u));
#elif index == "fetched"
    return row * params.count + nth;
#elif index == "listed"
    return listed[cell(params.indices, row, nth)];
#elif index == "position"
    return row_position(row, 0u);
#elif index == "segment"
    return row_segment(row);
#else
    return token_of(row, 0u);
#endif
}

fn store_quad(start: u32, column: u32, values: vec4f) {
    for (var i = 0u; i < 4u; i++) {
        if (column + i < params.columns) { out[start + column + i] = values[i]; }
    }
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let item = group_index(id) * 64u + thread;
    let nth = item / (2u * unit_count());
    let half = item % (2u * unit_count());
    if (nth >= params.count) { return; }
    let wanted = wanted_row(id.y, nth) - params.first_row;
    if (wanted >= params.rows) { return; }
    let row = wanted % params.shard_rows;
    let at = HalfAt(wanted / params.shard_rows * SHARD_VECTORS, row / TILE_ROWS, lane_of(row), half / 2u, half % 2u);
    let values = params.scale{{ " * raw_value(id.y, 1u)" if index == "weighted" else "" }} * weights_of(read_{{ dtypes[0] }}(at));
    let start = cell(params.out, id.y, nth * params.columns);
#for q in range(4)
    store_quad(start, 16u * half + {{ 4 * q }}u, values[{{ q }}]);
#endfor
}
