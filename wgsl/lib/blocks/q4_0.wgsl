// Fields: 16 bytes of nibbles, then an f16 scale.

fn decode_q4_0(at: UnitAt) -> Unit {
    let record = record_of(at, 1u, 18u);
    let codes = field16(record, at.lane);
    let scale = unpack2x16float(field2(record + 16u, at.lane)).xx;
    return byte_unit(low_nibbles(codes), high_nibbles(codes), scale, -8.0 * scale);
}
