// Rotary position embedding. A channel rotates to `own * cosine + partner's * sine`.
//
// `rope` is (table, pairs, whether pairs are adjacent). For each pair the table holds its turns a position, as a
// 32-bit fraction, and its position axis. With `long_rope`, its turns in a long sequence stand in place of the axis.
// The magnitude, the first channel, the lag, and the rate and period of the magnitude's growth follow.
//
// With no pairs, nothing rotates. Neither function has a branch, so a kernel can have other loads in flight with those
// of the first.

struct RopePair {
    partner: u32,
    rotates: bool,
    is_second: bool,
    turns: u32,
    axis: u32,
}

fn rope_pair(rope: vec3u, channel: u32) -> RopePair {
    let pairs = rope.y;
    let within = channel - constant_word(rope.x + 2u * pairs + 1u);
    let rotates = within < 2u * pairs;
    let is_adjacent = rope.z != 0u;
    let is_second = select(within >= pairs, within % 2u == 1u, is_adjacent);
    let pair = select(within - select(0u, pairs, is_second), within / 2u, is_adjacent);
    let entry = rope.x + 2u * select(0u, pair, rotates);
    let distance = select(0u, select(pairs, 1u, is_adjacent), rotates);
    let partner = select(channel + distance, channel - distance, is_second);
    return RopePair(partner, rotates, is_second, constant_word(entry), constant_word(entry + 1u));
}

// The cosine and the sine. Whole turns overflow out of the product, so the angle is as exact at position 100,000 as
// at 1, and within ±π, where a GPU's sine is accurate.
fn rotation(rope: vec3u, row: u32, pair: RopePair) -> vec2f {
    let rest = rope.x + 2u * rope.y;
#if long_rope
    let position = row_position(row, 0u);
    let each = select(pair.turns, pair.axis, row_is_long(row) != 0u);
#else
    let position = select(select(row_position(row, 0u), row_position(row, 1u), pair.axis == 1u), row_position(row, 2u), pair.axis == 2u);
    let each = pair.turns;
#endif
    let turns = each * (position - min(position, constant_word(rest + 2u)));
    let angle = f32(bitcast<i32>(turns)) * (6.283185307179586 / 4294967296.0);
    var magnitude = constant_value(rest);
#if grows
    magnitude *= 1.0 + constant_value(rest + 3u) * log(f32(1u + position / max(constant_word(rest + 4u), 1u)));
#endif
    let turn = magnitude * vec2(cos(angle), select(-1.0, 1.0, pair.is_second) * sin(angle));
    return select(vec2(1.0, 0.0), turn, pair.rotates);
}
