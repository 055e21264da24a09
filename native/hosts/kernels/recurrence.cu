// The gated delta net, gated linear attention, RWKV-7 and Mamba-2: what comes before and after, and the form that takes
// a row at a time. A thread keeps one column of a head's matrix, which belongs to one channel of the value.

enum Rule { DELTA, LINEAR, BALANCED_LINEAR, RWKV7, MAMBA2 };

// The vectors that are staged for each head of each row.
enum Staged { QUERY, KEY, VALUE, DECAY, RATE, ERASE, STAGED };

// `size` is that of values and results.
struct Heads { u32 rule, count, size, key_size; };

// The length of each staged vector.
FUNCTION u32 room_of(Heads heads) { return heads.size > heads.key_size ? heads.size : heads.key_size; }

struct StageParams {
    Heads heads;
    u32 rows, is_grouped;
    u32 q_width, k_width, v_width, decay_width, rate_width, erase_width;
    float epsilon;
};

// An input may have fewer heads than the recurrence.
FUNCTION IN(float) head_of(StageParams p, IN(float) x, u32 width, u32 size, u32 row, u32 head) {
    u32 own = width / size;
    return x + row * width + (p.is_grouped ? head / (p.heads.count / own) : head % own) * size;
}

// A gate may have one number for a whole head.
FUNCTION float gate_of(StageParams p, IN(float) x, u32 width, u32 row, u32 head, u32 channel) {
    if (width == 0) return 0.0f;
    return width == p.heads.count ? x[row * width + head] : head_of(p, x, width, p.heads.key_size, row, head)[channel];
}

FUNCTION float inverse_length(StageParams p, IN(float) x, u32 lane) {
    float squares = 0.0f;
    for (u32 i = lane; i < p.heads.size; i += LANES) squares += x[i] * x[i];
    return 1.0f / sqrtf(team_sum(squares, LANES) + p.epsilon);
}

// 1 - exp(g). Metal has no expm1, and the plain difference cancels for a slow decay.
FUNCTION float lost_share(float g) {
    return fabsf(g) > 0.03f ? 1.0f - expf(g) : -g * (1.0f + g / 2 * (1.0f + g / 3 * (1.0f + g / 4)));
}

// A wave for each head of each row.
KERNEL(stage_heads, StageParams, IN(float) q, IN(float) k, IN(float) v, IN(float) log_decay, IN(float) rate,
       IN(float) erase, OUT(float) staged) {
    u32 at = (BLOCK * GROUP + THREAD) / LANES, lane = THREAD % LANES, size = room_of(p.heads);
    u32 row = at / p.heads.count, head = at % p.heads.count;
    if (row >= p.rows) return;
    q = head_of(p, q, p.q_width, p.heads.key_size, row, head);
    k = head_of(p, k, p.k_width, p.heads.key_size, row, head);
    v = head_of(p, v, p.v_width, p.heads.size, row, head);
    float q_scale = p.heads.rule == DELTA ? inverse_length(p, q, lane) : 1.0f;
    float k_scale = p.heads.rule == DELTA ? inverse_length(p, k, lane) : 1.0f;
    float erase_scale = p.heads.rule == RWKV7 ? inverse_length(p, head_of(p, erase, p.erase_width, size, row, head), lane) : 0.0f;
    staged += at * STAGED * size;
    if (p.heads.rule == MAMBA2) k_scale = gate_of(p, rate, p.rate_width, row, head, 0);
    for (u32 i = lane; i < p.heads.size; i += LANES) staged[VALUE * size + i] = v[i];
    for (u32 i = lane; i < p.heads.key_size; i += LANES) {
        float g = gate_of(p, log_decay, p.decay_width, row, head, i);
        staged[QUERY * size + i] = q[i] * q_scale;
        staged[KEY * size + i] = k[i] * (p.heads.rule == BALANCED_LINEAR ? lost_share(g) : k_scale);
        staged[DECAY * size + i] = expf(g);
        staged[RATE * size + i] = gate_of(p, rate, p.rate_width, row, head, i);
        staged[ERASE * size + i] = gate_of(p, erase, p.erase_width, row, head, i) * erase_scale;
    }
}

