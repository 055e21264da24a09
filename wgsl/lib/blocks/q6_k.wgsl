// Fields: 8 × 16 bytes of nibbles, 8 × 8 bytes of top bit pairs, 8 × two signed scales, then their f16 factor.

// `pair_plane`, moved above the nibble.
fn q6_k_top_bits(bits: u32) -> vec4u { return vec4(bits << 4u, bits << 2u, bits, bits >> 2u) & (48u * BYTE_ONES); }

fn load_q6_k(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 210u);
    let part = at.unit % 8u;
    let words = vec4(
        word8(record + 128u + part * 8u, at.lane, at.half),
        word2(record + 192u + part * 2u, at.lane),
        word2(record + 208u, at.lane),
        0u,
    );
    return stored(field16(record + part * 16u, at.lane), words);
}

fn codes_q6_k(fields: Stored, at: HalfAt) -> Codes {
    let scale = f16_field(fields.second.z, at.lane) * signed_byte(field2(fields.second.y, at.lane), at.half);
    return centered(nibbles(fields.first, at.half) | q6_k_top_bits(fields.second.x), scale, 32u);
}
