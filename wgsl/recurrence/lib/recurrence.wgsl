// What the kernels of a recurrence share. `graph/recurrence.rs` states each rule.
#include "lib/batch.wgsl"

struct Params {
    out: vec2u,
    heads: u32,
    slot_size: u32, // the matrices start each slot, as [head][key channel][value channel]
    // For queries, keys and values: head h reads their head `h / repeats % counts`.
    repeats: vec4u,
    counts: vec4u,
    scale: f32,
    l2_epsilon: f32,
    bypass: u32, // RWKV-7's bonus, or Mamba-2's skip
    norm_epsilon: f32,
    norm_weight: u32,
    norm_bias: u32,
    norm_length: u32,
    leaves: array<vec4u, {{ leaves }}>,
}

const HEAD_SIZE = {{ head_size }}u;
const QUADS = HEAD_SIZE / 4u;
const KEY_SIZE = {{ key_size }}u;
const KEY_QUADS = KEY_SIZE / 4u;
const SIZES = vec3(KEY_SIZE, KEY_SIZE, HEAD_SIZE);

fn matrix_start(slot: u32, head: u32) -> u32 { return slot * params.slot_size + head * KEY_SIZE * HEAD_SIZE; }

// Where a head's queries, keys and values start.
fn starts_of(head: u32) -> vec3u { return vec3(head) / params.repeats.xyz % params.counts.xyz * SIZES; }

// Whether it is the first head to read each of them.
fn owns(head: u32) -> vec3<bool> { return starts_of(head) / SIZES * params.repeats.xyz == vec3(head); }