// The rows of one sequence.
struct SpanParams { Heads heads; u32 first_row, rows; float scale; };

FUNCTION IN(float) staged_at(SpanParams p, IN(float) staged, u32 row, u32 head, u32 which) {
    return staged + (((p.first_row + row) * p.heads.count + head) * STAGED + which) * room_of(p.heads);
}

// With a constant `size`, which is that of the keys, the column can live in registers.
FUNCTION void step_column(SpanParams p, u32 size, PRIVATE float* column, u32 at, IN(float) staged, IN(float) before,
                          OUT(float) after, OUT(float) out) {
    u32 columns = p.heads.size, room = room_of(p.heads), head = at / columns, channel = at % columns;
    if (head >= p.heads.count) return;
    for (u32 i = 0; i < size; i++) column[i] = before[(head * size + i) * columns + channel];
    for (u32 row = 0; row < p.rows; row++) {
        IN(float) q = staged_at(p, staged, row, head, QUERY);
        IN(float) k = q + KEY * room;
        IN(float) decay = q + DECAY * room;
        IN(float) rate = q + RATE * room;
        IN(float) erase = q + ERASE * room;
        float update = q[VALUE * room + channel], known = 0.0f, result = 0.0f;
        if (p.heads.rule == DELTA) {
            for (u32 i = 0; i < size; i++) known += k[i] * decay[i] * column[i];
            update = rate[0] * (update - known);
        } else if (p.heads.rule == RWKV7) {
            for (u32 i = 0; i < size; i++) known += erase[i] * column[i];
        }
        for (u32 i = 0; i < size; i++) {
            column[i] = decay[i] * column[i] + k[i] * update;
            if (p.heads.rule == RWKV7) column[i] -= rate[i] * erase[i] * known;
            result += q[i] * column[i];
        }
        out[(p.first_row + row) * p.heads.count * columns + at] = p.scale * result;
    }
    for (u32 i = 0; i < size; i++) after[(head * size + i) * columns + channel] = column[i];
}

KERNEL(recur_64, SpanParams, IN(float) staged, IN(float) before, OUT(float) after, OUT(float) out) {
    float column[64];
    step_column(p, 64, column, BLOCK * GROUP + THREAD, staged, before, after, out);
}

KERNEL(recur_128, SpanParams, IN(float) staged, IN(float) before, OUT(float) after, OUT(float) out) {
    float column[128];
    step_column(p, 128, column, BLOCK * GROUP + THREAD, staged, before, after, out);
}

KERNEL(recur_any, SpanParams, IN(float) staged, IN(float) before, OUT(float) after, OUT(float) out) {
    float column[LARGEST_HEAD];
    step_column(p, p.heads.key_size, column, BLOCK * GROUP + THREAD, staged, before, after, out);
}

struct FinishParams { Heads heads; u32 rows, has_bonus, has_gate; };

// A thread a value, in place, after the norm. Mamba-2's skip comes as `bonus`.
KERNEL(finish_heads, FinishParams, IN(float) staged, IN(float) bonus, IN(float) gate, OUT(float) out) {
    u32 size = p.heads.size, at = BLOCK * GROUP + THREAD, head = at / size;
    if (head >= p.rows * p.heads.count) return;
    staged += head * STAGED * room_of(p.heads);
    if (p.heads.rule == MAMBA2) {
        out[at] += bonus[head % p.heads.count] * staged[VALUE * room_of(p.heads) + at % size];
    } else if (p.has_bonus) {
        float share = 0.0f;
        for (u32 i = 0; i < size; i++) {
            share += staged[QUERY * size + i] * staged[KEY * size + i] * bonus[head % p.heads.count * size + i];
        }
        out[at] += share * staged[VALUE * size + at % size];
    }
    if (p.has_gate) out[at] *= gate[at];
}
