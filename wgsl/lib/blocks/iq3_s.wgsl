// Fields: an f16 factor, 8 × eight indices, 8 × their ninth bits, 8 × 32 signs, then the nibbles of 8 scales.

fn load_iq3_s(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 110u);
    let part = at.unit % 8u;
    let words = vec4(
        word8(record + 2u + part * 8u, at.lane, at.half),
        word1(record + 66u + part, at.lane),
        field4(record + 74u + part * 4u, at.lane),
        field4(record + 106u, at.lane),
    );
    return stored(vec4(word2(record, at.lane), 0u, 0u, 0u), words);
}

fn codes_iq3_s(fields: Stored, at: HalfAt) -> Codes {
    let tops = (vec4(field1(fields.second.y, at.lane) >> (4u * at.half)) << vec4(8u, 7u, 6u, 5u)) & vec4(256u);
    let scale = f16_field(fields.first.x, at.lane) * odd((fields.second.w >> (at.unit % 8u * 4u)) & 15u);
    return with_signs(entries4(IQ3S, bytes_of(fields.second.x) | tops), byte_pair(fields.second.z, at.half), scale);
}
