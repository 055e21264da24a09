// For the rules with one decay for a head: the gates of a chunk, and the decay from each row s to each later row t.
#include "recurrence/lib/chunk_tiles.wgsl"

var<workgroup> gates: array<vec4f, CHUNK_ROWS>;
var<workgroup> from_start: array<f32, CHUNK_ROWS>;
// As [t][s], with a column of padding.
var<workgroup> between: array<f32, CHUNK_ROWS * (CHUNK_ROWS + 1u)>;

fn between_at(t: u32, s: u32) -> u32 { return t * (CHUNK_ROWS + 1u) + s; }

fn decays_to(t: u32, block: u32) -> vec4f {
    let at = between_at(t, 4u * block);
    return vec4(between[at], between[at + 1u], between[at + 2u], between[at + 3u]);
}

// A block's log decays, rates, query factors and key factors.
fn gates_of(block: u32) -> mat4x4f {
    return transpose(mat4x4f(gates[4u * block], gates[4u * block + 1u], gates[4u * block + 2u], gates[4u * block + 3u]));
}

// Each sum starts afresh. The difference of two running sums would lose a slow decay that follows a fast one.
fn fill_decays(t: u32) {
    var sum = 0.0;
    for (var s = CHUNK_ROWS - 1u; s < CHUNK_ROWS; s--) {
        between[between_at(t, s)] = select(0.0, decay_of(sum), s <= t);
        sum += select(0.0, gates[s].x, s <= t);
    }
    from_start[t] = decay_of(sum);
}

fn stage_decays(chunk: Chunk, thread: u32) {
    if (thread < CHUNK_ROWS) { gates[thread] = select(vec4(0.0), records[field(chunk, thread, GATES)], thread < chunk.rows); }
    workgroupBarrier();
    if (thread < CHUNK_ROWS) { fill_decays(thread); }
    workgroupBarrier();
}
