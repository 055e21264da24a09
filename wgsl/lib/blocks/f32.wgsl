// Fields: 8 × 16 bytes of values.

fn f32_values(start: u32, lane: u32) -> mat4x4f {
    return mat4x4f(
        bitcast<vec4f>(field16(start, lane)),
        bitcast<vec4f>(field16(start + 16u, lane)),
        bitcast<vec4f>(field16(start + 32u, lane)),
        bitcast<vec4f>(field16(start + 48u, lane)),
    );
}

fn decode_f32(at: UnitAt) -> Unit {
    let record = record_of(at, 1u, 128u);
    return Unit(f32_values(record, at.lane), f32_values(record + 64u, at.lane), vec2(1.0), vec2(0.0));
}
