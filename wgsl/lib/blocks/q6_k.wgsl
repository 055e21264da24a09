// Fields: 8 × 16 bytes of nibbles, 16 × 4 bytes of top bit pairs, 8 × two signed scales, then their f16 factor.

// Bits `8 * byte + 2 * word` and the next belong to that byte of that word.
fn q6_k_top_bits(bits: u32) -> vec4u { return vec4(bits << 4u, bits << 2u, bits, bits >> 2u) & vec4(0x30303030u); }

fn decode_q6_k(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 210u);
    let part = at.unit % 8u;
    let codes = field16(record + part * 16u, at.lane);
    let low = low_nibbles(codes) | q6_k_top_bits(field4(record + 128u + part * 8u, at.lane));
    let high = high_nibbles(codes) | q6_k_top_bits(field4(record + 132u + part * 8u, at.lane));
    let pair = bitcast<i32>(field2(record + 192u + part * 2u, at.lane));
    let scales = vec2f(vec2(pair << 24u, pair << 16u) >> vec2(24u));
    let scale = unpack2x16float(field2(record + 208u, at.lane)).x * scales;
    return byte_unit(low, high, scale, -32.0 * scale);
}
