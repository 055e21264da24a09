// Fields: an f16 factor, 8 × four indices, then 8 × (their top three bits, a 3-bit scale, the sign of the shift).

fn load_iq1_s(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 50u);
    let part = at.unit % 8u;
    let words = vec4(
        word2(record, at.lane),
        field4(record + 2u + part * 4u, at.lane),
        word2(record + 34u + part * 2u, at.lane),
        0u,
    );
    return stored(vec4u(), words);
}

fn codes_iq1_s(fields: Stored, at: HalfAt) -> Codes {
    let rest = field2(fields.second.z, at.lane);
    let high = ((vec2(rest >> (6u * at.half)) >> vec2(0u, 3u)) & vec2(7u)) | vec2((rest >> 12u) & 8u);
    let scale = f16_field(fields.second.x, at.lane) * odd((rest >> 12u) & 7u);
    return iq1_codes(byte_pair(fields.second.y, at.half), high, scale);
}
