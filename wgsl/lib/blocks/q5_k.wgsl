// Fields: 8 × 16 bytes of nibbles, 8 × 4 bytes of fifth bits, 8 × (scale, minimum), then their two f16 factors.

fn decode_q5_k(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 180u);
    let codes = field16(record + at.unit % 8u * 16u, at.lane);
    let bits = field4(record + 128u + at.unit % 8u * 4u, at.lane);
    let affine = k_scale_and_offset(record + 160u, at);
    let low = low_nibbles(codes) | fifth_bits(bits);
    return byte_unit(low, high_nibbles(codes) | fifth_bits(bits >> 4u), affine.xx, affine.yy);
}
