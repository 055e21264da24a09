// Fields: 8 × 16 bytes of nibbles, 8 × 8 bytes of top bit pairs, 8 × two signed scales, then their f16 factor.

// `pair_plane`, moved above the nibble.
fn q6_k_top_bits(bits: u32) -> vec4u { return vec4(bits << 4u, bits << 2u, bits, bits >> 2u) & (48u * BYTE_ONES); }

fn decode_q6_k(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 210u);
    let part = at.unit % 8u;
    let codes = field16(record + part * 16u, at.lane);
    let pairs = field8(record + 128u + part * 8u, at.lane);
    let scale = half_field(record + 208u, at.lane) * signed_pair(field2(record + 192u + part * 2u, at.lane));
    let low = low_nibbles(codes) | q6_k_top_bits(pairs.x);
    return byte_unit(low, high_nibbles(codes) | q6_k_top_bits(pairs.y), scale, -32.0 * scale);
}
