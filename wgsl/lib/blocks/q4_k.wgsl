// Fields: 8 × 16 bytes of nibbles, 8 × (scale, minimum), then their two f16 factors.

fn load_q4_k(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 148u);
    let part = at.unit % 8u;
    let words = vec4(
        word2(record + 128u + part * 2u, at.lane),
        field4(record + 144u, at.lane),
        0u,
        0u,
    );
    return stored(field16(record + part * 16u, at.lane), words);
}

fn codes_q4_k(fields: Stored, at: HalfAt) -> Codes {
    let affine = k_scale_and_minimum(field2(fields.second.x, at.lane), fields.second.y);
    return above_minimum(nibbles(fields.first, at.half), affine);
}
