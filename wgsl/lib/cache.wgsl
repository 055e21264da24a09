// A shard of a layer's page pool, in quads of four channels. For each page and key head it holds keys as
// [quad, row], then values as [row, quad]: attention has a thread a key, then a thread a quad.

const PAGE_ROWS = 64u;
const HEAD_SIZE = {{ head_size }}u;
const QUADS = (HEAD_SIZE + 3u) / 4u;

// The place of a page in this shard. It is `params.pages` or more if another shard holds it.
fn shard_page(row: u32, page: u32) -> u32 { return row_page(row, page, params.pool) - params.first_page; }

fn page_start(page: u32, kv_head: u32) -> u32 { return (page * params.kv_heads + kv_head) * 2u * PAGE_ROWS * QUADS; }
fn key_quad(start: u32, row: u32, quad: u32) -> u32 { return start + quad * PAGE_ROWS + row; }
fn value_quad(start: u32, row: u32, quad: u32) -> u32 { return start + (PAGE_ROWS + row) * QUADS + quad; }

#if half_cache
alias Cached = vec2u;

fn from_cache(quad: Cached) -> vec4f { return vec4(unpack2x16float(quad.x), unpack2x16float(quad.y)); }

// A finite value stays finite, and a non-finite one stays visible.
fn to_cache(quad: vec4f) -> Cached {
    let bounded = clamp(quad, vec4(-65504.0), vec4(65504.0));
    return select(vec2(0x7e007e00u), vec2(pack2x16float(bounded.xy), pack2x16float(bounded.zw)), all(are_finite(quad)));
}
#else
alias Cached = vec4f;

fn from_cache(quad: Cached) -> vec4f { return quad; }
fn to_cache(quad: vec4f) -> Cached { return quad; }
#endif
