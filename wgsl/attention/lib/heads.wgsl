// Queries, keys and values as they come from their projections, and the norms and rotations still due to them.
// Any of the three may be absent, and they may be only `size` channels of wider heads.

struct Staging {
    epsilons: vec4f,             // for queries, keys and values; then the queries' scale
    transforms: array<vec4u, 3>, // for each: RoPE, then the norm's weight or NONE
    heads: vec4u,                // of each; then the first quad
    q: vec2u,
    k: vec2u,
    v: vec2u,
}

@group(0) @binding({{ first_input }}) var<storage, read> q: array<f32>; // [rows, heads × HEAD_SIZE]
@group(0) @binding({{ first_input + 1 }}) var<storage, read> k: array<f32>; // [rows, kv_heads × HEAD_SIZE]
@group(0) @binding({{ first_input + 2 }}) var<storage, read> v: array<f32>; // [rows, kv_heads × HEAD_SIZE]
@group(0) @binding({{ first_input + 3 }}) var<storage, read> constants: array<vec4u>;

#include "lib/constants.wgsl"
#include "lib/rope.wgsl"

const HEAD_SIZE = {{ size }}u;
const HEAD_QUADS = (HEAD_SIZE + 3u) / 4u;
const QUERY = 0u;
const KEY = 1u;
const VALUE = 2u;

struct Head {
    kind: u32,
    index: u32,
    row: u32,
}

// What one channel is made from, with its partner in the rotation. The norm's scale comes later.
struct Transform {
    channels: vec2u,
    weights: vec2f,
    pair: RopePair,
    is_inside: bool, // channels past the head's end are zero
}

fn norm_weight(kind: u32, channel: u32) -> f32 {
    let weight = params.staging.transforms[kind].w;
    return constant_value(select(weight + channel, 0u, weight == NONE));
}

// It only issues loads. `factors_of` waits for them.
fn transform_of(kind: u32, wanted: u32, may_rotate: bool) -> Transform {
    let channel = min(wanted, HEAD_SIZE - 1u);
    var pair = RopePair(channel, false, false, 0u, 0u);
    if (may_rotate) { pair = rope_pair(params.staging.transforms[kind].xyz, channel); }
    let weights = {{ "vec2(norm_weight(kind, channel), norm_weight(kind, pair.partner))" if norm else "vec2(1.0)" }};
    return Transform(vec2(channel, pair.partner), weights, pair, wanted < HEAD_SIZE);
}

fn factors_of(kind: u32, token: u32, transform: Transform) -> vec2f {
    let described = params.staging.transforms[kind];
    return select(transform.weights, vec2(1.0), described.w == NONE) * rotation(described.xyz, token, transform.pair);
}

// A channel and its partner, as they come from the projection.
fn raw_pair(head: Head, transform: Transform) -> vec2f {
    let columns = head.index * HEAD_SIZE + transform.channels;
    var pair: vec2f;
#for input in ["q", "k", "v"]
    {{ ["if (head.kind == QUERY)", "else if (head.kind == KEY)", "else"][loop.index0] }} {
        let start = cell(params.staging.{{ input }}, head.row, 0u);
        pair = vec2({{ input }}[start + columns.x], {{ input }}[start + columns.y]);
    }
#endfor
    return pair;
}

// The channel's new value, and the square of its old one.
fn transformed(pair: vec2f, factors: vec2f, transform: Transform) -> vec2f {
    return select(vec2(0.0), vec2(dot(pair, factors), pair.x * pair.x), transform.is_inside);
}

// What is left to multiply a head by, given all its squares.
fn head_scale(kind: u32, squares: f32) -> f32 {
    let scale = select(1.0, params.staging.epsilons.w, kind == QUERY);
    if (params.staging.transforms[kind].w == NONE) { return scale; }
    return scale * inverseSqrt(squares / f32(HEAD_SIZE) + params.staging.epsilons[kind]);
}

#if kv == "F16"
// A finite value stays finite, and a non-finite one stays visible.
fn to_cache(quad: vec4f) -> Cached {
    let bounded = clamp(quad, vec4(-65504.0), vec4(65504.0));
    return select(vec2(0x7e007e00u), pack_quad(bounded), all(are_finite(quad)));
}
#elif kv == "F32"
fn to_cache(quad: vec4f) -> Cached { return quad; }
#endif
