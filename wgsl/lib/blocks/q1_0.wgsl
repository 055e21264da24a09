// Fields: 4 × 4 bytes of signs, then an f16 scale.

fn decode_q1_0(at: UnitAt) -> Unit {
    let record = record_of(at, 4u, 18u);
    let bits = field4(record + at.unit % 4u * 4u, at.lane);
    let scale = vec2(half_field(record + 16u, at.lane));
    return byte_unit(bit_plane(bits, 0u), bit_plane(bits >> 4u, 0u), 2.0 * scale, -scale);
}
