// Fields: 8 × 8 bytes of bit pairs, 8 × 4 bytes of third bits, 8 × two signed scales, then their f16 factor.

fn load_q3_k(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 114u);
    let part = at.unit % 8u;
    let words = vec4(
        word8(record + part * 8u, at.lane, at.half),
        field4(record + 64u + part * 4u, at.lane),
        word2(record + 96u + part * 2u, at.lane),
        word2(record + 112u, at.lane),
    );
    return stored(vec4u(), words);
}

fn codes_q3_k(fields: Stored, at: HalfAt) -> Codes {
    let scale = f16_field(fields.second.w, at.lane) * signed_byte(field2(fields.second.z, at.lane), at.half);
    return centered(pair_plane(fields.second.x) | bit_plane(fields.second.y >> (4u * at.half), 2u), scale, 4u);
}
