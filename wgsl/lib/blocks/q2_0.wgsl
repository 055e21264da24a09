// Fields: 2 × 8 bytes of bit pairs, then an f16 scale.

fn load_q2_0(at: HalfAt) -> Stored {
    let record = record_of(at, 2u, 18u);
    let part = at.unit % 2u;
    let words = vec4(
        word8(record + part * 8u, at.lane, at.half),
        word2(record + 16u, at.lane),
        0u,
        0u,
    );
    return stored(vec4u(), words);
}

fn codes_q2_0(fields: Stored, at: HalfAt) -> Codes {
    return centered(pair_plane(fields.second.x), f16_field(fields.second.y, at.lane), 1u);
}
