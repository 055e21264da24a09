// What the two kernels that round a matmul's input share. An item is `columns` of a row, which may have several.
#include "lib/batch.wgsl"

struct Params {
    x: vec2u,
    columns: u32,
    items: u32,      // in a row
    item_words: u32, // in the result
}

@group(0) @binding(2) var<storage, read> x: array<f32>; // [rows, items × columns]

#include "lib/math.wgsl"
#include "projection/lib/rounded.wgsl"

fn value_at(row: u32, item: u32, column: u32) -> f32 {
    let value = x[cell(params.x, row, item * params.columns + min(column, params.columns - 1u))];
    return select(0.0, value, column < params.columns);
}

fn quad_at(row: u32, item: u32, quad: u32) -> vec4f {
    return vec4({% for i in range(4) %}value_at(row, item, 4u * quad + {{ i }}u), {% endfor %});
}

// The bits of the largest magnitude. As integers they are in order, with infinity and NaN last.
fn largest_bits(values: vec4f) -> u32 {
    let bits = bitcast<vec4u>(values) & vec4(0x7fffffffu);
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

fn result_start(row: u32, item: u32) -> u32 { return (row * params.items + item) * params.item_words; }
