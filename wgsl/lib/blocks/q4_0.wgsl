// Fields: an f16 scale, then 16 bytes of nibbles.

fn load_q4_0(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 18u);
    return stored(field16(record + 2u, at.lane), vec4(word2(record, at.lane), 0u, 0u, 0u));
}

fn codes_q4_0(fields: Stored, at: HalfAt) -> Codes {
    return centered(nibbles(fields.first, at.half), f16_field(fields.second.x, at.lane), 8u);
}
