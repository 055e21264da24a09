// Fields: 2 × 16 bytes of codes plus 128, then an f16 scale.

fn load_q8_0(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 34u);
    return stored(field16(record + 16u * at.half, at.lane), vec4(word2(record + 32u, at.lane), 0u, 0u, 0u));
}

fn codes_q8_0(fields: Stored, at: HalfAt) -> Codes {
    return centered(fields.first, f16_field(fields.second.x, at.lane), 128u);
}
