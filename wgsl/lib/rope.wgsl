// A channel rotates to `own * cosine + partner's * sine`.
struct Rotation {
    partner: u32,
    cosine: f32,
    sine: f32,
}

// `rope` is (table, pairs, whether pairs are adjacent). For each pair the table holds its turns a position, as a
// 32-bit fraction, and its position axis. The magnitude, the first channel and the lag follow. Whole turns overflow out
// of the product, so the angle is as exact at position 100,000 as at 1, and within ±π, where a GPU's sine is accurate.
fn rotation(rope: vec3u, row: u32, channel: u32) -> Rotation {
    let pairs = rope.y;
    let rest = rope.x + 2u * pairs;
    let within = channel - constant_word(rest + 1u);
    if (within >= 2u * pairs) { return Rotation(channel, 1.0, 0.0); }
    let distance = select(pairs, 1u, rope.z != 0u);
    let is_second = within / distance % 2u == 1u;
    let entry = rope.x + 2u * select(within % pairs, within / 2u, rope.z != 0u);
    let position = row_position(row, constant_word(entry + 1u));
    let turns = constant_word(entry) * (position - min(position, constant_word(rest + 2u)));
    let angle = f32(bitcast<i32>(turns)) * (6.283185307179586 / 4294967296.0);
    let turn = constant_value(rest) * vec2(cos(angle), sin(angle));
    return Rotation(select(channel + distance, channel - distance, is_second), turn.x, select(-turn.y, turn.y, is_second));
}
