// The part of the gated delta rule that does not depend on earlier chunks. A workgroup takes one head of one chunk.
//
// With E[t, s] the decay from row s to row t, and A[t, s] = rate[t] · E[t, s] · (k[t] · k[s]) for s < t, it solves
// (I + A) · [VALUE | EXTRA] = rate · [v | decay from the start · k] by forward substitution.
#include "recurrence/lib/chunk_decays.wgsl"

var<workgroup> system: array<mat4x4f, BLOCKS * BLOCKS>; // A, in blocks

fn fill_tile(chunk: Chunk, late: u32, early: u32) {
    var keys = mat4x4f();
    var scores = mat4x4f();
    for (var quad = 0u; quad < QUADS; quad++) {
        let earlier = transpose(load_block(chunk, early, KEY + quad));
        keys += earlier * load_block(chunk, late, KEY + quad);
        scores += earlier * load_block(chunk, late, QUERY + quad);
    }
    let own = gates_of(late);
    let factors = gates_of(early)[3];
    let decays = mat4x4f({% for i in range(4) %}factors * decays_to(4u * late + {{ i }}u, early), {% endfor %});
    system[late * BLOCKS + early] = rows_times(each_times(keys, decays), own[1] * own[3]);
    store_block(chunk, late, SCORES + early, rows_times(each_times(scores, decays), own[2]));
}

// Solves for four columns: those of the values, or those of the keys, which it also brings to their final form.
fn solve(chunk: Chunk, column: u32) {
    let quad = column % QUADS;
    let is_key = column >= QUADS;
    let unknown = select(VALUE, EXTRA, is_key) + quad;
    for (var late = 0u; 4u * late < chunk.rows; late++) {
        let own = gates_of(late);
        var rows = load_block(chunk, late, select(VALUE, KEY, is_key) + quad);
        if (is_key) {
            let decays = vec4({% for i in range(4) %}from_start[4u * late + {{ i }}u], {% endfor %});
            store_block(chunk, late, KEY + quad, rows_times(rows, own[3] * decays_to(CHUNK_ROWS - 1u, late)));
            store_block(chunk, late, QUERY + quad, rows_times(load_block(chunk, late, QUERY + quad), own[2] * decays));
            rows = rows_times(rows, own[3] * decays);
        }
        rows = rows_times(rows, own[1]);
        for (var early = 0u; early < late; early++) {
            rows -= load_block(chunk, early, unknown) * system[late * BLOCKS + early];
        }
        let near = system[late * BLOCKS + late];
        rows[1] -= rows[0] * near[1].x;
        rows[2] -= rows[0] * near[2].x + rows[1] * near[2].y;
        rows[3] -= rows[0] * near[3].x + rows[1] * near[3].y + rows[2] * near[3].z;
        store_block(chunk, late, unknown, rows);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let chunk = chunk_of(id.x, id.y);
    stage_decays(chunk, thread);
    let late = thread / BLOCKS;
    if (thread % BLOCKS <= late && 4u * late < chunk.rows) { fill_tile(chunk, late, thread % BLOCKS); }
    workgroupBarrier();
    storageBarrier();
    if (thread < 2u * QUADS) { solve(chunk, thread); }
    if (thread == 0u) { records[chunk.start + GATES] = vec4(from_start[CHUNK_ROWS - 1u]); }
}
