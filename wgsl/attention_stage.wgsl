// Norms and rotates each head, then stages the queries and writes keys and values to the cache.
// A workgroup takes one head of one row: query heads first, then key heads, then value heads.
// Any of the three may be absent, and they may be only `size` channels of wider heads.
#include "lib/batch.wgsl"

struct Params {
    q: vec2u,
    k: vec2u,
    v: vec2u,
    epsilons: vec4f,             // for queries, keys and values; then the queries' scale
    treatments: array<vec4u, 3>, // for each: RoPE, then the norm's weight or NONE
    heads: vec4u,                // of each; then the first quad
    kv_heads: u32,
    first_page: u32,
    pages: u32,
    pool: u32,
    stride: u32,
    space: u32,
}

@group(0) @binding(2) var<storage, read> q: array<f32>; // [rows, heads × HEAD_SIZE]
@group(0) @binding(3) var<storage, read> k: array<f32>; // [rows, kv_heads × HEAD_SIZE]
@group(0) @binding(4) var<storage, read> v: array<f32>; // [rows, kv_heads × HEAD_SIZE]
@group(0) @binding(5) var<storage, read> constants: array<vec4u>;
@group(0) @binding(6) var<storage, read_write> queries: array<vec4f>; // [rows, heads, KEY_QUADS]
@group(0) @binding(7) var<storage, read_write> cache: array<Cached>;

#include "lib/constants.wgsl"
#include "lib/math.wgsl"
#include "lib/rope.wgsl"
#include "lib/cache.wgsl"
#from "lib/reduce.wgsl" import reductions

const THREADS = {{ threads }}u;
const HEAD_SIZE = {{ size }}u;
const QUADS = (HEAD_SIZE + 3u) / 4u;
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
    if (group < params.heads.x) { return Head(QUERY, group, id.y, params.treatments[0]); }
    let kv = group - params.heads.x;
    if (kv < params.heads.y) { return Head(KEY, kv, id.y, params.treatments[1]); }
    return Head(VALUE, kv - params.heads.y, id.y, params.treatments[2]);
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

#if kv == "Q8_0"
var<workgroup> quads: array<vec4f, QUADS>;

// A finite value stays finite, and a non-finite one stays visible.
fn store_quad(at: vec2u, own: u32) {
    var peaks = vec4(0.0);
    var finite = true;
    for (var other = own / 8u * 8u; other < own / 8u * 8u + 8u; other++) {
        peaks = max(peaks, abs(quads[other]));
        finite &= all(are_finite(quads[other]));
    }
    let peak = min(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)), 65504.0);
    let quad = params.heads.w + own;
    cache[at.x + quad * at.y] = pack4x8snorm(quads[own] / max(peak, 1e-30));
    if (own % 8u == 0u) {
        cache[at.x + (KEY_QUADS + quad / 8u) * at.y] = select(0x7e00u, pack2x16float(vec2(peak / 127.0, 0.0)), finite);
    }
}
#elif kv == "F16"
// A finite value stays finite, and a non-finite one stays visible.
fn to_cache(quad: vec4f) -> Cached {
    let bounded = clamp(quad, vec4(-65504.0), vec4(65504.0));
    return select(vec2(0x7e007e00u), vec2(pack2x16float(bounded.xy), pack2x16float(bounded.zw)), all(are_finite(quad)));
}
#else
fn to_cache(quad: vec4f) -> Cached { return quad; }
#endif

#if norm
{{ reductions("all", ["sum"], "f32") }}
#endif

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let head = head_of(id);
    let token = token_row(params.space, head.row);
    let index = row_index(token);
    let page = shard_page(token, index / PAGE_ROWS);
    if (page >= params.pages || (head.kind == VALUE && head.index >= params.heads.z)) { return; }
    if (head.kind != QUERY && (index + 1u) % stride() != 0u) { return; }
    let start = page_start(page, head.index);
    let entry = index % PAGE_ROWS / stride();
    let at = select(value_at(start, entry), key_at(start, entry), head.kind == KEY);

    var scale = select(1.0, params.epsilons.w, head.kind == QUERY);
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
            queries[(head.row * params.heads.x + head.index) * KEY_QUADS + params.heads.w + quad] = values;
        } else {
            {{ "quads[quad] = values" if kv == "Q8_0" else "cache[at.x + (params.heads.w + quad) * at.y] = to_cache(values)" }};
        }
    }
#if kv == "Q8_0"
    workgroupBarrier();
    for (var quad = thread; quad < QUADS && head.kind != QUERY; quad += THREADS) { store_quad(at, quad); }
#endif
}
