// The gated delta net, gated linear attention and Mamba-2, CHUNK rows at a time. Every decay is a product over the rows
// between two others. None is a quotient, so a row that erases everything does no harm.

// For each head of each chunk, `vectors` has these, then the decay of the whole chunk: queries and keys decayed from
// the chunk's start, and keys decayed to its end. `scores` has each row's query, then its key, against earlier keys.
enum Decayed { QUERY_IN, KEY_IN, KEY_OUT, DECAYED };

FUNCTION u32 vectors_at(u32 task, u32 size, u32 which, u32 row) {
    return (task * (DECAYED * CHUNK + 1) + which * CHUNK + row) * size;
}

FUNCTION u32 scores_at(u32 task, u32 of_key, u32 row) { return ((2 * task + of_key) * CHUNK + row) * CHUNK; }

// A group for each head of each chunk, all at once.
KERNEL(chunk_scores, SpanParams, IN(float) staged, OUT(float) vectors, OUT(float) scores) {
    u32 size = p.heads.key_size, head = BLOCK % p.heads.count, first = BLOCK / p.heads.count * CHUNK;
    u32 rows = least(CHUNK, p.rows - first), row_stride = p.heads.count * STAGED * room_of(p.heads);
    IN(float) q = staged_at(p, staged, first, head, QUERY);
    IN(float) k = staged_at(p, staged, first, head, KEY);
    IN(float) decay = staged_at(p, staged, first, head, DECAY);
    for (u32 i = THREAD; i < size; i += GROUP) {
        float since_start = 1.0f, until_end = 1.0f;
        for (u32 row = 0; row < rows; row++) {
            u32 back = rows - 1 - row;
            since_start *= decay[row * row_stride + i];
            vectors[vectors_at(BLOCK, size, QUERY_IN, row) + i] = q[row * row_stride + i] * since_start;
            vectors[vectors_at(BLOCK, size, KEY_IN, row) + i] = k[row * row_stride + i] * since_start;
            vectors[vectors_at(BLOCK, size, KEY_OUT, back) + i] = k[back * row_stride + i] * until_end;
            until_end *= decay[back * row_stride + i];
        }
        vectors[vectors_at(BLOCK, size, DECAYED, 0) + i] = since_start;
    }
    for (u32 pair = THREAD; pair < rows * CHUNK; pair += GROUP) {
        u32 row = pair / CHUNK, earlier = pair % CHUNK;
        if (earlier > row) continue;
        float with_query = 0.0f, with_key = 0.0f;
        for (u32 i = 0; i < size; i++) {
            float faded = k[earlier * row_stride + i];
            for (u32 between = earlier + 1; between <= row; between++) faded *= decay[between * row_stride + i];
            with_query += q[row * row_stride + i] * faded;
            with_key += k[row * row_stride + i] * faded;
        }
        scores[scores_at(BLOCK, 0, row) + earlier] = with_query;
        scores[scores_at(BLOCK, 1, row) + earlier] = with_key;
    }
}

// A thread carries a column from chunk to chunk. The delta rule's updates come from forward substitution.
KERNEL(chunk_scan, SpanParams, IN(float) staged, IN(float) vectors, IN(float) scores, IN(float) before,
       OUT(float) after, OUT(float) out) {
    u32 size = p.heads.key_size, columns = p.heads.size, at = BLOCK * GROUP + THREAD;
    u32 head = at / columns, channel = at % columns;
    if (head >= p.heads.count) return;
    float column[LARGEST_HEAD], updates[CHUNK];
    for (u32 i = 0; i < size; i++) column[i] = before[(head * size + i) * columns + channel];
    for (u32 first = 0; first < p.rows; first += CHUNK) {
        u32 rows = least(CHUNK, p.rows - first), task = first / CHUNK * p.heads.count + head;
        for (u32 row = 0; row < rows; row++) {
            IN(float) q = vectors + vectors_at(task, size, QUERY_IN, row);
            IN(float) k = vectors + vectors_at(task, size, KEY_IN, row);
            float result = 0.0f, known = 0.0f;
            for (u32 i = 0; i < size; i++) {
                result += q[i] * column[i];
                known += k[i] * column[i];
            }
            updates[row] = staged_at(p, staged, first + row, head, VALUE)[channel];
            if (p.heads.rule == DELTA) {
                for (u32 earlier = 0; earlier < row; earlier++) known += scores[scores_at(task, 1, row) + earlier] * updates[earlier];
                updates[row] = staged_at(p, staged, first + row, head, RATE)[0] * (updates[row] - known);
            }
            for (u32 earlier = 0; earlier <= row; earlier++) result += scores[scores_at(task, 0, row) + earlier] * updates[earlier];
            out[(p.first_row + first + row) * p.heads.count * columns + at] = p.scale * result;
        }
        for (u32 i = 0; i < size; i++) column[i] *= vectors[vectors_at(task, size, DECAYED, 0) + i];
        for (u32 row = 0; row < rows; row++) {
            IN(float) k = vectors + vectors_at(task, size, KEY_OUT, row);
            for (u32 i = 0; i < size; i++) column[i] += k[i] * updates[row];
        }
    }
    for (u32 i = 0; i < size; i++) after[(head * size + i) * columns + channel] = column[i];
}
