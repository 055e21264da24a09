// The queries of one workgroup of attention, and their place in workgroup memory.
//
// The queries that share a key head are numbered row by row through a run, and a tile takes the next few of them.

const RUN_ROWS = {{ run_rows }}u;
// Queries are handled four at a time, as the components of a vector. Each team has this many vectors.
const VECTORS = {{ vectors }}u;
const TEAMS = {{ teams }}u;
const TILE_QUERIES = 4u * VECTORS * TEAMS;
// The quads of a query, with zeros up to whole turns of the loop over a key.
const STAGED_QUADS = PARTS * KEY_TURNS * KEY_BATCH;

// [team, turn][quad of the turn][vector], with a channel of four queries in each column.
var<workgroup> staged: array<array<array<mat4x4f, VECTORS>, KEY_BATCH>, TEAMS * PARTS * PART_TURNS>;

struct Tile {
    row: u32, // the first of its run
    first: u32,
    end: u32,
    kv_head: u32,
}

fn group_heads() -> u32 { return params.heads / params.kv_heads; }

fn tile_of(id: vec3u) -> Tile {
    let tiles = (RUN_ROWS * group_heads() + TILE_QUERIES - 1u) / TILE_QUERIES;
    let first = id.x % tiles * TILE_QUERIES;
#if run_rows > 1
    let run = vec2(batch.words[batch.runs_at + 2u * id.y], batch.words[batch.runs_at + 2u * id.y + 1u]);
#else
    let run = vec2(id.y, 1u);
#endif
    return Tile(run.x, first, min(first + TILE_QUERIES, run.y * group_heads()), id.x / tiles);
}

// The number of one of the queries of a thread's team.
fn query_number(tile: Tile, thread: u32, query: u32) -> u32 { return tile.first + thread / MEMBERS * 4u * VECTORS + query; }

// Its row and head. Queries past the tile's end repeat its last, and are never stored.
fn row_and_head(tile: Tile, thread: u32, query: u32) -> vec2u {
    let number = min(query_number(tile, thread, query), tile.end - 1u);
    let row = {{ "number / group_heads()" if run_rows > 1 else "0u" }};
    return vec2(tile.row + row, (tile.kv_head - row) * group_heads() + number);
}

// The first two indices into `staged` of one of a team's quads.
fn staged_at(thread: u32, quad: u32) -> vec2u { return vec2(thread / MEMBERS * PARTS * PART_TURNS + quad / KEY_BATCH, quad % KEY_BATCH); }
