// A shard of a cache's page pool, in cells of four channels. In a Q8_0 cache a scale for every eight cells follows them.
//
// For each page and key head it holds keys as [cell, entry], then any values as [entry, cell]: attention has a thread a
// key, then a thread a cell. Keys that are also values lie as values do.

#include "lib/halves.wgsl"

const PAGE_ROWS = 64u;
const KEY_QUADS = {{ (key_size + 3) // 4 }}u;
const CELLS = KEY_QUADS{{ " + KEY_QUADS / 8u" if kv == "Q8_0" else "" }};

// The rows that an entry stands for.
fn stride() -> u32 { return {{ "params.stride" if strided else "1u" }}; }
fn page_entries() -> u32 { return max(PAGE_ROWS / stride(), 1u); }

// The place of a page in this shard. It is `params.pages` or more if another shard holds it.
fn shard_page(row: u32, page: u32) -> u32 { return row_page(row, page, params.pool) - params.first_page; }

// An entry of the row's sequence, as that place and its own within the page.
fn locate(row: u32, entry: u32) -> vec2u {
    let last_row = (entry + 1u) * stride() - 1u;
    return vec2(shard_page(row, last_row / PAGE_ROWS), last_row % PAGE_ROWS / stride());
}

fn page_start(page: u32, kv_head: u32) -> u32 { return (page * params.kv_heads + kv_head) * {{ halves }}u * page_entries() * CELLS; }

// Where a key or a value has its first cell, and the step to the next.
fn key_at(start: u32, entry: u32) -> vec2u {
    return {{ "vec2(start + entry * CELLS, 1u)" if keys_by_row else "vec2(start + entry, page_entries())" }};
}
fn value_at(start: u32, entry: u32) -> vec2u { return vec2(start + ({{ halves - 1 }}u * page_entries() + entry) * CELLS, 1u); }

// `load_cell` only reads a quad, so that a kernel can have many in flight before `widen_cell` waits for the first.
#if kv == "Q8_0"
alias Cached = u32;
alias Loaded = vec2u;

fn load_cell(at: vec2u, quad: u32) -> Loaded { return vec2(cache[at.x + quad * at.y], cache[at.x + (KEY_QUADS + quad / 8u) * at.y]); }
fn widen_cell(loaded: Loaded) -> vec4f { return 127.0 * unpack_halves(loaded.y).x * unpack4x8snorm(loaded.x); }
#else
alias Cached = {{ "vec2u" if kv == "F16" else "vec4f" }};
alias Loaded = Cached;

fn load_cell(at: vec2u, quad: u32) -> Loaded { return cache[at.x + quad * at.y]; }
fn widen_cell(loaded: Loaded) -> vec4f { return {{ "unpack_quad(loaded)" if kv == "F16" else "loaded" }}; }
#endif

fn load_quad(at: vec2u, quad: u32) -> vec4f { return widen_cell(load_cell(at, quad)); }
