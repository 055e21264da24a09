// Flash attention. A workgroup takes a tile of queries that share a key head, and one split of the pages. For each
// page a thread first scores one key against its team's queries, then sums one quad of values.
//
// A team has 64 threads for each of `parts` of a key's channels. Both loops over a page issue a batch of loads before
// they use any, since each wait for memory takes hundreds of cycles.
//
// Keys are scattered if there is a mask, or if an entry stands for several rows. A tile then has one row, and a page is
// the next 64 entries of its cache or of its list, wherever each lies.
//
// With `stages`, a tile has one row, and the workgroup prepares its own queries. If `stores` too, no other row is of that
// sequence and no other tile has that key head, so the split that will read the row's key and value first writes them.
#include "lib/batch.wgsl"
#set scattered = masked or strided
#set part_quads = ((key_size + 3) // 4 + parts - 1) // parts
#set key_turns = (part_quads + loads - 1) // loads
#set key_batch = (part_quads + key_turns - 1) // key_turns
#set is_padded = teams > 1 and parts == 1 and key_size < 128
#set part_turns = ([1, 2, 4, 8, 16, 32] | select("ge", key_turns) | first) if is_padded else key_turns
#set sets = 64 * parts // lanes
#set value_batch = [loads, 64 // sets] | min

struct Params {
    out: vec2u,
    heads: u32,
    max_splits: u32,
    shards: u32,
    sinks: u32,
    encoder_rows: u32, // of cross-attention, or 0
    kv_heads: u32,
    first_page: u32,
    pages: u32,
    pool: u32,
    stride: u32,
    space: u32,
    shard: u32,
    window: u32, // past any context, if there is none; with `around`, how far it reaches on either side
    is_bidirectional: u32,
    cap: f32,
    biases: u32,
    max_distance: u32,
#if masked
    @align(16) mask: Mask,
#elif stages
    staging: Staging,
#endif
}

@group(0) @binding(2) var<storage, {{ "read_write" if stores else "read" }}> cache: array<Cached>;
@group(0) @binding(3) var<storage, read_write> partials: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>; // [rows, heads × VALUE_SIZE]
#if not stages
@group(0) @binding(5) var<storage, read> queries: array<vec4f>; // [rows, heads, KEY_QUADS]
#endif
#if masked
@group(0) @binding(6) var<storage, read> flags: array<f32>;
@group(0) @binding(7) var<storage, read> lists: array<u32>;
#include "lib/mask.wgsl"
#elif biased
@group(0) @binding(6) var<storage, read> constants: array<vec4u>;
#include "lib/constants.wgsl"
#endif

