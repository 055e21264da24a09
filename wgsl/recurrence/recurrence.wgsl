// A recurrence, a row at a time, with the convolutions, norms and gates around it: the kernel for decoding.
//
// A workgroup takes one of the `slabs` of a head's value channels, for one sequence, and holds that part of its matrix
// in registers. A thread has four value channels and a slice of the key channels. Queries and keys are brought to unit
// length after their products are summed, and the result is taken from the matrix before its correction, so a row needs
// one reduction across the slices.
//
// The norm needs a whole head. With several slabs, the results go to the records of chunk_finish.wgsl instead.
// Mamba-2 has no such norm.
#include "recurrence/lib/chunks.wgsl"
#set slices = (key_size + depth - 1) // depth
#set corrects = rule in ["delta", "rwkv7"]

@group(0) @binding(2) var<storage, read> constants: array<vec4u>;
@group(0) @binding(3) var<storage, read_write> states: array<f32>; // [slots, slot_size]
@group(0) @binding(4) var<storage, read_write> out: array<f32>; // [rows, heads × HEAD_SIZE]

#with first_operand = 5
#include "recurrence/lib/feeds.wgsl"
#endwith
#include "recurrence/lib/head_norm.wgsl"

const DEPTH = {{ depth }}u;
const SLICES = {{ slices }}u;
const SLABS = {{ slabs }}u;
const SLAB_SIZE = HEAD_SIZE / SLABS;
const SLAB_QUADS = SLAB_SIZE / 4u;
const THREADS = SLAB_QUADS * SLICES;

// By key channel: query, key, decay, and RWKV-7's erasing key. Channels past the head stay zero.
var<workgroup> channels: array<vec4f, DEPTH * SLICES>;
#if rule == "rwkv7"
var<workgroup> extras: array<vec2f, DEPTH * SLICES>; // the erasing key times the rate, and the bonus term
#endif
var<workgroup> values: array<f32, SLAB_SIZE>;
var<workgroup> probes: array<array<vec4f, SLAB_QUADS>, SLICES>;
var<workgroup> reads: array<array<vec4f, SLAB_QUADS>, SLICES>;
var<workgroup> slice_sums: array<vec4f, SLICES>;
var<workgroup> results: array<vec4f, SLAB_QUADS>;

// Stages a key channel and a value channel, and returns the delta rule's rate. Spare threads repeat the reads of others,
// so that no branch comes between the loads.
fn stage_channels(row: u32, head: u32, first_value: u32, thread: u32) -> f32 {
    let channel = min(thread, KEY_SIZE - 1u);
    let column = head * HEAD_SIZE + channel;
    let at = starts_of(head) + vec3(channel, channel, first_value + thread % SLAB_SIZE);
    // Every slab reads the same keys, and the first keeps their history.
    let keeps = thread < KEY_SIZE && first_value == 0u;
    let keeps_scalar = keeps && thread == 0u;
#set reads = [("q", "at.x", "keeps && owns(head).x"), ("k", "at.y", "keeps && owns(head).y"), ("v", "at.z", "thread < SLAB_SIZE && owns(head).z")]
#set reads = reads + [("log_decay", "column", "keeps") if channel_decay else ("log_decay", "head", "keeps_scalar")]
#set reads = reads + {"rwkv7": [("rate", "column", "keeps"), ("erase", "column", "keeps")], "linear": []}.get(rule, [("rate", "head", "keeps_scalar")])
#for name, place, _ in reads
    let {{ name }} = read_{{ name }}(row, {{ place }});
#endfor
    let key = k.value{{ " * one_minus_exp(log_decay.value)" if balanced else " * rate.value" if rule == "mamba2" else "" }};
    let staged = vec4(q.value, key, decay_of(log_decay.value), {{ "erase.value" if rule == "rwkv7" else "0.0" }});
    // The channels that pad the last slice stay zero.
    if (thread < DEPTH * SLICES) { channels[thread] = select(vec4(0.0), staged, thread < KEY_SIZE); }
    if (thread < SLAB_SIZE) { values[thread] = v.value; }
#if rule == "rwkv7"
    var bonus = 0.0;
    if (params.bypass != NONE) { bonus = q.value * key * constant_value(params.bypass + column); }
    if (thread < DEPTH * SLICES) { extras[thread] = select(vec2(0.0), vec2(erase.value * rate.value, bonus), thread < HEAD_SIZE); }
#endif
#for name, place, keeps in reads
    keep_{{ name }}({{ name }}, row, {{ place }}, {{ keeps }});
#endfor
    return {{ "rate.value" if rule == "delta" else "0.0" }};
}

fn is_padding(channel: u32) -> bool { return DEPTH * SLICES > KEY_SIZE && channel >= KEY_SIZE; }

fn load_row(span: Span, head: u32, channel: u32, quad: u32) -> vec4f {
    let slot = select(span.before, 0u, span.before == NONE);
    let at = matrix_start(slot, head) + select(channel, 0u, is_padding(channel)) * HEAD_SIZE + 4u * quad;
    let entries = vec4(states[at], states[at + 1u], states[at + 2u], states[at + 3u]);
    return select(entries, vec4(0.0), span.before == NONE || is_padding(channel));
}

