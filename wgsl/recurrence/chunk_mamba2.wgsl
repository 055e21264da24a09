// The part of Mamba-2 that does not depend on earlier chunks. A workgroup takes one head of one chunk.
//
// The rate is the factor of a row's key. The skip is what a row takes of its own value, so it joins the scores' diagonal.
#include "recurrence/lib/chunk_decays.wgsl"

@group(0) @binding(3) var<storage, read> constants: array<vec4u>;
#include "lib/constants.wgsl"

fn fill_scores(chunk: Chunk, late: u32, early: u32, skip: f32) {
    var scores = mat4x4f();
    for (var quad = 0u; quad < KEY_QUADS; quad++) {
        scores += transpose(load_block(chunk, early, KEY + quad)) * load_block(chunk, late, QUERY + quad);
    }
    let factors = gates_of(early)[3];
    let decays = mat4x4f({% for i in range(4) %}factors * decays_to(4u * late + {{ i }}u, early), {% endfor %});
    scores = rows_times(each_times(scores, decays), gates_of(late)[2]);
#for i in range(4)
    scores[{{ i }}][{{ i }}] += select(0.0, skip, late == early);
#endfor
    store_block(chunk, late, SCORES + early, scores);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let chunk = chunk_of(id.x, id.y);
    let skip = constant_value(params.bypass + id.x);
    stage_decays(chunk, thread);
    let late = thread / BLOCKS;
    if (thread % BLOCKS <= late && 4u * late < chunk.rows) { fill_scores(chunk, late, thread % BLOCKS, skip); }
    storageBarrier();
    for (var at = thread; at < (chunk.rows + 3u) / 4u * KEY_QUADS; at += THREADS) {
        let block = at / KEY_QUADS;
        let quad = at % KEY_QUADS;
        let own = gates_of(block);
        let queries = load_block(chunk, block, QUERY + quad);
        let keys = load_block(chunk, block, KEY + quad);
        let entering = vec4({% for i in range(4) %}from_start[4u * block + {{ i }}u], {% endfor %});
        store_block(chunk, block, QUERY + quad, rows_times(queries, own[2] * entering));
        store_block(chunk, block, KEY + quad, rows_times(keys, own[3] * decays_to(CHUNK_ROWS - 1u, block)));
    }
    if (thread == 0u) { records[chunk.start + GATES] = vec4(from_start[CHUNK_ROWS - 1u]); }
}
