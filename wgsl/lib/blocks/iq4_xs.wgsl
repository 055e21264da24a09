// Fields: an f16 factor with the top bit pairs of 8 scales, their low nibbles, then 8 × 16 bytes of nibbles.

fn load_iq4_xs(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 136u);
    let part = at.unit % 8u;
    let words = vec4(
        field4(record, at.lane),
        field4(record + 4u, at.lane),
        0u,
        0u,
    );
    return stored(field16(record + 8u + part * 16u, at.lane), words);
}

fn decode_iq4_xs(fields: Stored, at: HalfAt) -> Half {
    let part = at.unit % 8u;
    let head = fields.second.x;
    let scale = ((fields.second.y >> (4u * part)) & 15u) | ((head >> (12u + 2u * part)) & 48u);
    return iq4_half(nibbles(fields.first, at.half), unpack_halves(head).x * (f32(scale) - 32.0));
}
