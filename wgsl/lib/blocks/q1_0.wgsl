// Fields: 4 × 4 bytes of signs, then an f16 scale.

fn load_q1_0(at: HalfAt) -> Stored {
    let record = record_of(at, 4u, 18u);
    let part = at.unit % 4u;
    return stored(vec4u(), vec4(field4(record + part * 4u, at.lane), word2(record + 16u, at.lane), 0u, 0u));
}

fn codes_q1_0(fields: Stored, at: HalfAt) -> Codes {
    return centered(bit_plane(fields.second.x >> (4u * at.half), 1u), f16_field(fields.second.y, at.lane), 1u);
}
