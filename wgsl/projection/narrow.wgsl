// Rounds a matmul's input to f16. An item is first scaled by a power of two, so that it cannot overflow.
// A workgroup takes one item.
#include "projection/lib/rounding.wgsl"

@group(0) @binding(3) var<storage, read_write> out: array<vec2u>;

#include "lib/halves.wgsl"
#from "lib/reduce.wgsl" import reductions
{{ reductions("row", ["max"], "u32") }}

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let quads = rounded_columns() / 4u;
    var largest = 0u;
    for (var quad = thread; quad < quads; quad += THREADS) { largest = max(largest, largest_bits(quad_at(id.y, id.x, quad))); }
    // The largest value lands between 2^13 and 2^14.
    let exponent = f32(max(i32(max_row(largest, thread) >> 23u) - 140, -100));
    let start = result_start(id.y, id.x) / 2u;
    for (var quad = thread; quad < quads; quad += THREADS) {
        let values = quad_at(id.y, id.x, quad);
        out[start + quad] = select(vec2(0x7e007e00u), pack_quad(power_of_two(-exponent) * values), all(are_finite(values)));
    }
    if (thread == 0u) { out[start + quads] = pack_quad(vec4(exponent)); }
}
