// Fields: 8 × four indices, 8 × their top nibbles, then four 16-bit words of 3-bit scales, each topped by a nibble of
// their f16 factor.

fn load_iq1_m(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 56u);
    let part = at.unit % 8u;
    let scales = vec4(word8(record + 48u, at.lane, 0u), word8(record + 48u, at.lane, 1u), 0u, 0u);
    return stored(scales, vec4(field4(record + part * 4u, at.lane), word2(record + 32u + part * 2u, at.lane), 0u, 0u));
}

fn codes_iq1_m(fields: Stored, at: HalfAt) -> Codes {
    let part = at.unit % 8u;
    let words = fields.first.xy;
    let tops = (words.xxyy >> vec4(12u, 24u, 4u, 16u)) & vec4(0xfu, 0xf0u, 0xf00u, 0xf000u);
    let factor = unpack_halves(tops.x | tops.y | tops.z | tops.w).x;
    let scale = select(words.x, words.y, part >= 4u) >> ((part & 2u) * 8u + part % 2u * 6u + 3u * at.half);
    let high = vec2(field2(fields.second.y, at.lane) >> (8u * at.half)) >> vec2(0u, 4u);
    return iq1_codes(byte_pair(fields.second.x, at.half), high, factor * odd(scale & 7u));
}
