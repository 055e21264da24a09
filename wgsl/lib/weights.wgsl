// Repacked weights, in `weights: array<vec4u>`, and the decoders of the types in `dtypes`.
//
// A matrix is tiles of 16 rows. A tile is one record for each block of columns, and a record holds each field
// of the block for all 16 rows side by side. So a field that starts `n` bytes into a block starts `n` vectors
// into the record, and threads on neighbouring rows read neighbouring bytes.

const TILE_ROWS = 16u;

// 32 consecutive weights of one row. Each half of 16 is codes * scale + offset.
struct Unit {
    low: mat4x4f,
    high: mat4x4f,
    scale: vec2f,
    offset: vec2f,
}

struct UnitAt {
    matrix: u32,
    tile: u32,
    lane: u32, // the row within the tile
    unit: u32,
}

fn unit_count() -> u32 { return (params.columns + 31u) / 32u; }

fn record_of(at: UnitAt, block_units: u32, block_bytes: u32) -> u32 {
    return at.matrix + (at.tile * (unit_count() / block_units) + at.unit / block_units) * block_bytes;
}

fn field16(start: u32, lane: u32) -> vec4u { return weights[start + lane]; }
fn field4(start: u32, lane: u32) -> u32 { return weights[start + lane / 4u][lane % 4u]; }
// The field is in the low half.
fn field2(start: u32, lane: u32) -> u32 { return field4(start, lane / 2u) >> (lane % 2u * 16u); }

// Sixteen bytes, each divided by 255. The zero point is applied afterwards, in the offset.
fn unorm_bytes(words: vec4u) -> mat4x4f {
    return mat4x4f(unpack4x8unorm(words.x), unpack4x8unorm(words.y), unpack4x8unorm(words.z), unpack4x8unorm(words.w));
}

fn byte_unit(low: vec4u, high: vec4u, scale: vec2f, offset: vec2f) -> Unit {
    return Unit(unorm_bytes(low), unorm_bytes(high), 255.0 * scale, offset);
}

fn low_nibbles(words: vec4u) -> vec4u { return words & vec4(0x0f0f0f0fu); }
fn high_nibbles(words: vec4u) -> vec4u { return (words >> vec4(4u)) & vec4(0x0f0f0f0fu); }

// One further bit of each of 16 codes, moved to bit 4. Bit `8 * byte + word` belongs to that byte of that word.
fn fifth_bits(bits: u32) -> vec4u { return (vec4(bits) << vec4(4u, 3u, 2u, 1u)) & vec4(0x10101010u); }

// The scale and offset of a unit of Q4_K or Q5_K, from 8 fields of (scale, minimum) and the block's two factors.
fn k_scale_and_offset(start: u32, at: UnitAt) -> vec2f {
    let pair = field2(start + at.unit % 8u * 2u, at.lane);
    return unpack2x16float(field4(start + 16u, at.lane)) * vec2(f32(pair & 0xffu), -f32((pair >> 8u) & 0xffu));
}

#for dtype in dtypes
#include "lib/blocks/" ~ dtype ~ ".wgsl"
#endfor

fn unit_values(codes: mat4x4f, scale: f32, offset: f32) -> mat4x4f {
    return codes * scale + mat4x4f(vec4(offset), vec4(offset), vec4(offset), vec4(offset));
}
