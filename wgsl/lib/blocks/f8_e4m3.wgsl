// Fields: 2 × 16 bytes of values.

// Bytes 0 and 2 as f16, which makes them 256 times too small. Only the largest magnitude is a NaN.
fn e4m3_pair(word: u32) -> vec2f {
    let magnitudes = word & 0x007f007fu;
    let are_nan = (magnitudes + 0x00010001u) & 0x00800080u;
    return unpack_halves(((word & 0x00800080u) << 8u) | ((magnitudes | are_nan) << 7u));
}

fn e4m3_quad(word: u32) -> vec4f { return vec4(e4m3_pair(word), e4m3_pair(word >> 8u)).xzyw; }

fn load_f8_e4m3(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 32u);
    return stored(field16(record + 16u * at.half, at.lane), vec4u());
}

fn decode_f8_e4m3(fields: Stored, at: HalfAt) -> Half {
    return Half(mat4x4f({% for q in range(4) %}e4m3_quad(fields.first[{{ q }}]), {% endfor %}), 256.0, 0.0);
}
