// Fields: an f16 factor, 8 × four (9-bit index, seven signs), then 8 × two scales.

fn decode_iq2_xs(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 74u);
    let part = at.unit % 8u;
    let shorts = field8(record + 2u + part * 8u, at.lane).xxyy >> vec4(0u, 16u, 0u, 16u);
    let signs = with_parity(shorts >> vec4(9u));
    return iq2_unit(IQ2XS, shorts & vec4(511u), signs, half_field(record, at.lane), field1(record + 66u + part, at.lane));
}
