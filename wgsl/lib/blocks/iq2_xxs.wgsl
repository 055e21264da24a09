// Fields: an f16 factor, then 8 × (four indices; four times seven signs, and a scale).

fn load_iq2_xxs(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 66u);
    let part = at.unit % 8u;
    let words = vec4(
        word2(record, at.lane),
        word8(record + 2u + part * 8u, at.lane, 0u),
        word8(record + 2u + part * 8u, at.lane, 1u),
        0u,
    );
    return stored(vec4u(), words);
}

fn codes_iq2_xxs(fields: Stored, at: HalfAt) -> Codes {
    let indices = byte_pair(fields.second.y, at.half);
    let rest = fields.second.z;
    return iq2_codes(IQ2XXS, indices, seven_signs(rest, at.half), f16_field(fields.second.x, at.lane), rest >> 28u);
}
