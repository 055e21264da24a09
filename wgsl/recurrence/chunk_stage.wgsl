// Computes the inputs of a chunked recurrence into its records. A workgroup takes one head of one row.
#include "recurrence/lib/chunks.wgsl"

@group(0) @binding(2) var<storage, read> constants: array<vec4u>;
@group(0) @binding(3) var<storage, read_write> states: array<f32>; // [slots, slot_size]
@group(0) @binding(4) var<storage, read_write> records: array<f32>;

#with first_operand = 5
#include "recurrence/lib/feeds.wgsl"
#endwith
#from "lib/reduce.wgsl" import reductions
{{ reductions("all", ["sum"], "vec2f") }}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let head = id.x;
    let row = id.y;
    let start = 4u * record(head, row);
    let starts = starts_of(head);
    let keeps = owns(head);

    var squares = vec2(0.0);
    for (var channel = thread; channel < max(KEY_SIZE, HEAD_SIZE); channel += {{ threads }}u) {
        // Where the sizes differ, spare threads repeat the reads of others, so that no branch comes between the loads.
        let at = starts + min(vec3(channel), SIZES - 1u);
#for name in ["q", "k", "v"]
        let {{ name }} = read_{{ name }}(row, at[{{ loop.index0 }}]);
#endfor
#for name in ["q", "k", "v"]
        keep_{{ name }}({{ name }}, row, at[{{ loop.index0 }}], keeps[{{ loop.index0 }}] && channel < SIZES[{{ loop.index0 }}]);
#endfor
        var pair = vec2(q.value, k.value);
        squares += pair * pair;
#if rule == "linear"
        let log_decay = feed_log_decay(row, head * HEAD_SIZE + channel, true);
        records[start + 4u * EXTRA + channel] = decay_of(log_decay);
        pair *= vec2(params.scale, {{ "one_minus_exp(log_decay)" if balanced else "1.0" }});
#endif
        if (channel < KEY_SIZE) {
            records[start + 4u * QUERY + channel] = pair.x;
            records[start + 4u * KEY + channel] = pair.y;
        }
        if (channel < HEAD_SIZE) { records[start + 4u * VALUE + channel] = v.value; }
    }
#if rule != "linear"
    // The next kernel applies the factors of query and key.
    let unit = {{ "inverseSqrt(sum_all(squares, thread) + params.l2_epsilon)" if rule == "delta" else "vec2(1.0)" }};
    if (thread == 0u) {
        let rate = feed_rate(row, head, true);
        records[start + 4u * GATES] = feed_log_decay(row, head, true);
        records[start + 4u * GATES + 1u] = rate;
        records[start + 4u * GATES + 2u] = unit.x * params.scale;
        records[start + 4u * GATES + 3u] = {{ "unit.y" if rule == "delta" else "rate" }};
    }
#endif
}
