// Fields: 8 × 16 bytes of values.

fn load_f32(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 128u);
    return Stored({% for q in range(4) %}field16(record + 64u * at.half + {{ 16 * q }}u, at.lane), {% endfor %});
}

fn decode_f32(fields: Stored, at: HalfAt) -> Half {
    let values = mat4x4f({% for field in ["first", "second", "third", "fourth"] %}bitcast<vec4f>(fields.{{ field }}), {% endfor %});
    return Half(values, 1.0, 0.0);
}
