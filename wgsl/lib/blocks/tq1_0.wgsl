// Fields: 3 × 16 bytes of five base-3 digits each, 4 bytes of four each, then an f16 scale.

// A byte holds its digits as a fraction of 256, so multiplying by 3 drops the first. Every other byte leaves room.
fn spaced_trits(words: vec4u, power: vec4u) -> vec4u {
    let spaced = vec4(0x00ff00ffu);
    return (3u * (((words & spaced) * power) & spaced)) & ~spaced;
}

fn trits(words: vec4u, power: vec4u) -> vec4u {
    return (spaced_trits(words, power) >> vec4(8u)) | spaced_trits(words >> vec4(8u), power);
}

fn decode_tq1_0(at: UnitAt) -> Unit {
    let record = record_of(at, 8u, 54u);
    let part = at.unit % 8u;
    // Five units take a digit each of the first 32 bytes. The rest take two digits of the next 16, then the last 4.
    let is_early = part < 5u;
    let digit = select(2u * (part - 5u), part, is_early);
    let low = field16(record + select(32u, 0u, is_early), at.lane);
    let high = select(field16(record + select(32u, 16u, is_early), at.lane), vec4(field4(record + 48u, at.lane)), part == 7u);
    let power = select((0x1b090301u >> (8u * digit)) & 255u, 81u, digit == 4u);
    let high_power = select(vec4(select(3u * power, power, is_early)), vec4(1u, 3u, 9u, 27u), part == 7u);
    let scale = vec2(half_field(record + 52u, at.lane));
    return byte_unit(trits(low, vec4(power)), trits(high, high_power), scale, -scale);
}
