// The steps that block decoders share. Sixteen codes travel as the bytes of a vec4u.

const BYTE_ONES = vec4(0x01010101u);

// The weights are `(bytes - zero) * scale + minimum`. No type has both a zero and a minimum.
struct Codes {
    bytes: vec4u,
    scale: f32,
    zero: u32,
    minimum: f32,
}

fn centered(bytes: vec4u, scale: f32, zero: u32) -> Codes { return Codes(bytes, scale, zero, 0.0); }
fn above_minimum(bytes: vec4u, scale_and_minimum: vec2f) -> Codes { return Codes(bytes, scale_and_minimum.x, 0u, scale_and_minimum.y); }

fn bytes_of(word: u32) -> vec4u { return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u); }

// `byte_values` gives each byte divided by BYTE_SCALE. Metal has an instruction for `unpack4x8unorm`. Elsewhere it
// costs a multiplication on top of converting the byte.
#if unorm is defined
const BYTE_SCALE = 255.0;
fn byte_values(word: u32) -> vec4f { return unpack4x8unorm(word); }
#else
const BYTE_SCALE = 1.0;
fn byte_values(word: u32) -> vec4f { return vec4f(bytes_of(word)); }
#endif

// The zero point is applied afterwards, in the offset.
fn widened(codes: Codes) -> Half {
    let values = mat4x4f({% for q in range(4) %}byte_values(codes.bytes[{{ q }}]), {% endfor %});
    return Half(values, BYTE_SCALE * codes.scale, select(-f32(codes.zero) * codes.scale, codes.minimum, codes.zero == 0u));
}

// For values that are whole numbers from -127 to 127.
fn whole_codes(half: Half) -> Codes {
    let signed_bytes = vec4({% for q in range(4) %}pack4x8snorm(half.values[{{ q }}] / 127.0), {% endfor %});
    return centered(signed_bytes ^ (128u * BYTE_ONES), half.scale, 128u);
}

// The low nibbles are the first half of a unit.
fn nibbles(words: vec4u, half: u32) -> vec4u { return (words >> vec4(4u * half)) & (15u * BYTE_ONES); }

// One bit of each code, moved to bit `to`. Bit `8 * byte + word` belongs to that byte of that word.
fn bit_plane(bits: u32, to: u32) -> vec4u { return ((vec4(bits) >> vec4(0u, 1u, 2u, 3u)) & BYTE_ONES) << vec4(to); }
// The same for bit 4, with one shift fewer.
fn fifth_bits(bits: u32) -> vec4u { return (vec4(bits) << vec4(4u, 3u, 2u, 1u)) & (16u * BYTE_ONES); }

// Five-bit codes, from 16 bytes of nibbles and a word of fifth bits.
fn five_bits(words: vec4u, bits: u32, half: u32) -> vec4u { return nibbles(words, half) | fifth_bits(bits >> (4u * half)); }

// Two bits of each code. Bits `8 * byte + 2 * word` and the next belong to that byte of that word.
fn pair_plane(bits: u32) -> vec4u { return (vec4(bits) >> vec4(0u, 2u, 4u, 6u)) & (3u * BYTE_ONES); }

fn signed_byte(bytes: u32, index: u32) -> f32 { return f32(bitcast<i32>(bytes << (24u - 8u * index)) >> 24u); }

// The scale and minimum of a unit of Q4_K or Q5_K, from a byte of each and the block's two factors.
fn k_scale_and_minimum(pair: u32, factors: u32) -> vec2f {
    return unpack_halves(factors) * vec2(f32(pair & 0xffu), -f32((pair >> 8u) & 0xffu));
}

// IQ4's 16 levels are this polynomial of the code over 255, rounded. It is never more than 0.44 off, and reads no table.
fn iq4_quad(word: u32) -> vec4f {
    const STEP = BYTE_SCALE / 255.0;
    const TERMS = vec4(6706187.0, 515455.9, -89209.56, 6164.327) * vec4(STEP * STEP * STEP, STEP * STEP, STEP, 1.0) * STEP;
    let x = byte_values(word);
    return round((((TERMS.x * x + TERMS.y) * x + TERMS.z) * x + TERMS.w) * x - 126.567);
}

fn iq4_half(codes: vec4u, scale: f32) -> Half {
    return Half(mat4x4f(iq4_quad(codes.x), iq4_quad(codes.y), iq4_quad(codes.z), iq4_quad(codes.w)), scale, 0.0);
}

// Twice the value of each E2M1 code, plus 16. The magnitudes are 0 to 4, then 6, 8 and 12.
fn fp4_levels(codes: vec4u) -> vec4u {
    let above_four = codes & (3u * ((codes >> vec4(2u)) & BYTE_ONES));
    let magnitude = (codes & (7u * BYTE_ONES)) + above_four + (above_four & (above_four << vec4(1u)));
    let negative = (codes >> vec4(3u)) & BYTE_ONES;
    return ((magnitude | (16u * BYTE_ONES)) ^ (31u * negative)) + negative;
}
