// Repacked weights, in `weights: array<vec4u>`, and the decoders of the types in `dtypes`.
//
// A matrix is tiles of 16 rows. A tile is one record for each block of columns, and a record holds each field
// of the block for all 16 rows side by side. So a field that starts `n` bytes into a block starts `n` vectors
// into the record, and threads on neighbouring rows read neighbouring bytes.
//
// A "unit" is 32 consecutive weights of one row, and is decoded a half at a time. `load_<type>` only reads a half's
// fields, so that a kernel can do other work before `decode_<type>` has to wait for them.

#include "lib/halves.wgsl"

const TILE_ROWS = 16u;

struct HalfAt {
    matrix: u32,
    tile: u32,
    // The row within the tile is `4 * lane.x + lane.y`. A thread that takes four rows gives `y` as a constant, and
    // the compiler then reads their small fields together.
    lane: vec2u,
    unit: u32,
    half: u32,
}

// Most types fill only the first two.
struct Stored {
    first: vec4u,
    second: vec4u,
    third: vec4u,
    fourth: vec4u,
}

// The weights are `values * scale + offset`.
struct Half {
    values: mat4x4f,
    scale: f32,
    offset: f32,
}

fn lane_of(row: u32) -> vec2u { return vec2(row % TILE_ROWS / 4u, row % 4u); }

fn stored(first: vec4u, second: vec4u) -> Stored { return Stored(first, second, vec4u(), vec4u()); }

fn unit_count() -> u32 { return (params.columns + 31u) / 32u; }

fn record_of(at: HalfAt, block_units: u32, block_bytes: u32) -> u32 {
    return at.matrix + (at.tile * (unit_count() / block_units) + at.unit / block_units) * block_bytes;
}

// A kernel that binds several buffers defines `shard_vector`.
#macro vector(at)
{{ "shard_vector(" ~ at ~ ")" if shards is defined else "weights[" ~ at ~ "]" }}
{%- endmacro %}

// In a field of 16 bytes each half of the tile has a cache line, within which the rows are ordered by `lane.y`.
fn field16(start: u32, lane: vec2u) -> vec4u { return {{ vector("start + lane.x / 2u * 8u + lane.x % 2u + 2u * lane.y") }}; }
// One word of a field of 8 bytes.
fn word8(start: u32, lane: vec2u, word: u32) -> u32 { return {{ vector("start + 2u * lane.x + lane.y / 2u") }}[lane.y % 2u * 2u + word]; }
fn field4(start: u32, lane: vec2u) -> u32 { return {{ vector("start + lane.x") }}[lane.y]; }
// The word that holds a field of two bytes, or of one.
fn word2(start: u32, lane: vec2u) -> u32 { return {{ vector("start + lane.x / 2u") }}[lane.x % 2u * 2u + lane.y / 2u]; }
fn word1(start: u32, lane: vec2u) -> u32 { return {{ vector("start") }}[lane.x]; }
// These two take the field from that word. They leave it in the low bits, under those of other rows.
fn field2(word: u32, lane: vec2u) -> u32 { return word >> (lane.y % 2u * 16u); }
fn field1(word: u32, lane: vec2u) -> u32 { return word >> (lane.y * 8u); }

fn f16_field(word: u32, lane: vec2u) -> f32 { return unpack_halves(field2(word, lane)).x; }

#include "lib/codes.wgsl"
#if dtypes | select("in", codebook_types) | list
#include "lib/codebooks.wgsl"
#endif
#for dtype in dtypes
#include "lib/blocks/" ~ dtype ~ ".wgsl"

#if dtype in ["iq4_nl", "iq4_xs"]
fn codes_{{ dtype }}(fields: Stored, at: HalfAt) -> Codes { return whole_codes(decode_{{ dtype }}(fields, at)); }
#elif dtype not in float_types
fn decode_{{ dtype }}(fields: Stored, at: HalfAt) -> Half { return widened(codes_{{ dtype }}(fields, at)); }
#endif
fn read_{{ dtype }}(at: HalfAt) -> Half { return decode_{{ dtype }}(load_{{ dtype }}(at), at); }
#endfor

fn weights_of(half: Half) -> mat4x4f {
    return mat4x4f({% for q in range(4) %}fma(half.values[{{ q }}], vec4(half.scale), vec4(half.offset)), {% endfor %});
}
