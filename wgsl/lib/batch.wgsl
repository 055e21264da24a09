// What every kernel starts with: its uniforms, and the one buffer that changes from step to step.
//
// A "quad" is four consecutive values as a vector. A "raw" row has values from the host, such as a picture's
// embeddings, in place of a token. A "draw" is the sampling of one token.

struct Batch {
    counts: array<u32, 2>, // token rows, output rows
    depth: u32,            // the most keys that any row attends to
    outputs_at: u32,       // the token row of each output row
    runs_at: u32,          // (first row, rows) of each run: consecutive rows of one sequence
    draws_at: u32,
    spans_at: u32,         // a Span for each sequence
    chunks_at: u32,        // (first row, rows) of each chunk of a span
    words: array<u32>,     // rows, then the lists above, then page tables
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> batch: Batch;

const ROW_WORDS = 12u;
const NONE = 0xffffffffu;
const FIRST_RAW = 0x80000000u;

// NONE stands for the token last drawn for the row's sequence. Others from FIRST_RAW on number the raw rows.
fn row_token(row: u32) -> u32 { return batch.words[row * ROW_WORDS]; }
fn row_slot(row: u32) -> u32 { return batch.words[row * ROW_WORDS + 1u]; }
fn row_index(row: u32) -> u32 { return batch.words[row * ROW_WORDS + 2u]; }
// A page table has two entries for each page: of the full pool, and of the ring.
fn row_page(row: u32, page: u32, pool: u32) -> u32 { return batch.words[batch.words[row * ROW_WORDS + 3u] + 2u * page + pool]; }
fn row_position(row: u32, axis: u32) -> u32 { return batch.words[row * ROW_WORDS + 4u + axis]; }
fn row_span(row: u32) -> u32 { return batch.words[row * ROW_WORDS + 7u]; }
fn row_segment(row: u32) -> u32 { return batch.words[row * ROW_WORDS + 8u]; }
fn row_pooled(row: u32) -> u32 { return batch.words[row * ROW_WORDS + 9u]; }
fn row_is_long(row: u32) -> u32 { return batch.words[row * ROW_WORDS + 10u]; }
fn row_picture_end(row: u32) -> u32 { return batch.words[row * ROW_WORDS + 11u]; }

fn is_raw(row: u32) -> bool { return row_token(row) >= FIRST_RAW && row_token(row) != NONE; }

// The place among all rows of a row of `space`, which is 1 for the output rows.
// Barriers depend on it, and FXC takes the result of a function with several returns as varying between threads.
fn token_row(space: u32, row: u32) -> u32 {
    var place = row;
    if (space != 0u) { place = batch.words[batch.outputs_at + row]; }
    return place;
}

// All the rows of one sequence. They read the state slot `before`, which is NONE for zeros, and write `after`.
struct Span {
    first: u32,
    end: u32,
    before: u32,
    after: u32,
}

fn span_of(index: u32) -> Span {
    let at = batch.spans_at + 4u * index;
    return Span(batch.words[at], batch.words[at + 1u], batch.words[at + 2u], batch.words[at + 3u]);
}

// A view is (offset, row stride), in values.
fn cell(view: vec2u, row: u32, column: u32) -> u32 { return view.x + row * view.y + column; }

// A grid too wide for one dimension continues in z. Its last groups can lie past the end.
fn group_index(id: vec3u) -> u32 { return id.z * {{ grid_fold }}u + id.x; }
