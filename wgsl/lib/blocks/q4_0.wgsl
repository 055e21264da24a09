// Fields: an f16 scale, then 16 bytes of nibbles.

fn decode_q4_0(at: UnitAt) -> Unit {
    let record = record_of(at, 1u, 18u);
    let codes = field16(record + 2u, at.lane);
    let scale = vec2(half_field(record, at.lane));
    return byte_unit(low_nibbles(codes), high_nibbles(codes), scale, -8.0 * scale);
}
