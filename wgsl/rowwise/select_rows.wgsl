// Copies the rows whose logits are wanted. If the result is wider than `x`, the rows after each fill the rest.
// With `averages`, each gives the mean of the rows that it pools.
#include "lib/batch.wgsl"

struct Params {
    x: vec2u,
    out: vec2u,
    columns: u32,
    x_columns: u32,
}

@group(0) @binding(2) var<storage, read> x: array<f32>; // [token rows, x_columns]
@group(0) @binding(3) var<storage, read_write> out: array<f32>; // [output rows, columns]

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let column = group_index(id) * 64u + thread;
    let row = token_row(1u, id.y) + column / params.x_columns;
    if (column >= params.columns) { return; }
#if averages
    let count = row_pooled(row);
    var sum = 0.0;
    for (var first = 0u; first < count; first += 8u) {
#for u in range(8)
        let value{{ u }} = x[cell(params.x, row + min(first + {{ u }}u, count - 1u), column)];
#endfor
#for u in range(8)
        sum += select(0.0, value{{ u }}, first + {{ u }}u < count);
#endfor
    }
    out[cell(params.out, id.y, column)] = sum / f32(count);
#else
    out[cell(params.out, id.y, column)] = x[cell(params.x, row, column % params.x_columns)];
#endif
}
