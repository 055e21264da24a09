// Fields: 2 × two unsigned E4M3 scales, then 2 × 16 bytes of E2M1 nibbles, 8 bytes for each scale.

fn load_nvfp4(at: HalfAt) -> Stored {
    let record = record_of(at, 2u, 36u);
    let part = at.unit % 2u;
    let words = vec4(
        word2(record + part * 2u, at.lane),
        0u,
        0u,
        0u,
    );
    return stored(field16(record + 4u + part * 16u, at.lane), words);
}

fn codes_nvfp4(fields: Stored, at: HalfAt) -> Codes {
    let words = select(fields.first.xy, fields.first.zw, at.half == 1u);
    let byte = (field2(fields.second.x, at.lane) >> (8u * at.half)) & 255u;
    // As an f16 it is 256 times too small, and the levels are doubled. ggml reads the pattern of a NaN as zero.
    let scale = 128.0 * unpack_halves(select(byte & 127u, 0u, byte == 127u) << 7u).x;
    return centered(fp4_levels(nibbles(vec4(words, words >> vec2(4u)), 0u)), scale, 16u);
}
