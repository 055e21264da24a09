// Fields: 2 × 16 bytes of codes plus 128, then an f16 scale.

fn decode_q8_0(at: UnitAt) -> Unit {
    let record = record_of(at, 1u, 34u);
    let scale = vec2(half_field(record + 32u, at.lane));
    return byte_unit(field16(record, at.lane), field16(record + 16u, at.lane), scale, -128.0 * scale);
}
