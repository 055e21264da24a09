// Fields: an exponent, then 16 bytes of E2M1 nibbles.

fn load_mxfp4(at: HalfAt) -> Stored {
    let record = record_of(at, 1u, 17u);
    return stored(field16(record + 1u, at.lane), vec4(word1(record, at.lane), 0u, 0u, 0u));
}

fn codes_mxfp4(fields: Stored, at: HalfAt) -> Codes {
    let scale = 0.5 * bitcast<f32>((field1(fields.second.x, at.lane) & 255u) << 23u);
    return centered(fp4_levels(nibbles(fields.first, at.half)), scale, 16u);
}