const BYTES = vec4(0u, 8u, 16u, 24u);
const PARTS = {{ parts }}u;
const MEMBERS = PARTS * PAGE_ROWS;
const KEY_BATCH = {{ key_batch }}u;
const KEY_TURNS = {{ key_turns }}u;
// How far apart the staged queries of parts and teams lie. Unless it is a power of two, Intel's compiler spills.
const PART_TURNS = {{ part_turns }}u;
// Threads across the quads of a value; the sets of that many share out the keys.
const LANES = {{ lanes }}u;
const SETS = {{ sets }}u;
const VALUE_BATCH = {{ value_batch }}u;
const VALUE_TURNS = {{ 64 // sets // value_batch }}u;

#include "lib/math.wgsl"
#include "lib/cache.wgsl"
#include "attention/lib/splits.wgsl"
#include "attention/lib/tile.wgsl"
#include "attention/lib/shares.wgsl"
#if stages
#include "attention/lib/self_staging.wgsl"
#endif

#if scattered
var<workgroup> places: array<u32, PAGE_ROWS>; // where each key's value starts, or NONE
#endif

#if not stages
fn query_quad(query: vec2u, quad: u32) -> vec4f {
    let values = queries[(query.x * params.heads + query.y) * KEY_QUADS + min(quad, KEY_QUADS - 1u)];
    return select(vec4(0.0), values, quad < KEY_QUADS);
}

fn stage_queries(tile: Tile, thread: u32) {
    for (var item = thread % MEMBERS; item < STAGED_QUADS * VECTORS; item += MEMBERS) {
        let at = staged_at(thread, item / VECTORS);
        staged[at.x][at.y][item % VECTORS] = transpose(mat4x4f(
#for i in range(4)
            query_quad(row_and_head(tile, thread, item % VECTORS * 4u + {{ i }}u), item / VECTORS),
#endfor
        ));
    }
}
#endif

// One key against the team's queries, over this thread's part of the channels.
fn score_key(at: vec2u, thread: u32) -> ByQuery {
    var scores = ByQuery();
    // A bound that the compiler cannot see keeps it from unrolling the loop, and then spreading out the loads.
    for (var turn = 0u; turn < KEY_TURNS * min(params.heads, 1u); turn++) {
        let first = (thread / PAGE_ROWS % PARTS * KEY_TURNS + turn) * KEY_BATCH;
#for u in range(key_batch)
        let loaded{{ u }} = load_cell(at, {{ ("first + " ~ u ~ "u") if parts * key_turns * key_batch * 4 == key_size else "min(first + " ~ u ~ "u, KEY_QUADS - 1u)" }});
#endfor
        let channels = &staged[thread / PAGE_ROWS * PART_TURNS + turn];
#for u in range(key_batch)
#for v in range(vectors)
        scores[{{ v }}] = add_channels(scores[{{ v }}], (*channels)[{{ u }}][{{ v }}], widen_cell(loaded{{ u }}));
#endfor
#endfor
    }
    return scores;
}

fn add_channels(scores: vec4f, channels: mat4x4f, key: vec4f) -> vec4f {
    return fma(channels[3], key.wwww, fma(channels[2], key.zzzz, fma(channels[1], key.yyyy, fma(channels[0], key.xxxx, scores))));
}

#if biased
// For a key that is so far after a query.
fn bias_of(head: u32, distance: i32) -> f32 {
    let most = i32(params.max_distance);
    return constant_value(params.biases + head * u32(2 * most + 1) + u32(clamp(distance, -most, most) + most));
}
#endif

// A quad of weighted values for each query of the team, as the columns.
alias Sums = array<mat4x4f, VECTORS>;

// Keys past the last have a weight of zero, and read the last one's value.
fn add_values(before: Sums, start: u32, filled: u32, thread: u32) -> Sums {
    var sums = before;
    let quad = min(thread % LANES, QUADS - 1u);
    let own_set = thread % MEMBERS / LANES;
    for (var turn = 0u; turn * VALUE_BATCH * SETS < filled; turn++) {
#for u in range(value_batch)
        let key{{ u }} = (turn * VALUE_BATCH + {{ u }}u) * SETS + own_set;
#if scattered
        let is_absent{{ u }} = places[key{{ u }}] == NONE;
        let loaded{{ u }} = load_cell(vec2(select(places[key{{ u }}], 0u, is_absent{{ u }}), 1u), quad);
#else
        let loaded{{ u }} = load_cell(value_at(start, min(key{{ u }}, filled - 1u)), quad);
#endif
#endfor
#for u in range(value_batch)
        let value{{ u }} = widen_cell({{ "select(loaded" ~ u ~ ", Loaded(), is_absent" ~ u ~ ")" if scattered else "loaded" ~ u }});
#for v in range(vectors)
        let share{{ u }}_{{ v }} = shares[{{ v }}][thread / MEMBERS * PARTS * VALUE_TURNS + turn][{{ u }}][own_set];
        sums[{{ v }}] = mat4x4f({% for i in range(4) %}fma(vec4(share{{ u }}_{{ v }}[{{ i }}]), value{{ u }}, sums[{{ v }}][{{ i }}]), {% endfor %});
#endfor
#endfor
    }
    return sums;
}

fn store_query(query: vec2u, split: u32, quad: u32, sum: vec4f, highest: f32, total: f32) {
    if (partial_count() == 1u && params.sinks == NONE) {
        store_result(query.x, query.y, quad, sum, total);
        return;
    }
    let partial = partial_start(query.x, query.y, params.shard * split_count() + split);
    partials[partial + quad] = sum;
    if (quad == 0u) { partials[partial + QUADS] = vec4(highest, total, 0.0, 0.0); }
}

// Adds up the sets of threads, a query at a time.
fn finish(tile: Tile, split: u32, all_sums: Sums, all_highest: ByQuery, all_totals: ByQuery, thread: u32) {
    var sums = all_sums;
    var highest = all_highest;
    var totals = all_totals;
    let member = thread % MEMBERS;
    for (var query = 0u; query < 4u * VECTORS * min(params.heads, 1u); query++) {
        var sum = sums[0][0];
#if sets > 1
        workgroupBarrier();
        set_share(0u, thread, sum);
        workgroupBarrier();
        for (var other = LANES; other < MEMBERS && member < LANES; other += LANES) { sum += share_of(0u, thread + other); }
#endif
        if (member < QUADS && query_number(tile, thread, query) < tile.end) {
            store_query(row_and_head(tile, thread, query), split, member, sum, highest[0].x, totals[0].x);
        }
        // Shifting, where indexing would move them out of registers.
#for v in range(vectors)
#set next = [v + 1, vectors - 1] | min
        sums[{{ v }}] = mat4x4f(sums[{{ v }}][1], sums[{{ v }}][2], sums[{{ v }}][3], sums[{{ next }}][0]);
        highest[{{ v }}] = vec4(highest[{{ v }}].yzw, highest[{{ next }}].x);
        totals[{{ v }}] = vec4(totals[{{ v }}].yzw, totals[{{ next }}].x);
#endfor
    }
}

@compute @workgroup_size(TEAMS * MEMBERS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = tile_of(id);
    if (tile.first >= tile.end) { return; }
    let token = token_row(params.space, tile.row);
    // In bidirectional attention, every row attends to the keys that the last row does.
    let is_bidirectional = params.is_bidirectional != 0u;
    let own_run_index = row_index(select(token, span_of(row_span(token)).end - 1u, is_bidirectional));
    let run_index = select(own_run_index, params.encoder_rows - 1u, params.encoder_rows != 0u);
    let first_index = run_index + select(tile.first / group_heads(), 0u, is_bidirectional);
    let entries = (run_index + select((tile.end - 1u) / group_heads(), 0u, is_bidirectional) + 1u) / stride();
    var keys = entries;
#if pictures
    // The rows of a run are all of one picture, or of none.
    let picture_end = row_picture_end(token);
    keys = max(keys, picture_end);
#endif
#if masked
    let is_listed = batch.depth >= params.mask.min_depth && lists[list_start(tile.row)] <= params.mask.capacity;
    if (is_listed) { keys = lists[list_start(tile.row)]; }
#endif
#if around or biased
    let own_index = row_index(token);
#endif
#if around
    let first_page = (own_index - min(own_index, params.window)) / PAGE_ROWS;
    keys = min(keys, own_index + RUN_ROWS + params.window);
#else
    let first_page = (first_index + 1u - min(first_index + 1u, params.window)) / PAGE_ROWS;
#endif
    let own_key = thread % PAGE_ROWS;

#if stages
    let scales = stage_heads(tile, token, thread);
#else
    stage_queries(tile, thread);
#endif
    workgroupBarrier();
#if stores
    let own_page = shard_page(token, first_index / PAGE_ROWS);
    if (own_page < params.pages && (first_index / PAGE_ROWS - first_page) % split_count() == id.z) {
        store_entry(page_start(own_page, tile.kv_head), first_index % PAGE_ROWS, scales, thread);
    }
    storageBarrier();
#endif

#for v in range(vectors) if not scattered
    // Each query's place in the run, as bytes to save registers.
    let rows{{ v }} = dot(vec4({% for i in range(4) %}row_and_head(tile, thread, {{ 4 * v + i }}u).x - tile.row, {% endfor %}), vec4(1u) << BYTES);
#endfor
    var highest = array({% for v in range(vectors) %}vec4f(LOWEST), {% endfor %});
    var totals = ByQuery();
    var sums = Sums();

    for (var page = first_page + id.z; page * PAGE_ROWS < keys; page += split_count()) {
        let filled = min(keys - page * PAGE_ROWS, PAGE_ROWS);
        var present = own_key < filled;
#if scattered
        var entry = page * PAGE_ROWS + min(own_key, filled - 1u);
#if masked
        if (is_listed) {
            entry = lists[list_start(tile.row) + 1u + entry];
        } else {
            present = present && is_kept(tile.row, entry, entries);
        }
#endif
        let held = locate(token, entry);
        present = present && held.x < params.pages;
#else
        // Tested before it joins `thread` in a vector, all of which Tint then takes as non-uniform.
        let held_page = shard_page(token, page);
        if (held_page >= params.pages) { continue; }
        let held = vec2(held_page, own_key);
#endif
        let start = page_start(held.x, tile.kv_head);

        var scores = ByQuery();
        if (present) { scores = score_key(key_at(start, held.y), thread); }
#if parts > 1
        workgroupBarrier();
        set_share(0u, thread, scores[0]);
        workgroupBarrier();
        scores[0] += share_of(0u, thread ^ PAGE_ROWS);
#endif
#for v in range(vectors)
#if capped
        scores[{{ v }}] = params.cap * vec4({% for i in range(4) %}safe_tanh(scores[{{ v }}][{{ i }}] / params.cap), {% endfor %});
#endif
#if around or biased
        let distance{{ v }} = vec4i(page * PAGE_ROWS + own_key - own_index - ((vec4(rows{{ v }}) >> BYTES) & vec4(255u)));
#endif
#if biased
        scores[{{ v }}] += vec4({% for i in range(4) %}bias_of(tile.kv_head, distance{{ v }}[{{ i }}]), {% endfor %});
#endif
#if scattered
        let visible{{ v }} = vec4(present);
#elif around
        let visible{{ v }} = vec4(present) & (abs(distance{{ v }}) <= vec4(i32(params.window)));
#else
        // The distance to a later key wraps around, past any window.
        let last_key{{ v }} = min(run_index + ((vec4(rows{{ v }}) >> BYTES) & vec4(255u)), vec4(keys - 1u));
        let key{{ v }} = vec4(page * PAGE_ROWS + own_key);
        var visible{{ v }} = last_key{{ v }} - key{{ v }} < vec4(params.window);
#if pictures
        visible{{ v }} |= (last_key{{ v }} < key{{ v }}) & (key{{ v }} < vec4(picture_end));
#endif
#endif
        scores[{{ v }}] = select(vec4(LOWEST), scores[{{ v }}], visible{{ v }});
#endfor
        let best = team_max(scores, thread);
#if shuffle == 64 * parts
        // The reduction had no barrier of its own to wait for the readers of `shares`.
        workgroupBarrier();
#endif
#for v in range(vectors)
        {
            let raised = max(highest[{{ v }}], best[{{ v }}]);
            let rescale = exp(highest[{{ v }}] - raised);
            let weight = select(scores[{{ v }}], exp(scores[{{ v }}] - raised), are_finite(scores[{{ v }}]));
            let share = select(vec4(0.0), weight, visible{{ v }});
            set_share({{ v }}u, thread, share);
            highest[{{ v }}] = raised;
            // Each part has every key's weight.
            totals[{{ v }}] = totals[{{ v }}] * rescale + share / f32(PARTS);
#for i in range(4)
            sums[{{ v }}][{{ i }}] *= rescale[{{ i }}];
#endfor
        }
#endfor
#if scattered
        if (thread < PAGE_ROWS) { places[thread] = select(NONE, value_at(start, held.y).x, present); }
#endif
        workgroupBarrier();
        sums = add_values(sums, start, filled, thread);
    }
    finish(tile, id.z, sums, highest, team_sum(totals, thread), thread);
}
