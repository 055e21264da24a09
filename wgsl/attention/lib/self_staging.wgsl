// For a tile of one row: norms and rotates its queries into `staged`, and with `stores` its key and value too.
// A thread takes the same channel of them all, so their loads are in flight together.
#with first_input = 5
#include "attention/lib/heads.wgsl"
#endwith

#if stores
// A channel of the key and of the value. Each team writes a copy: loads would be moved down into a branch for one.
var<workgroup> own_entry: array<array<array<vec2f, 4>, STAGED_QUADS>, TEAMS>;

fn store_entry(start: u32, entry: u32, scales: vec2f, thread: u32) {
    for (var quad = thread; quad < KEY_QUADS; quad += TEAMS * MEMBERS) {
        let both = transpose(mat4x2f({% for i in range(4) %}scales * own_entry[0][quad][{{ i }}], {% endfor %}));
        let key = key_at(start, entry);
        cache[key.x + quad * key.y] = to_cache(both[0]);
        cache[value_at(start, entry).x + quad] = to_cache(both[1]);
    }
}
#endif

// Returns what is left to multiply the key and the value by.
fn stage_heads(tile: Tile, token: u32, thread: u32) -> vec2f {
    let query_scale = params.staging.epsilons.w;
    var squares = ByQuery();
    var entry_squares = ByQuery();
    for (var channel = thread % MEMBERS; channel < 4u * STAGED_QUADS; channel += MEMBERS) {
        let transform = transform_of(QUERY, channel, true);
#for query in range(4 * vectors)
        let query{{ query }} = raw_pair(Head(QUERY, row_and_head(tile, thread, {{ query }}u).y, tile.row), transform);
#endfor
#for name, kind in [("key", "KEY"), ("value", "VALUE")] if stores
        let {{ name }}_transform = transform_of({{ kind }}, channel, {{ "true" if loop.first else "false" }});
        let {{ name }}_pair = raw_pair(Head({{ kind }}, tile.kv_head, tile.row), {{ name }}_transform);
#endfor

        let factors = factors_of(QUERY, token, transform);
        let at = staged_at(thread, channel / 4u);
#for v in range(vectors)
        let made{{ v }} = transpose(mat4x2f({% for i in range(4) %}transformed(query{{ 4 * v + i }}, factors, transform), {% endfor %}));
        staged[at.x][at.y][{{ v }}][channel % 4u] = made{{ v }}[0]{{ "" if norm else " * query_scale" }};
        squares[{{ v }}] += made{{ v }}[1];
#endfor
#if stores
#for name, kind in [("key", "KEY"), ("value", "VALUE")]
        let {{ name }} = transformed({{ name }}_pair, factors_of({{ kind }}, token, {{ name }}_transform), {{ name }}_transform);
#endfor
        entry_squares[0] += vec4(key.y, value.y, 0.0, 0.0);
        own_entry[thread / MEMBERS][channel / 4u][channel % 4u] = vec2(key.x, value.x);
#endif
    }
#if norm
    let sums = team_sum(squares, thread);
#for v in range(vectors)
    let scales{{ v }} = vec4({% for i in range(4) %}head_scale(QUERY, sums[{{ v }}][{{ i }}]), {% endfor %});
#endfor
    for (var channel = thread % MEMBERS; channel < 4u * STAGED_QUADS; channel += MEMBERS) {
        let at = staged_at(thread, channel / 4u);
#for v in range(vectors)
        staged[at.x][at.y][{{ v }}][channel % 4u] *= scales{{ v }};
#endfor
    }
#endif
#if norm and stores
    let entry_sums = team_sum(entry_squares, thread)[0];
    return vec2(head_scale(KEY, entry_sums.x), head_scale(VALUE, entry_sums.y));
#else
    return vec2(1.0);
#endif
}
