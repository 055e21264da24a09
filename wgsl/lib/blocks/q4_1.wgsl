// Fields: an f16 scale and offset, then 16 bytes of nibbles.

fn load_q4_1(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 20u);
    return stored(field16(record + 4u, at.lane), vec4(field4(record, at.lane), 0u, 0u, 0u));
}

fn codes_q4_1(fields: Stored, at: HalfAt) -> Codes {
    return above_minimum(nibbles(fields.first, at.half), unpack_halves(fields.second.x));
}
