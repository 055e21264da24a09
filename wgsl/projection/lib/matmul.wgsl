// The tile that a workgroup of any matmul takes: 64 rows of weights (32 of each matrix, if paired), and `tile_rows`
// items of input.
#from "projection/lib/dtypes.wgsl" import if_dtype

const OUTPUTS = {{ 32 if paired else 64 }}u;
const TILE_ITEMS = {{ tile_rows }}u;

struct Tile {
    part: Part,
    // It may be more than the tile has room for, and is 0 if the workgroup has nothing to do.
    items: u32,
}

#if grouping == "routed"
@group(0) @binding(6) var<storage, read> tiles: array<u32>; // as experts/group_rows.wgsl lists them

fn tile_word(id: vec3u, word: u32) -> u32 { return tiles[cell(params.routes, id.y, word)]; }
#endif

fn tile_of(id: vec3u) -> Tile {
#if grouping == "routed"
    let part = part_of(group_index(id), tile_word(id, 0u));
    let items = select(0u, tile_word(id, 1u), id.y < tiles[0]);
#else
    let part = part_of({{ "group_index(id) % params.matrix_groups, group_index(id) / params.matrix_groups" if grouping else "group_index(id)" }});
    let items = batch.counts[params.space] - id.y * TILE_ITEMS;
#endif
    return Tile(part, select(0u, items, part.group * OUTPUTS < part.rows));
}

// Places past the tile's last item repeat it.
fn item_of(tile: Tile, id: vec3u, wanted: u32) -> vec2u {
    let place = min(wanted, tile.items - 1u);
#if grouping == "routed"
    let item = tile_word(id, 2u + place);
    return vec2(item / params.slots, item % params.slots);
#else
    return vec2(id.y * TILE_ITEMS + place, {{ "group_index(id) / params.matrix_groups" if grouping else "0u" }});
#endif
}

// One of the tile's 64 rows of weights.
fn tile_source(part: Part, place: u32) -> Source {
    let row = min(part.group * OUTPUTS + place % OUTPUTS, part.rows - 1u);
    return source_of(part, {{ "place >= OUTPUTS" if paired else "false" }}, row / TILE_ROWS, lane_of(row));
}

// Units past the row's end repeat its last.
fn clamped_half(source: Source, unit: u32, half: u32) -> HalfAt { return half_at(source, min(unit, unit_count() - 1u), half); }

// Decoders for threads that do not all have the same type.
#for function, result in [("load", "Stored"), ("codes", "Codes") if rounding == "int8" else ("decode", "Half")] if dtypes | length > 1
fn {{ function }}_mixed({{ "" if loop.first else "fields: Stored, " }}at: HalfAt, dtype: u32) -> {{ result }} {
    var result: {{ result }};
#set arguments = "at" if loop.first else "fields, at"
#for dtype in dtypes
    {{ if_dtype("dtype", loop) }}{ result = {{ function }}_{{ dtype }}({{ arguments }}); }
#endfor
    return result;
}
#endfor
