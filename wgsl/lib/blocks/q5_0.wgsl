// Fields: 16 bytes of nibbles, 4 bytes of fifth bits, then an f16 scale.

fn load_q5_0(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 22u);
    let words = vec4(
        field4(record + 16u, at.lane),
        word2(record + 20u, at.lane),
        0u,
        0u,
    );
    return stored(field16(record, at.lane), words);
}

fn codes_q5_0(fields: Stored, at: HalfAt) -> Codes {
    return centered(five_bits(fields.first, fields.second.x, at.half), f16_field(fields.second.y, at.lane), 16u);
}
