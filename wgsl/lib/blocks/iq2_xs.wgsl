// Fields: an f16 factor, 8 × four (9-bit index, seven signs), then 8 × two scales.

fn load_iq2_xs(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 74u);
    let part = at.unit % 8u;
    let words = vec4(
        word2(record, at.lane),
        word8(record + 2u + part * 8u, at.lane, at.half),
        word1(record + 66u + part, at.lane),
        0u,
    );
    return stored(vec4u(), words);
}

fn codes_iq2_xs(fields: Stored, at: HalfAt) -> Codes {
    let shorts = vec2(fields.second.y) >> vec2(0u, 16u);
    let scales = field1(fields.second.z, at.lane) >> (4u * at.half);
    return iq2_codes(IQ2XS, shorts & vec2(511u), with_parity(shorts >> vec2(9u)), f16_field(fields.second.x, at.lane), scales);
}
