// Fields: an f16 factor, 8 × eight indices, then 8 × (four times seven signs, and a scale).

fn load_iq3_xxs(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 98u);
    let part = at.unit % 8u;
    let words = vec4(
        word2(record, at.lane),
        word8(record + 2u + part * 8u, at.lane, at.half),
        field4(record + 66u + part * 4u, at.lane),
        0u,
    );
    return stored(vec4u(), words);
}

fn codes_iq3_xxs(fields: Stored, at: HalfAt) -> Codes {
    let rest = fields.second.z;
    let scale = 0.25 * f16_field(fields.second.x, at.lane) * odd(rest >> 28u);
    return with_signs(entries4(IQ3XXS, bytes_of(fields.second.y)), seven_signs(rest, at.half), scale);
}
