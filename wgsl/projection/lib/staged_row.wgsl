// The matvec's input in workgroup memory, times its norm's weights. The lanes that share a unit would otherwise each
// read and multiply both.
//
// A `prologue` is a further norm and an expression that make that input, as where a normed branch is added to the
// residual. Each workgroup computes the whole row, which saves a dispatch, and the first writes it out for later stages.
#set turns = (8 * units + threads - 1) // threads

const ROW_QUADS = {{ 8 * units }}u;

// [unit][quad]. The ninth puts neighbouring units in different banks.
var<workgroup> staged_input: array<array<vec4f, 9>, {{ units }}>;

#if prologue is defined
#from "lib/reduce.wgsl" import reductions
{{ reductions("row", ["sum"], "f32") }}

struct Prologue {
    out: vec2u,
    weight: u32,
    epsilon: f32,
    bias: u32, // of a `layer_norm`
}

@group(0) @binding(6) var<storage, read_write> prologue_out: array<f32>; // [rows, columns]

fn prologue_formula(products: vec2f, row: u32, column: u32) -> f32 { return {{ prologue }}; }
#endif

// Returns this thread's share of the row's squares.
fn stage_row(row: u32, is_first: bool, thread: u32) -> f32 {
    var squares = 0.0;
#for turn in range(turns)
    let is_own{{ turn }} = {{ threads * turn }}u + thread < ROW_QUADS;
    let quad{{ turn }} = min({{ threads * turn }}u + thread, ROW_QUADS - 1u);
    var x{{ turn }} = input_quad(input_start(vec2(row, 0u)), quad{{ turn }});
#endfor
#if prologue is defined
#if layer_norm
    var total = 0.0;
#for turn in range(turns)
    let bias{{ turn }} = constant_quad(params.prologue.bias, quad{{ turn }});
    total += select(0.0, dot(x{{ turn }}, vec4(1.0)), is_own{{ turn }});
#endfor
    let mean = sum_row(total, thread) / f32(params.columns);
#endif
#for turn in range(turns)
#if layer_norm
    x{{ turn }} -= mean;
#endif
    squares += select(0.0, dot(x{{ turn }}, x{{ turn }}), is_own{{ turn }});
    x{{ turn }} *= constant_quad(params.prologue.weight, quad{{ turn }});
#endfor
    let scale = inverseSqrt(sum_row(squares, thread) / f32(params.columns) + params.prologue.epsilon);
    squares = 0.0;
#for turn in range(turns)
    x{{ turn }} = scale * x{{ turn }}{{ " + bias" ~ turn if layer_norm else "" }};
    x{{ turn }} = vec4({% for i in range(4) %}prologue_formula(vec2(x{{ turn }}[{{ i }}]), row, 4u * quad{{ turn }} + {{ i }}u), {% endfor %});
#endfor
#endif
#for turn in range(turns)
    let staged{{ turn }} = x{{ turn }}{{ " * constant_quad(params.norm_weight, quad" ~ turn ~ ")" if norm else "" }};
#endfor
#for turn in range(turns)
    squares += select(0.0, dot(x{{ turn }}, x{{ turn }}), is_own{{ turn }});
#if threads * (turn + 1) <= 8 * units
    staged_input[quad{{ turn }} / 8u][quad{{ turn }} % 8u] = staged{{ turn }};
#else
    if (is_own{{ turn }}) { staged_input[quad{{ turn }} / 8u][quad{{ turn }} % 8u] = staged{{ turn }}; }
#endif
#endfor
#for turn in range(turns) if prologue is defined
    if (is_first && is_own{{ turn }}) {
#for i in range(4)
        prologue_out[cell(params.prologue.out, row, 4u * quad{{ turn }} + {{ i }}u)] = x{{ turn }}[{{ i }}];
#endfor
    }
#endfor
    workgroupBarrier();
    return squares;
}
