// Fields: an f16 factor, 8 × eight indices, then 8 × (four times seven signs, and a scale).

fn decode_iq3_xxs(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 98u);
    let part = at.unit % 8u;
    let indices = field8(record + 2u + part * 8u, at.lane);
    let rest = field4(record + 66u + part * 4u, at.lane);
    let signs = with_parity(vec4(rest) >> vec4(0u, 7u, 14u, 21u));
    let scale = 0.25 * half_field(record, at.lane) * odd(vec2(rest >> 28u));
    return signed_unit(entries4(IQ3XXS, bytes_of(indices.x)), entries4(IQ3XXS, bytes_of(indices.y)), signs, scale);
}
