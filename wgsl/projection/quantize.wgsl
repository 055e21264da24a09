// Rounds a matmul's input to 8 bits, with a scale for each unit of 32 columns. A thread takes one unit.
//
// The scale is an f32, so an outlier of any size costs only the precision of its own unit. A unit's factors are that
// scale, the sum of the rounded values of each half, and the sum of them all.
#include "projection/lib/rounding.wgsl"

@group(0) @binding(3) var<storage, read_write> out: array<vec4u>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let units = rounded_columns() / 32u;
    let item = (group_index(id) * 64u + thread) / units;
    let unit = (group_index(id) * 64u + thread) % units;
    if (item >= params.items) { return; }

    var largest = 0u;
#for q in range(8)
    let values{{ q }} = quad_at(id.y, item, 8u * unit + {{ q }}u);
    largest = max(largest, largest_bits(values{{ q }}));
#endfor
    // A value that is not finite stays visible, in the scale.
    let scale = bitcast<f32>(largest) / 127.0;
    let inverse = 127.0 / max(bitcast<f32>(largest), 1e-30);
    var sums = vec2(0.0);
#for q in range(8)
    let rounded{{ q }} = round(inverse * values{{ q }});
    sums[{{ q // 4 }}] += dot(rounded{{ q }}, vec4(scale));
#endfor

    let start = result_start(id.y, item) / 4u + unit * UNIT_VECTORS;
#for half in range(2)
    out[start + {{ half }}u] = vec4({% for q in range(4) %}pack4x8snorm(rounded{{ 4 * half + q }} / 127.0), {% endfor %});
#endfor
    out[start + 2u] = bitcast<vec4u>(vec4(scale, sums, sums.x + sums.y));
}
