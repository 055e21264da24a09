// The matmul on cooperative matrices: f16 operands, f32 sums. Its input comes from narrow.wgsl.
//
// A workgroup stages 32 columns of its 64 rows of weights, and issues the loads for the next 32. Each of four subgroups
// multiplies all of them by a quarter of the items. Where subgroups are narrower than planned, the others repeat these.
// Consecutive rows of input are read in place. With `grouping` the items lie apart, and are staged too.
enable f16;
enable wgpu_cooperative_matrix;
#set input_type = "Sixteen" if grouping else "f16"
#include "projection/lib/projection.wgsl"
#include "projection/lib/matmul.wgsl"
#include "projection/lib/rounded.wgsl"
#from "projection/lib/dtypes.wgsl" import decoder
#set kind = "mixed" if dtypes | length > 1 else dtypes[0]
#set across = 64 // size
#set down = tile_rows // (4 * size)
#set matrix = "coop_mat" ~ size ~ "x" ~ size
#set turns = (127 + threads) // threads

const SIZE = {{ size }}u;
const AREA = SIZE * SIZE;
const THREADS = {{ threads }}u;

// A half of a unit. It is loaded and stored whole, so its one index is clamped once and the compiler can use vectors.
alias Sixteen = array<f16, 16>;

var<workgroup> staged_weights: array<Sixteen, 2u * 64u>; // [half, row]
#if grouping
var<workgroup> staged_input: array<Sixteen, 2u * TILE_ITEMS>; // [half, item]
#endif
var<workgroup> results: array<f32, 8u * AREA>; // [half of the 64 rows, subgroup, item, row of weights]

fn load_fields(source: Source, unit: u32, half: u32) -> Stored { return {{ decoder("load", kind, "clamped_half(source, unit, half)") }}; }

fn decode_fields(source: Source, fields: Stored, unit: u32, half: u32) -> Sixteen {
    let values = weights_of({{ decoder("decode", kind, "fields, half_at(source, unit, half)") }});
    return Sixteen({% for i in range(16) %}f16(values[{{ i // 4 }}][{{ i % 4 }}]), {% endfor %});
}

fn item_exponent(item: vec2u) -> f32 {
    return f32({{ "x[(input_start(item) + rounded_columns()) / 16u][0]" if grouping else "x[input_start(item) + rounded_columns()]" }});
}

fn store_results(tile: Tile, id: vec3u, first_item: u32, first_output: u32, thread: u32) {
    workgroupBarrier();
    for (var at = thread; at < 4u * AREA; at += THREADS) {
        let place = first_item + at / AREA * TILE_ITEMS / 4u + at % AREA / SIZE;
        if (place >= tile.items) { continue; }
        let item = item_of(tile, id, place);
        let products = vec2(results[at], results[4u * AREA + at]) * power_of_two(item_exponent(item));
        let output = tile.part.group * OUTPUTS + first_output + at % SIZE;
        store(tile.part, item, output, epilogue(tile.part, item, output, products));
#if not paired
        store(tile.part, item, output + 32u, epilogue(tile.part, item, output + 32u, products.yx));
#endif
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32, @builtin(subgroup_id) subgroup: u32) {
#if grouping == "routed"
    // Written out, because naga takes the result of a function or of `||` as non-uniform, and then refuses the matrices.
    if (id.y >= tiles[0]) { return; }
    if (tiles[params.routes.x + id.y * params.routes.y] - params.first_matrix >= params.matrices) { return; }
#endif
    let tile = tile_of(id);
    let first_item = subgroup % 4u * TILE_ITEMS / 4u;

#for turn in range(turns)
    let own{{ turn }} = ({{ turn * threads }}u + thread) % 128u;
    let source{{ turn }} = tile_source(tile.part, own{{ turn }} % 64u);
    var fields{{ turn }} = load_fields(source{{ turn }}, 0u, own{{ turn }} / 64u);
#endfor
#for t in range(down)
#for w in range(across)
    var sums{{ t }}_{{ w }} = {{ matrix }}<f32, C>();
#endfor
#endfor
    for (var unit = 0u; unit < unit_count(); unit++) {
        if (thread < 128u) {
#for turn in range(turns)
            staged_weights[own{{ turn }}] = decode_fields(source{{ turn }}, fields{{ turn }}, unit, own{{ turn }} / 64u);
            fields{{ turn }} = load_fields(source{{ turn }}, unit + 1u, own{{ turn }} / 64u);
#endfor
        }
#if grouping
        for (var at = thread; at < 2u * TILE_ITEMS; at += THREADS) {
            staged_input[at] = x[input_start(item_of(tile, id, at % TILE_ITEMS)) / 16u + 2u * unit + at / TILE_ITEMS];
        }
#endif
        workgroupBarrier();
        for (var column = 0u; column < 32u; column += SIZE) {
#for t in range(down)
#if grouping
            let input{{ t }} = coopLoadT<{{ matrix }}<f16, A>>(&staged_input[column / 16u * TILE_ITEMS + {{ t * size }}u + first_item][column % 16u], 16u);
#else
            let start{{ t }} = (id.y * TILE_ITEMS + first_item + {{ t * size }}u) * params.x.y;
            let input{{ t }} = coopLoadT<{{ matrix }}<f16, A>>(&x[start{{ t }} + 32u * unit + column], params.x.y);
#endif
#endfor
#for w in range(across)
            let rows{{ w }} = coopLoad<{{ matrix }}<f16, B>>(&staged_weights[column / 16u * 64u + {{ w * size }}u][column % 16u], 16u);
#for t in range(down)
            sums{{ t }}_{{ w }} = coopMultiplyAdd(input{{ t }}, rows{{ w }}, sums{{ t }}_{{ w }});
#endfor
#endfor
        }
        workgroupBarrier();
    }
#for t in range(down)
#for w in range(across // 2)
    coopStoreT(sums{{ t }}_{{ w }}, &results[subgroup % 4u * AREA], SIZE);
    coopStoreT(sums{{ t }}_{{ w + across // 2 }}, &results[(4u + subgroup % 4u) * AREA], SIZE);
    store_results(tile, id, {{ t }}u * SIZE, {{ w }}u * SIZE, thread);
#endfor
#endfor
}
