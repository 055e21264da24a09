// Writes out the results in the records of a recurrence, with its norm and gate. A workgroup takes one head of one row.
#include "recurrence/lib/chunks.wgsl"

@group(0) @binding(2) var<storage, read> constants: array<vec4u>;
@group(0) @binding(3) var<storage, read> records: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>; // [rows, heads × HEAD_SIZE]

#with first_operand = 5
#include "recurrence/lib/feeds.wgsl"
#endwith
#include "recurrence/lib/head_norm.wgsl"
#from "lib/reduce.wgsl" import reductions
{{ reductions("all", ["sum"], "f32") }}

const THREADS = {{ threads }}u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let start = 4u * (record(id.x, id.y) + VALUE);
#if norm
    var center = 0.0;
#if norm == "layer"
    for (var channel = thread; channel < HEAD_SIZE; channel += THREADS) { center += records[start + channel]; }
    center = sum_all(center, thread) / f32(HEAD_SIZE);
#endif
    var squares = 0.0;
    for (var channel = thread; channel < HEAD_SIZE; channel += THREADS) {
        let deviation = records[start + channel] - center;
        squares += deviation * deviation;
    }
    squares = sum_all(squares, thread);
#endif
    for (var channel = thread; channel < HEAD_SIZE; channel += THREADS) {
        let column = id.x * HEAD_SIZE + channel;
        var result = records[start + channel];
#if norm
        result = head_norm(result, column, center, squares);
#endif
#if gated
        result *= feed_gate(id.y, column, true);
#endif
        out[cell(params.out, id.y, column)] = result;
    }
}