fn store_row(span: Span, head: u32, channel: u32, quad: u32, entries: vec4f) {
    if (is_padding(channel)) { return; }
    let at = matrix_start(span.after, head) + channel * HEAD_SIZE + 4u * quad;
#for i in range(4)
    states[at + {{ i }}u] = entries[{{ i }}];
#endfor
}

#if slabs > 1 and rule != "mamba2"
fn finish_channel(row: u32, head: u32, channel: u32, bonus: f32) {
    out[4u * (record(head, row) + VALUE) + channel] = results[channel % SLAB_SIZE / 4u][channel % 4u] + bonus;
}
#else
fn finish_channel(row: u32, head: u32, channel: u32, bonus: f32) {
    let column = head * HEAD_SIZE + channel;
    var result = results[channel % SLAB_SIZE / 4u][channel % 4u];
#if norm
    var center = 0.0;
#if norm == "layer"
    for (var quad = 0u; quad < QUADS; quad++) { center += dot(results[quad], vec4(1.0 / f32(HEAD_SIZE))); }
#endif
    var squares = 0.0;
    for (var quad = 0u; quad < QUADS; quad++) { squares += dot(results[quad] - center, results[quad] - center); }
    result = head_norm(result, column, center, squares);
#endif
    result += bonus;
#if gated
    result *= feed_gate(row, column, true);
#endif
    out[cell(params.out, row, column)] = result;
}
#endif

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let head = id.x / SLABS;
    let span = span_of(id.y);
    let first_quad = id.x % SLABS * SLAB_QUADS;
    let quad = thread % SLAB_QUADS;
    let first = thread / SLAB_QUADS * DEPTH;
#for i in range(depth)
    var s{{ i }} = load_row(span, head, first + {{ i }}u, first_quad + quad);
#endfor
#if rule == "mamba2"
    let skip = constant_value(params.bypass + head);
#endif

    for (var row = span.first; row < span.end; row++) {
        let rate = stage_channels(row, head, 4u * first_quad, thread);
        workgroupBarrier();

        let v = vec4(values[4u * quad], values[4u * quad + 1u], values[4u * quad + 2u], values[4u * quad + 3u]);
        var probe = vec4(0.0);
        var read = vec4(0.0);
        var sums = vec4(0.0);
#for i in range(depth)
        let c{{ i }} = channels[first + {{ i }}u];
#if rule == "delta"
        s{{ i }} *= c{{ i }}.z;
        probe += s{{ i }} * c{{ i }}.y;
        sums += c{{ i }}.xyxx * c{{ i }}.xyyy;
#else
#if rule == "rwkv7"
        let extra{{ i }} = extras[first + {{ i }}u];
        probe += s{{ i }} * c{{ i }}.w;
        sums += vec4(c{{ i }}.w * c{{ i }}.w, extra{{ i }}.x * c{{ i }}.x, extra{{ i }}.y, 0.0);
#endif
        s{{ i }} = s{{ i }} * c{{ i }}.z + v * c{{ i }}.y;
#endif
        read += s{{ i }} * c{{ i }}.x;
#endfor
        reads[thread / SLAB_QUADS][quad] = read;
#if corrects
        probes[thread / SLAB_QUADS][quad] = probe;
        if (quad == 0u) { slice_sums[thread / SLAB_QUADS] = sums; }
#endif
        let own_value = values[thread % SLAB_SIZE];
        workgroupBarrier();

#if corrects
        probe = probes[0][quad];
        sums = slice_sums[0];
        // A bound that the compiler cannot see keeps it from reading all the slices into registers at once.
        for (var slice = 1u; slice < SLICES * min(params.heads, 1u); slice++) {
            probe += probes[slice][quad];
            sums += slice_sums[slice];
        }
#endif
#if rule == "delta"
        let unit = inverseSqrt(sums.xy + params.l2_epsilon);
        let update = unit.y * rate * (v - unit.y * probe);
#elif rule == "rwkv7"
        let update = -probe / (sums.x + params.l2_epsilon);
#endif
#for i in range(depth) if corrects
        s{{ i }} += update * {{ ("channels[first + " ~ i ~ "u].y") if rule == "delta" else "extras[first + " ~ i ~ "u].x" }};
#endfor
        if (thread < SLAB_QUADS) {
            for (var slice = 1u; slice < SLICES * min(params.heads, 1u); slice++) { read += reads[slice][quad]; }
#if rule == "delta"
            read = unit.x * (read + sums.z * update);
#elif rule == "rwkv7"
            read += sums.y * update;
#endif
            results[quad] = params.scale * read;
        }
        workgroupBarrier();
        if (thread < SLAB_SIZE) { finish_channel(row, head, 4u * first_quad + thread, {{ {"rwkv7": "sums.z * own_value", "mamba2": "skip * own_value"}.get(rule, "0.0") }}); }
    }
    // A factor that the compiler cannot see keeps it from holding the loads' addresses in registers until here.
    let stored_first = first * min(params.heads, 1u);
#for i in range(depth)
    store_row(span, head, stored_first + {{ i }}u, first_quad + quad, s{{ i }});
#endfor
}
