// Paged caches of keys and values, in f32, f16 or Q8_0.

struct Cache {
    u32 type, entry_values, stride, page_entries;
    // The length of each sequence's page table.
    u32 table_length;
    // A window in rows, or 0. In a whole sequence it reaches as far on either side.
    u32 window;
    u32 is_whole;
};

// `length` counts the rows of the row's sequence, to the end of the batch. A causal row reads the rows before `end`.
struct Row { u32 sequence, index, length, end; };

// The number of an entry's first value in the pool. An entry lies in the page of the last row that it stands for.
FUNCTION u64 entry_start(Cache cache, IN(u32) pages, u32 sequence, u32 entry) {
    u32 last = (entry + 1) * cache.stride - 1, page = pages[sequence * cache.table_length + last / PAGE_ROWS];
    return ((u64)page * cache.page_entries + last % PAGE_ROWS / cache.stride) * cache.entry_values;
}

FUNCTION float cached(u32 type, IN(u8) pool, u64 at) {
    if (type == F32) return ((IN(float))pool)[at];
    if (type == F16) return half_at(pool + 2 * at, 0);
    return half_at(pool + at / 32 * 34, 0) * signed_byte(pool[at / 32 * 34 + 2 + at % 32]);
}

FUNCTION float saturated(float value) { return fminf(fmaxf(value, -65504.0f), 65504.0f); }

struct StoreParams { Cache cache; u32 rows, heads, size, key_size, first_column, block_values; };

// A thread a block. A value that is not finite leaves a NaN.
KERNEL(store_entries, StoreParams, IN(float) x, IN(Row) rows, IN(u32) pages, OUT(u8) pool) {
    u32 first = (BLOCK * GROUP + THREAD) * p.block_values, head = first / p.size;
    if (head / p.heads >= p.rows) return;
    Row row = rows[head / p.heads];
    if ((row.index + 1) % p.cache.stride != 0) return;
    u64 at = entry_start(p.cache, pages, row.sequence, row.index / p.cache.stride);
    at += p.first_column + head % p.heads * p.key_size + first % p.size;
    if (p.cache.type == F32) {
        ((OUT(float))pool)[at] = x[first];
        return;
    }
    bool all_finite = true;
    float largest = 0.0f;
    for (u32 i = 0; i < p.block_values; i++) {
        all_finite = all_finite && is_finite(x[first + i]);
        largest = fmaxf(largest, fabsf(saturated(x[first + i])));
    }
    float leading = p.cache.type == F16 ? saturated(x[first]) : largest / 127.0f;
    u32 bits = all_finite ? narrow(leading) : 0x7e00;
    pool += p.cache.type == F16 ? 2 * at : at / 32 * 34;
    pool[0] = (u8)bits;
    pool[1] = (u8)(bits >> 8);
    if (p.cache.type == F16) return;
    float factor = leading == 0.0f ? 0.0f : 1.0f / leading;
    for (u32 i = 0; i < 32; i++) pool[2 + i] = (u8)(int)roundf(saturated(x[first + i]) * factor);
}
