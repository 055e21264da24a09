// Projects a few rows of input, as several requests that decode together have. Each weight is read and decoded once
// for up to `tokens` of them.
//
// A workgroup takes one tile of 16 rows of weights, or one of each matrix if paired. A thread keeps the sums of four
// such rows for each row of input, and takes its units of 32 columns a quad at a time, to stay within its registers.
#include "projection/lib/projection.wgsl"
#from "projection/lib/dtypes.wgsl" import if_dtype

const TOKENS = {{ tokens }}u;
const LANES = {{ lanes }}u;
const THREADS = {{ threads }}u;
// Shuffles leave one partial sum of each lane for this many threads.
const SHARING = {{ [shuffle, lanes] | max }}u;
const PARTIALS = THREADS / SHARING * LANES;

var<workgroup> partials: array<vec4f, TOKENS * PARTIALS>;

alias Sums = array<vec4f, TOKENS>;

// Rows of input go four at a time, which is what fits in the registers. Those past the last repeat it, since a branch for
// each would make its loads wait for those of the one before.
#set early = [tokens, 4] | min
#for dtype in dtypes
fn add_unit_{{ dtype }}(before: Sums, source: Source, unit: u32, first: u32, count: u32, slot: u32) -> Sums {
    var sums = before;
    // A bound that the compiler cannot see keeps it from decoding both halves at once.
    for (var half = 0u; half < 2u * min(params.columns, 1u); half++) {
#for row in range(4) if dtype != "f32"
        let fields{{ row }} = load_{{ dtype }}(row_half_at(source, {{ row }}u, unit, half));
#endfor
#for q in range(4)
        // Always true. In one block, compilers would read the input of all four quads first, and run out of registers.
        if (params.matrices + {{ q }}u > {{ q }}u) {
#for t in range(early)
            let input{{ t }} = input_quad(input_start(vec2(first + min({{ t }}u, count - 1u), slot)), 8u * unit + 4u * half + {{ q }}u);
#endfor
#if dtype == "f32"
            // Whole halves of f32 would fill the registers. Compilers keep only the loads of this quad.
#for row in range(4)
            let fields{{ row }} = load_f32(row_half_at(source, {{ row }}u, unit, half));
#endfor
#endif
            let rows = transpose(mat4x4f({% for row in range(4) %}weights_of(decode_{{ dtype }}(fields{{ row }}, row_half_at(source, {{ row }}u, unit, half)))[{{ q }}], {% endfor %}));
#for t in range(early)
            sums[{{ t }}] = accumulate(sums[{{ t }}], rows, input{{ t }});
#endfor
#if tokens > early
            if (count > {{ early }}u) {
#for t in range(early, tokens)
                let input{{ t }} = input_quad(input_start(vec2(first + min({{ t }}u, count - 1u), slot)), 8u * unit + 4u * half + {{ q }}u);
#endfor
#for t in range(early, tokens)
                sums[{{ t }}] = accumulate(sums[{{ t }}], rows, input{{ t }});
#endfor
            }
#endif
        }
#endfor
    }
    return sums;
}
#endfor

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
#if grouping
    let slot = group_index(id) / params.matrix_groups;
    if (slot >= params.slots) { return; }
    let part = part_of(group_index(id) % params.matrix_groups, slot);
#else
    let slot = 0u;
    let part = part_of(group_index(id));
#endif
    if (part.group * TILE_ROWS >= part.rows) { return; }
    let first = id.y * TOKENS;
    let count = min(batch.counts[params.space] - first, TOKENS);
    let lane = thread % LANES;
    let source = source_of(part, {{ "lane >= 4u" if paired else "false" }}, part.group, vec2(lane % 4u, 0u));

    var sums = Sums();
    var unit = thread / LANES;
    if (unit < unit_count()) {
        // Tested at its end, as in the matvec.
        loop {
#for dtype in dtypes
            {{ if_dtype("source.dtype", loop) }}{ sums = add_unit_{{ dtype }}(sums, source, unit, first, count, slot); }
#endfor
            continuing {
                unit += THREADS / LANES;
                break if unit >= unit_count();
            }
        }
    }

#for t in range(tokens)
#for mask in [4, 8, 16, 32, 64] if mask >= lanes and mask < shuffle
    sums[{{ t }}] += subgroupShuffleXor(sums[{{ t }}], {{ mask }}u);
#endfor
    if (thread % SHARING < LANES) { partials[{{ t }}u * PARTIALS + thread / SHARING * LANES + lane] = sums[{{ t }}]; }
#endfor
    workgroupBarrier();

    for (var result = thread; result < count * TILE_ROWS; result += THREADS) {
        let token = result / TILE_ROWS;
        let row = result % TILE_ROWS;
        var products = vec2(0.0);
        for (var at = token * PARTIALS + row / 4u; at < (token + 1u) * PARTIALS; at += LANES) {
            products.x += partials[at][row % 4u];
#if paired
            products.y += partials[at + 4u][row % 4u];
#endif
        }
        let item = vec2(first + token, slot);
        let output = part.group * TILE_ROWS + row;
        store(part, item, output, epilogue(part, item, output, products));
    }
}
