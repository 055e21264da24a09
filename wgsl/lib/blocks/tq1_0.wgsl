// Fields: 3 × 16 bytes of five base-3 digits each, 4 bytes of four each, then an f16 scale.

// A byte holds its digits as a fraction of 256, so multiplying by 3 drops the first. Every other byte leaves room.
fn spaced_trits(words: vec4u, power: vec4u) -> vec4u {
    let spaced = vec4(0x00ff00ffu);
    return (3u * (((words & spaced) * power) & spaced)) & ~spaced;
}

fn trits(words: vec4u, power: vec4u) -> vec4u {
    return (spaced_trits(words, power) >> vec4(8u)) | spaced_trits(words >> vec4(8u), power);
}

// Five units take a digit each of the first 32 bytes. The rest take two digits of the next 16, then the last 4.
fn load_tq1_0(at: HalfAt) -> Stored {
    let record = record_of(at, 8u, 54u);
    let part = at.unit % 8u;
    let words = vec4(
        field4(record + 48u, at.lane),
        word2(record + 52u, at.lane),
        0u,
        0u,
    );
    return stored(field16(record + select(32u, 16u * at.half, part < 5u), at.lane), words);
}

fn codes_tq1_0(fields: Stored, at: HalfAt) -> Codes {
    let part = at.unit % 8u;
    let digit = select(2u * (part - 5u) + at.half, part, part < 5u);
    let is_last = digit == 5u;
    let words = select(fields.first, vec4(fields.second.x), is_last);
    let power = select((0x1b090301u >> (digit % 4u * 8u)) & 255u, 81u, digit == 4u);
    return centered(trits(words, select(vec4(power), vec4(1u, 3u, 9u, 27u), is_last)), f16_field(fields.second.y, at.lane), 1u);
}
