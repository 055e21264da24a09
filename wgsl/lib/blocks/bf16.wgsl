// Fields: 4 × 16 bytes of values.

fn bf16_quad(words: vec2u) -> vec4f {
    return bitcast<vec4f>(vec4(words.x << 16u, words.x & 0xffff0000u, words.y << 16u, words.y & 0xffff0000u));
}

fn load_bf16(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 64u);
    return stored(field16(record + 32u * at.half, at.lane), field16(record + 32u * at.half + 16u, at.lane));
}

fn decode_bf16(fields: Stored, at: HalfAt) -> Half {
    let values = mat4x4f(bf16_quad(fields.first.xy), bf16_quad(fields.first.zw), bf16_quad(fields.second.xy), bf16_quad(fields.second.zw));
    return Half(values, 1.0, 0.0);
}
