// Fields: an f16 factor, 8 × four indices, then 8 × (their top three bits, a 3-bit scale, the sign of the shift).

fn decode_iq1_s(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 50u);
    let part = at.unit % 8u;
    let rest = field2(record + 34u + part * 2u, at.lane);
    let high = ((vec4(rest) >> vec4(0u, 3u, 6u, 9u)) & vec4(7u)) | vec4((rest >> 12u) & 8u);
    let scale = half_field(record, at.lane) * odd(vec2((rest >> 12u) & 7u));
    return iq1_unit(field4(record + 2u + part * 4u, at.lane), high, scale);
}
