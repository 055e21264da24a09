// Norms and rotates each head, then stages the queries and writes keys and values to the cache.
// A workgroup takes one head of one row: query heads first, then key heads, then value heads.
#include "lib/batch.wgsl"

struct Params {
    kv_heads: u32,
    first_page: u32,
    pages: u32,
    pool: u32,
    stride: u32,
    space: u32,
    staging: Staging,
}

@group(0) @binding(2) var<storage, read_write> queries: array<vec4f>; // [rows, heads, KEY_QUADS]
@group(0) @binding(3) var<storage, read_write> cache: array<Cached>;

#include "lib/math.wgsl"
#include "lib/cache.wgsl"
#with first_input = 4
#include "attention/lib/heads.wgsl"
#endwith
#from "lib/reduce.wgsl" import reductions

const THREADS = {{ threads }}u;

// It has one return, or FXC would take the barriers that depend on it as varying between threads.
fn head_of(id: vec3u) -> Head {
    let group = group_index(id);
    let heads = params.staging.heads;
    let is_past = vec2u(vec2(group) >= vec2(heads.x, heads.x + heads.y));
    return Head(is_past.x + is_past.y, group - dot(is_past, heads.xy), id.y);
}

// Before the norm's scale.
var<workgroup> channels: array<array<f32, 4>, HEAD_QUADS>;

fn staged_quad(quad: u32) -> vec4f { return vec4({% for i in range(4) %}channels[quad][{{ i }}], {% endfor %}); }

#if kv == "Q8_0"
// A finite value stays finite, and a non-finite one stays visible.
fn store_quad(at: vec2u, own: u32, scale: f32) {
    var peaks = vec4(0.0);
    var finite = true;
    for (var other = own / 8u * 8u; other < own / 8u * 8u + 8u; other++) {
        let values = scale * staged_quad(other);
        peaks = max(peaks, abs(values));
        finite &= all(are_finite(values));
    }
    let peak = min(max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)), 65504.0);
    let quad = params.staging.heads.w + own;
    cache[at.x + quad * at.y] = pack4x8snorm(scale * staged_quad(own) / max(peak, 1e-30));
    if (own % 8u == 0u) {
        cache[at.x + (KEY_QUADS + quad / 8u) * at.y] = select(0x7e00u, pack_halves(vec2(peak / 127.0, 0.0)), finite);
    }
}
#else
fn store_quad(at: vec2u, own: u32, scale: f32) { cache[at.x + (params.staging.heads.w + own) * at.y] = to_cache(scale * staged_quad(own)); }
#endif

#if norm
{{ reductions("all", ["sum"], "f32") }}
#endif

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let head = head_of(id);
    let heads = params.staging.heads;
    let token = token_row(params.space, head.row);
    let index = row_index(token);
    let page = shard_page(token, index / PAGE_ROWS);
    if (page >= params.pages || (head.kind == VALUE && head.index >= heads.z)) { return; }
    if (head.kind != QUERY && (index + 1u) % stride() != 0u) { return; }
    let start = page_start(page, head.index);
    let entry = index % PAGE_ROWS / stride();
    let at = select(value_at(start, entry), key_at(start, entry), head.kind == KEY);

    var squares = 0.0;
    for (var channel = thread; channel < 4u * HEAD_QUADS; channel += THREADS) {
        let transform = transform_of(head.kind, channel, true);
        let made = transformed(raw_pair(head, transform), factors_of(head.kind, token, transform), transform);
        channels[channel / 4u][channel % 4u] = made.x;
        squares += made.y;
    }
    let scale = head_scale(head.kind, {{ "sum_all(squares, thread)" if norm else "0.0" }});
    workgroupBarrier();

    for (var quad = thread; quad < HEAD_QUADS; quad += THREADS) {
        if (head.kind == QUERY) {
            queries[(head.row * heads.x + head.index) * KEY_QUADS + heads.w + quad] = scale * staged_quad(quad);
        } else {
            store_quad(at, quad, scale);
        }
    }
}
