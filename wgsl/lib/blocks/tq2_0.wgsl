// Fields: 8 × 8 bytes of bit pairs, then an f16 scale.

fn decode_tq2_0(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 66u);
    let pairs = field8(record + at.unit % 8u * 8u, at.lane);
    let scale = vec2(half_field(record + 64u, at.lane));
    return byte_unit(pair_plane(pairs.x), pair_plane(pairs.y), scale, -scale);
}
