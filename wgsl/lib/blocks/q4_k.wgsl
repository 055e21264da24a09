// Fields: 8 × 16 bytes of nibbles, 8 × (scale, minimum), then their two f16 factors.

fn decode_q4_k(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 148u);
    let codes = field16(record + at.unit % 8u * 16u, at.lane);
    let affine = k_scale_and_offset(record + 128u, at);
    return byte_unit(low_nibbles(codes), high_nibbles(codes), affine.xx, affine.yy);
}
