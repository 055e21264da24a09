// Fields: an f16 factor, 8 × four indices, 8 × 32 signs, 8 × the indices' top bit pairs, then 8 × two scales.

fn load_iq2_s(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 82u);
    let part = at.unit % 8u;
    let words = vec4(
        field4(record + 2u + part * 4u, at.lane),
        field4(record + 34u + part * 4u, at.lane),
        word1(record + 66u + part, at.lane),
        word1(record + 74u + part, at.lane),
    );
    return stored(vec4(word2(record, at.lane), 0u, 0u, 0u), words);
}

fn codes_iq2_s(fields: Stored, at: HalfAt) -> Codes {
    let tops = (vec2(field1(fields.second.z, at.lane) >> (4u * at.half)) << vec2(8u, 6u)) & vec2(0x300u);
    let indices = byte_pair(fields.second.x, at.half) | tops;
    let scales = field1(fields.second.w, at.lane) >> (4u * at.half);
    return iq2_codes(IQ2S, indices, byte_pair(fields.second.y, at.half), f16_field(fields.first.x, at.lane), scales);
}
