// Fields: 8 × 8 bytes of bit pairs, 8 × two bytes of (scale, minimum) nibbles, then their two f16 factors.

fn load_q2_k(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 84u);
    let part = at.unit % 8u;
    let words = vec4(
        word8(record + part * 8u, at.lane, at.half),
        word2(record + 64u + part * 2u, at.lane),
        field4(record + 80u, at.lane),
        0u,
    );
    return stored(vec4u(), words);
}

fn codes_q2_k(fields: Stored, at: HalfAt) -> Codes {
    let pair = vec2f((vec2(field2(fields.second.y, at.lane) >> (8u * at.half)) >> vec2(0u, 4u)) & vec2(15u));
    return above_minimum(pair_plane(fields.second.x), unpack_halves(fields.second.z) * vec2(pair.x, -pair.y));
}
