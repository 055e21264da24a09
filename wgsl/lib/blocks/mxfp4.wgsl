// Fields: an exponent, then 16 bytes of E2M1 nibbles.

fn decode_mxfp4(at: UnitAt) -> Unit {
    let record = record_of(at, 1u, 17u);
    let codes = field16(record + 1u, at.lane);
    let scale = vec2(0.5 * bitcast<f32>((field1(record, at.lane) & 255u) << 23u));
    return byte_unit(fp4_levels(low_nibbles(codes)), fp4_levels(high_nibbles(codes)), scale, -16.0 * scale);
}
