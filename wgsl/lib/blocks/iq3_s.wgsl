// Fields: an f16 factor, 8 × eight indices, 8 × their ninth bits, 8 × 32 signs, then the nibbles of 8 scales.

fn decode_iq3_s(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 110u);
    let part = at.unit % 8u;
    let indices = field8(record + 2u + part * 8u, at.lane);
    let tops = vec4(field1(record + 66u + part, at.lane));
    let low = entries4(IQ3S, bytes_of(indices.x) | ((tops << vec4(8u, 7u, 6u, 5u)) & vec4(256u)));
    let high = entries4(IQ3S, bytes_of(indices.y) | ((tops << vec4(4u, 3u, 2u, 1u)) & vec4(256u)));
    let scale = half_field(record, at.lane) * odd(vec2((field4(record + 106u, at.lane) >> (4u * part)) & 15u));
    return signed_unit(low, high, bytes_of(field4(record + 74u + part * 4u, at.lane)), scale);
}
