// Mask compaction, and attention over one or two caches: dense, masked, or by a list of keys.

// Without a mask, `span` is 0. Without lists, `bound` is.
struct Mask { u32 span, flag_width, bound; };

struct Reach { u32 first, end; };

FUNCTION Reach reach_of(Cache cache, Row row) {
    u32 rows = row.index + 1;
    Reach reach = {cache.window ? rows - least(rows, cache.window) : 0, cache.is_whole ? row.length : row.end / cache.stride};
    if (cache.is_whole && cache.window) reach.end = least(reach.end, row.index + cache.window);
    return reach;
}

// A last run that is not whole is always read.
FUNCTION bool is_kept(Mask mask, IN(float) flags, u32 entry, u32 end) {
    u32 run = entry / mask.span;
    return run >= end / mask.span || (run < mask.flag_width && flags[run] > 0.0f);
}

struct CompactParams { Cache cache; Mask mask; };

// A group a row lists the kept entries in order. The count is the true one, even if the list has overflowed.
KERNEL(compact, CompactParams, IN(Row) rows, IN(float) flags, OUT(u32) lists, OUT(u32) counts) {
    SHARED u32 found[MOST_WAVES];
    Reach reach = reach_of(p.cache, rows[BLOCK]);
    u32 lane = THREAD % LANES, count = 0;
    for (u32 start = reach.first; start < reach.end; start += GROUP) {
        u32 entry = start + THREAD;
        bool kept = entry < reach.end && is_kept(p.mask, flags + BLOCK * p.mask.flag_width, entry, reach.end);
        u64 votes = ballot(ALL_LANES, kept);
        if (lane == 0) found[THREAD / LANES] = count_bits(votes);
        group_barrier();
        u32 place = count + count_bits(votes & (((u64)1 << lane) - 1));
        for (u32 wave = 0; wave < GROUP / LANES; wave++) {
            if (wave < THREAD / LANES) place += found[wave];
            count += found[wave];
        }
        if (kept && place < p.mask.bound) lists[BLOCK * p.mask.bound + place] = entry;
        group_barrier();
    }
    if (THREAD == 0) counts[BLOCK] = count;
}

struct AttentionParams {
    Cache first_cache, last_cache;
    // It applies to the last cache.
    Mask mask;
    u32 caches, heads, kv_heads, key_size, value_size;
    // Where an entry's values start: after its keys, or at 0 if the keys are the values too.
    u32 value_column;
    u32 has_sinks;
    // Without biases by distance, `bias_values` is 0. Without a soft cap, `cap` is.
    u32 bias_values;
    float scale, cap;
};

// `distance` is how far the key is after the query.
FUNCTION float adjusted(AttentionParams p, float score, IN(float) biases, u32 head, int distance) {
    if (p.cap != 0.0f) score = p.cap * (1.0f - 2.0f / (1.0f + expf(-fmaxf(-2.0f * score / p.cap, -60.0f))));
    if (p.bias_values == 0) return score;
    int column = distance + (int)(p.bias_values / 2);
    return score + biases[head * p.bias_values + (column < 0 ? 0 : least((u32)column, p.bias_values - 1))];
}

#define KEY_TILE 1024

// A group for each head of each row, with a running softmax. Threads score keys, then share out the value's channels.
KERNEL(attend, AttentionParams, IN(float) q, IN(Row) rows, IN(u8) first_pool, IN(u32) first_pages, IN(u8) last_pool,
       IN(u32) last_pages, IN(float) sinks, IN(float) biases, IN(float) flags, IN(u32) lists, IN(u32) counts,
       OUT(float) out) {
    SHARED float weights[KEY_TILE];
    SHARED u64 starts[KEY_TILE];
    SHARED float partial[MOST_WAVES];
    u32 at = BLOCK / p.heads, head = BLOCK % p.heads, column = head * p.kv_heads / p.heads * p.key_size;
    Row row = rows[at];
    q += BLOCK * p.key_size;
    out += BLOCK * p.value_size;
    for (u32 channel = THREAD; channel < p.value_size; channel += GROUP) out[channel] = 0.0f;
    // Each thread has a share of the total. The sink starts in the first.
    float highest = p.has_sinks ? sinks[head] : LOWEST, total = p.has_sinks && THREAD == 0 ? 1.0f : 0.0f;

    for (u32 left = p.caches; left > 0; left--) {
        Cache cache = p.last_cache;
        if (left > 1) cache = p.first_cache;
        IN(u8) pool = left > 1 ? first_pool : last_pool;
        IN(u32) pages = left > 1 ? first_pages : last_pages;
        Reach reach = reach_of(cache, row);
        bool is_masked = left == 1 && p.mask.span > 0;
        // A row whose list has overflowed reads the mask, so that no key is dropped.
        bool is_listed = is_masked && p.mask.bound > 0 && counts[at] <= p.mask.bound;
        u32 keys = is_listed ? counts[at] : reach.end - reach.first;

        for (u32 done = 0; done < keys; done += KEY_TILE) {
            u32 count = least(KEY_TILE, keys - done);
            float best = highest;
            for (u32 key = THREAD; key < count; key += GROUP) {
                u32 entry = is_listed ? lists[at * p.mask.bound + done + key] : reach.first + done + key;
                weights[key] = LOWEST;
                if (is_masked && !is_listed && !is_kept(p.mask, flags + at * p.mask.flag_width, entry, reach.end)) continue;
                u64 start = entry_start(cache, pages, row.sequence, entry) + column;
                float score = 0.0f;
                for (u32 i = 0; i < p.key_size; i++) score += q[i] * cached(cache.type, pool, start + i);
                starts[key] = start + p.value_column;
                weights[key] = adjusted(p, p.scale * score, biases, head, (int)entry - (int)row.index);
                best = fmaxf(best, weights[key]);
            }
            best = group_max(best, THREAD, partial);
            float fade = expf(highest - best);
            highest = best;
            total *= fade;
            for (u32 key = THREAD; key < count; key += GROUP) {
                weights[key] = weights[key] == LOWEST ? 0.0f : expf(weights[key] - highest);
                total += weights[key];
            }
            group_barrier();
            for (u32 channel = THREAD; channel < p.value_size; channel += GROUP) {
                float sum = 0.0f;
                for (u32 key = 0; key < count; key++) {
                    if (weights[key] != 0.0f) sum += weights[key] * cached(cache.type, pool, starts[key] + channel);
                }
                out[channel] = out[channel] * fade + sum;
            }
            group_barrier();
        }
    }
    total = group_sum(total, THREAD, partial);
    for (u32 channel = THREAD; channel < p.value_size; channel += GROUP) out[channel] /= total == 0.0f ? 1.0f : total;
}
