// Fields: 4 × 16 bytes of values.

fn bf16_quad(words: vec2u) -> vec4f {
    return bitcast<vec4f>(vec4(words.x << 16u, words.x & 0xffff0000u, words.y << 16u, words.y & 0xffff0000u));
}

fn bf16_values(start: u32, lane: u32) -> mat4x4f {
    let a = field16(start, lane);
    let b = field16(start + 16u, lane);
    return mat4x4f(bf16_quad(a.xy), bf16_quad(a.zw), bf16_quad(b.xy), bf16_quad(b.zw));
}

fn decode_bf16(at: UnitAt) -> Unit {
    let record = record_of(at, 1u, 64u);
    return Unit(bf16_values(record, at.lane), bf16_values(record + 32u, at.lane), vec2(1.0), vec2(0.0));
}
