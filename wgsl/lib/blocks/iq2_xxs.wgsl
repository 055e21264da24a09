// Fields: an f16 factor, then 8 × (four indices; four times seven signs, and a scale).

fn decode_iq2_xxs(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 66u);
    let words = field8(record + 2u + at.unit % 8u * 8u, at.lane);
    let signs = with_parity(vec4(words.y) >> vec4(0u, 7u, 14u, 21u));
    return iq2_unit(IQ2XXS, bytes_of(words.x), signs, half_field(record, at.lane), (words.y >> 28u) * 0x11u);
}
