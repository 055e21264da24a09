// Fields: 4 × 16 bytes of values.

fn load_f16(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 64u);
    return stored(field16(record + 32u * at.half, at.lane), field16(record + 32u * at.half + 16u, at.lane));
}

fn decode_f16(fields: Stored, at: HalfAt) -> Half {
    let values = mat4x4f(unpack_quad(fields.first.xy), unpack_quad(fields.first.zw), unpack_quad(fields.second.xy), unpack_quad(fields.second.zw));
    return Half(values, 1.0, 0.0);
}
