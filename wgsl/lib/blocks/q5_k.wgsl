// Fields: 8 × 16 bytes of nibbles, 8 × 4 bytes of fifth bits, 8 × (scale, minimum), then their two f16 factors.

fn load_q5_k(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 180u);
    let part = at.unit % 8u;
    let words = vec4(
        field4(record + 128u + part * 4u, at.lane),
        word2(record + 160u + part * 2u, at.lane),
        field4(record + 176u, at.lane),
        0u,
    );
    return stored(field16(record + part * 16u, at.lane), words);
}

fn codes_q5_k(fields: Stored, at: HalfAt) -> Codes {
    let affine = k_scale_and_minimum(field2(fields.second.y, at.lane), fields.second.z);
    return above_minimum(five_bits(fields.first, fields.second.x, at.half), affine);
}
