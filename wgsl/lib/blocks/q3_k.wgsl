// Fields: 8 × 8 bytes of bit pairs, 8 × 4 bytes of third bits, 8 × two signed scales, then their f16 factor.

fn decode_q3_k(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 114u);
    let part = at.unit % 8u;
    let pairs = field8(record + part * 8u, at.lane);
    let bits = field4(record + 64u + part * 4u, at.lane);
    let scale = half_field(record + 112u, at.lane) * signed_pair(field2(record + 96u + part * 2u, at.lane));
    let low = pair_plane(pairs.x) | bit_plane(bits, 2u);
    return byte_unit(low, pair_plane(pairs.y) | bit_plane(bits >> 4u, 2u), scale, -4.0 * scale);
}
