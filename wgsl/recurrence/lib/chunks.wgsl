// The records through which the four kernels of a chunked recurrence work in place: one for each head and row.
//
// `chunk_stage` fills them. `chunk_delta`, `chunk_linear` or `chunk_mamba2` then works on all chunks at once, and leaves
// for the rows of a chunk that starts from the matrix S:
//     U = VALUE − EXTRA · S  (VALUE alone for the other two rules)
//     result = QUERY · S + SCORES · U
//     next S = decay ⊙ S + KEYᵀ · U
// `chunk_scan` does that from chunk to chunk, with the result in place of VALUE, and `chunk_finish` writes it out.
// Every factor is the decay from one row to a later one, so none can overflow.
#include "recurrence/lib/recurrence.wgsl"

const CHUNK_ROWS = 32u;

// Fields, in quads.
const QUERY = 0u;
const KEY = KEY_QUADS;
const VALUE = 2u * KEY_QUADS;
// For linear attention, each channel's decay: that of the row, and then, in its first row, that of the chunk.
const EXTRA = VALUE + QUADS;
const SCORES = EXTRA + {{ "0u" if rule == "mamba2" else "QUADS" }};
// Where a head has one decay: log decay, rate, and the factors of query and key. The decay of the chunk replaces them.
const GATES = SCORES + CHUNK_ROWS / 4u;
const RECORD = GATES + 1u;

struct Chunk {
    start: u32, // the record of its first row
    rows: u32,
}

fn record(head: u32, row: u32) -> u32 { return (head * batch.counts[0] + row) * RECORD; }

fn chunk_of(head: u32, index: u32) -> Chunk {
    let at = batch.chunks_at + 2u * index;
    return Chunk(record(head, batch.words[at]), batch.words[at + 1u]);
}

// Rows past the chunk's end read its last one, and are never stored.
fn field(chunk: Chunk, row: u32, quad: u32) -> u32 { return chunk.start + min(row, chunk.rows - 1u) * RECORD + quad; }
