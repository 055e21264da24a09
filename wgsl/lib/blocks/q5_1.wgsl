// Fields: 16 bytes of nibbles, 4 bytes of fifth bits, then an f16 scale and offset.

fn load_q5_1(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 24u);
    let words = vec4(
        field4(record + 16u, at.lane),
        field4(record + 20u, at.lane),
        0u,
        0u,
    );
    return stored(field16(record, at.lane), words);
}

fn codes_q5_1(fields: Stored, at: HalfAt) -> Codes {
    return above_minimum(five_bits(fields.first, fields.second.x, at.half), unpack_halves(fields.second.y));
}
