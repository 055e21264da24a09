// Norms and rotates each head, then stages the queries and writes keys and values to the cache.
// A workgroup takes one head of one row: query heads first, then key heads, then value heads.
// A layer that shares another's cache has no key heads here.
#include "lib/batch.wgsl"

struct Params {
    q: vec2u,
    k: vec2u,
    v: vec2u,
    epsilons: vec4f,
    treatments: array<vec4u, 3>, // for queries, keys and values: RoPE, then the norm's weight or NONE
    heads: u32,
    kv_heads: u32,
    first_page: u32,
    pages: u32,
    scale: f32,
    pool: u32,
    space: u32,
}

@group(0) @binding(2) var<storage, read> q: array<f32>; // [rows, heads × HEAD_SIZE]
@group(0) @binding(3) var<storage, read> k: array<f32>; // [rows, kv_heads × HEAD_SIZE]
@group(0) @binding(4) var<storage, read> v: array<f32>; // [rows, kv_heads × HEAD_SIZE]
@group(0) @binding(5) var<storage, read> constants: array<vec4u>;
@group(0) @binding(6) var<storage, read_write> queries: array<vec4f>; // [rows, heads, QUADS]
@group(0) @binding(7) var<storage, read_write> cache: array<Cached>;

#include "lib/constants.wgsl"
#include "lib/math.wgsl"
#include "lib/rope.wgsl"
#include "lib/cache.wgsl"
#from "lib/reduce.wgsl" import reductions

const THREADS = {{ threads }}u;
const QUERY = 0u;
const KEY = 1u;
const VALUE = 2u;

struct Head {
    kind: u32,
    index: u32,
    row: u32,
    treatment: vec4u,
}

fn head_of(id: vec3u) -> Head {
    let group = group_index(id);
    if (group < params.heads) { return Head(QUERY, group, id.y, params.treatments[0]); }
    let kv = group - params.heads;
    if (kv < params.kv_heads) { return Head(KEY, kv, id.y, params.treatments[1]); }
    return Head(VALUE, kv - params.kv_heads, id.y, params.treatments[2]);
}

fn raw(head: Head, channel: u32) -> f32 {
    let column = head.index * HEAD_SIZE + channel;
    if (head.kind == QUERY) { return q[cell(params.q, head.row, column)]; }
    if (head.kind == KEY) { return k[cell(params.k, head.row, column)]; }
    return v[cell(params.v, head.row, column)];
}

fn weighted(head: Head, channel: u32) -> f32 {
    if (head.treatment.w == NONE) { return raw(head, channel); }
    return raw(head, channel) * constant_value(head.treatment.w + channel);
}

fn rotated(head: Head, channel: u32) -> f32 {
    if (channel >= HEAD_SIZE) { return 0.0; }
    let turn = rotation(head.treatment.xyz, token_row(params.space, head.row), channel);
    return weighted(head, channel) * turn.cosine + weighted(head, turn.partner) * turn.sine;
}

#if norm
{{ reductions("all", ["sum"], "f32") }}
#endif

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let head = head_of(id);
    let token = token_row(params.space, head.row);
    let index = row_index(token);
    let page = shard_page(token, index / PAGE_ROWS);
    if (page >= params.pages || (head.kind == VALUE && head.index >= params.kv_heads)) { return; }

    var scale = select(1.0, params.scale, head.kind == QUERY);
#if norm
    var squares = 0.0;
    for (var channel = thread; channel < HEAD_SIZE; channel += THREADS) {
        let value = raw(head, channel);
        squares += value * value;
    }
    squares = sum_all(squares, thread);
    if (head.treatment.w != NONE) { scale *= inverseSqrt(squares / f32(HEAD_SIZE) + params.epsilons[head.kind]); }
#endif

    for (var quad = thread; quad < QUADS; quad += THREADS) {
        let values = scale * vec4({% for i in range(4) %}rotated(head, 4u * quad + {{ i }}u), {% endfor %});
        if (head.kind == QUERY) {
            queries[(head.row * params.heads + head.index) * QUADS + quad] = values;
        } else {
            let start = page_start(page, head.index);
            let row = index % PAGE_ROWS;
            cache[select(value_quad(start, row, quad), key_quad(start, row, quad), head.kind == KEY)] = to_cache(values);
        }
    }
}
