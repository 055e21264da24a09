// Row gather, norms, RoPE and causal convolution.

struct GatherParams { Matrix matrix; u32 rows; float scale; };

// A thread a value.
KERNEL(gather, GatherParams, IN(u8) table, IN(u8) book, IN(u32) picks, OUT(float) out) {
    u32 at = BLOCK * GROUP + THREAD, row = at / p.matrix.columns;
    if (row < p.rows) out[at] = p.scale * weight_at(p.matrix, table, book, picks[row], at % p.matrix.columns);
}

struct NormParams { u32 size, weight_length, centers, has_bias; float epsilon; };

// A group for each run of `size` values.
KERNEL(normalize_runs, NormParams, IN(float) x, IN(float) weight, IN(float) bias, OUT(float) out) {
    SHARED float partial[MOST_WAVES];
    u32 first = BLOCK * p.size;
    float center = 0.0f, squares = 0.0f;
    if (p.centers) {
        for (u32 i = THREAD; i < p.size; i += GROUP) center += x[first + i];
        center = group_sum(center, THREAD, partial) / p.size;
    }
    for (u32 i = THREAD; i < p.size; i += GROUP) squares += (x[first + i] - center) * (x[first + i] - center);
    float scale = 1.0f / sqrtf(group_sum(squares, THREAD, partial) / p.size + p.epsilon);
    for (u32 i = THREAD; i < p.size; i += GROUP) {
        u32 own = (first + i) % p.weight_length;
        out[first + i] = (x[first + i] - center) * scale * weight[own] + (p.has_bias ? bias[own] : 0.0f);
    }
}

struct RopeParams { u32 rows, heads, head_size, pairs, offset, is_adjacent, lag, period; float magnitude, growth; };

// A thread a pair, in place. `turns` are 64-bit fractions of a turn, whose product with a position wraps exactly.
// Those of a long sequence follow, and a row says after its three positions whether it is of one.
KERNEL(rope, RopeParams, IN(u64) turns, IN(u32) axes, IN(u32) positions, OUT(float) x) {
    u32 at = BLOCK * GROUP + THREAD, pair = at % p.pairs, head = at / p.pairs, row = head / p.heads;
    if (row >= p.rows) return;
    u32 position = positions[4 * row + axes[pair]];
    position -= least(position, p.lag);
    int turned = (int)(u32)(turns[positions[4 * row + 3] * p.pairs + pair] * position >> 32);
    float angle = (float)turned * (6.28318530718f / 4294967296.0f);
    float magnitude = p.magnitude * (1.0f + p.growth * logf((float)(1 + position / p.period)));
    float sine = magnitude * sinf(angle), cosine = magnitude * cosf(angle);
    u32 first = head * p.head_size + p.offset + (p.is_adjacent ? 2 * pair : pair);
    u32 second = first + (p.is_adjacent ? 1 : p.pairs);
    float a = x[first], b = x[second];
    x[first] = a * cosine - b * sine;
    x[second] = a * sine + b * cosine;
}

struct ConvolveParams { u32 first_row, rows, taps, channels, width; };

// Row `row` of the history followed by the sequence's new rows.
FUNCTION float extended(ConvolveParams p, IN(float) history, IN(float) x, u32 row, u32 channel) {
    u32 kept = p.taps - 1;
    return row < kept ? history[row * p.channels + channel] : x[(p.first_row + row - kept) * p.channels + channel];
}

// One sequence. A thread a result, and further threads for the next history.
KERNEL(convolve, ConvolveParams, IN(float) x, IN(float) factors, IN(float) before, OUT(float) after, OUT(float) out) {
    u32 at = BLOCK * GROUP + THREAD, row = at / p.width, column = at % p.width;
    if (row < p.rows) {
        float sum = 0.0f;
        for (u32 tap = 0; tap < p.taps; tap++) {
            sum += factors[tap * p.width + column] * extended(p, before, x, row + tap, column % p.channels);
        }
        out[p.first_row * p.width + at] = sum;
    } else if (row < p.rows + p.taps - 1 && column < p.channels) {
        after[(row - p.rows) * p.channels + column] = extended(p, before, x, row, column);
    }
}
