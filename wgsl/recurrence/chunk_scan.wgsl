// Carries a matrix through the chunks of a sequence, with two barriers a chunk.
//
// Value channels never mix, so a workgroup takes 16 of them, of one head. A thread has four of those: first for one
// row of the chunk, then for four key channels. The chunks follow one another, so each wait for memory adds to the
// kernel's time, and both loops issue 16 loads before they use any.
#include "recurrence/lib/chunks.wgsl"
#set key_turns = (key_size + 31) // 32

@group(0) @binding(2) var<storage, read_write> records: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> states: array<vec4f>; // [slots, slot_size]

const SLABS = (QUADS + 3u) / 4u;
const KEY_TURNS = {{ key_turns }}u;
const ROW_TURNS = 2u;

// [turn][four key channels][quad], with zeros past the head, and [row / 4][quad] with a row in each column.
var<workgroup> slab: array<array<array<mat4x4f, 4>, 8>, KEY_TURNS>;
var<workgroup> updates: array<array<array<mat4x4f, 4>, 4>, ROW_TURNS>;

fn state_at(slot: u32, head: u32, channel: u32, quad: u32) -> u32 { return matrix_start(slot, head) / 4u + channel * QUADS + quad; }

// `sum + columns * factors`, as one chain.
fn add_product(sum: vec4f, columns: mat4x4f, factors: vec4f) -> vec4f {
    return fma(columns[3], factors.wwww, fma(columns[2], factors.zzzz, fma(columns[1], factors.yyyy, fma(columns[0], factors.xxxx, sum))));
}

// What the matrix gives for one row's query, and for its correction.
fn read_slab(at: u32, lane: u32) -> mat2x4f {
    var sums = mat2x4f();
    // A bound that the compiler cannot see keeps it from unrolling the loop, and then spreading out the loads.
    for (var turn = 0u; turn < KEY_TURNS * min(params.heads, 1u); turn++) {
#for u in range(8)
        let keys{{ u }} = at + {{ ("8u * turn + " ~ u ~ "u") if key_size % 32 == 0 else "min(8u * turn + " ~ u ~ "u, KEY_QUADS - 1u)" }};
        let query{{ u }} = records[keys{{ u }} + QUERY];
#if rule == "delta"
        let extra{{ u }} = records[keys{{ u }} + EXTRA];
#endif
#endfor
#for u in range(8)
        let rows{{ u }} = slab[turn][{{ u }}][lane];
        sums[0] = add_product(sums[0], rows{{ u }}, query{{ u }});
#if rule == "delta"
        sums[1] = add_product(sums[1], rows{{ u }}, extra{{ u }});
#endif
#endfor
    }
    return sums;
}

// Adds what the earlier rows of its chunk give a row. The scores of later blocks were never written.
fn add_scores(before: vec4f, at: u32, row: u32, lane: u32) -> vec4f {
    var result = before;
#for block in range(8)
    let scores{{ block }} = records[at + SCORES + {{ block }}u];
#endfor
#for block in range(8)
    let earlier{{ block }} = add_product(result, updates[{{ block // 4 }}][{{ block % 4 }}][lane], scores{{ block }});
    result = select(result, earlier{{ block }}, row >= {{ 4 * block }}u);
#endfor
    return result;
}

// Adds the chunk's updates to four key channels. Those past its end are zero.
fn add_updates(before: mat4x4f, chunk: Chunk, keys: u32, lane: u32) -> mat4x4f {
    var rows = before;
    for (var turn = 0u; 16u * turn < chunk.rows; turn++) {
#for u in range(16)
        let key{{ u }} = records[field(chunk, 16u * turn + {{ u }}u, KEY + keys)];
#endfor
#for u in range(16)
        let update{{ u }} = updates[turn][{{ u // 4 }}][lane][{{ u % 4 }}];
        rows = mat4x4f({% for i in range(4) %}fma(update{{ u }}, vec4(key{{ u }}[{{ i }}]), rows[{{ i }}]), {% endfor %});
#endfor
    }
    return rows;
}

@compute @workgroup_size(4u * CHUNK_ROWS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let head = id.x / SLABS;
    let span = span_of(id.y);
    let lane = thread % 4u;
    let row = thread / 4u;
    let wanted = id.x % SLABS * 4u + lane;
    let quad = min(wanted, QUADS - 1u);
    let has_keys = row < KEY_QUADS;
    let keys = min(row, KEY_QUADS - 1u);

    if (row < 8u * KEY_TURNS) {
        var rows = mat4x4f();
        if (has_keys && span.before != NONE) {
            rows = mat4x4f({% for i in range(4) %}states[state_at(span.before, head, 4u * keys + {{ i }}u, quad)], {% endfor %});
        }
        slab[row / 8u][row % 8u][lane] = rows;
    }

    for (var first = span.first; first < span.end; first += CHUNK_ROWS) {
        let chunk = Chunk(record(head, first), min(span.end - first, CHUNK_ROWS));
        let at = field(chunk, row, 0u);
        let stores = row < chunk.rows && wanted < QUADS;
        let value = records[at + VALUE + quad];
        let decay = records[chunk.start + {{ "EXTRA + keys" if rule == "linear" else "GATES" }}];
        workgroupBarrier();
        let read = read_slab(at, lane);
        updates[row / 16u][row / 4u % 4u][lane][row % 4u] = select(vec4(0.0), value - read[1], stores);
        workgroupBarrier();

        if (stores) { records[at + VALUE + quad] = add_scores(read[0], at, row, lane); }
        if (has_keys) {
            let rows = slab[row / 8u][row % 8u][lane];
            let decayed = mat4x4f({% for i in range(4) %}rows[{{ i }}] * decay[{{ i }}], {% endfor %});
            slab[row / 8u][row % 8u][lane] = add_updates(decayed, chunk, keys, lane);
        }
    }

    if (has_keys && wanted < QUADS) {
        let rows = slab[row / 8u][row % 8u][lane];
#for i in range(4)
        states[state_at(span.after, head, 4u * keys + {{ i }}u, quad)] = rows[{{ i }}];
#endfor
    }
}
