// Decodes one row of a table for each row of the batch. A dispatch serves the rows that its shard holds.
#include "lib/batch.wgsl"

struct Params {
    out: vec2u,
    columns: u32,
    first_row: u32,
    rows: u32,
    scale: f32,
    raw: vec2u,
}

@group(0) @binding(2) var<storage, read> weights: array<vec4u>;
#if index == "weighted"
@group(0) @binding(3) var<storage, read> raw: array<f32>; // [raw rows, a row's number and its weight]
#else
@group(0) @binding(3) var<storage, read> tokens: array<u32>; // by slot, the token last drawn
#endif
@group(0) @binding(4) var<storage, read> constants: array<vec4u>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>; // [rows, columns]

#include "lib/weights.wgsl"

#if index == "weighted"
fn raw_value(row: u32, column: u32) -> f32 { return raw[cell(params.raw, row_token(row) - FIRST_RAW, column)]; }
#endif

fn wanted_row(row: u32) -> u32 {
#if index == "weighted"
    return u32(raw_value(row, 0u));
#elif index == "fetched"
    return row;
#elif index == "position"
    return row_position(row, 0u);
#else
    if (row_token(row) != NONE) { return select(row_token(row), 0u, is_raw(row)); }
    // After a failed draw, steps in flight go on with any token: the host discards them.
    let drawn = tokens[row_slot(row)];
    return select(drawn, 0u, drawn == NONE);
#endif
}

fn store_quad(row: u32, column: u32, values: vec4f) {
    for (var i = 0u; i < 4u; i++) {
        if (column + i < params.columns) { out[cell(params.out, row, column + i)] = values[i]; }
    }
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let unit = group_index(id) * 64u + thread;
    let wanted = wanted_row(id.y) - params.first_row;
    if (unit >= unit_count() || wanted >= params.rows) { return; }
    let decoded = decode_{{ dtypes[0] }}(UnitAt(0u, wanted / TILE_ROWS, wanted % TILE_ROWS, unit));
    let scale = params.scale{{ " * raw_value(id.y, 1u)" if index == "weighted" else "" }};
    let low = scale * unit_values(decoded.low, decoded.scale.x, decoded.offset.x);
    let high = scale * unit_values(decoded.high, decoded.scale.y, decoded.offset.y);
#for q in range(4)
    store_quad(id.y, 32u * unit + {{ 4 * q }}u, low[{{ q }}]);
    store_quad(id.y, 32u * unit + {{ 16 + 4 * q }}u, high[{{ q }}]);
#endfor
}
