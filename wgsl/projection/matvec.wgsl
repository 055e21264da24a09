// Projects one row of input: the kernel that decoding spends its time in.
//
// A workgroup takes `outputs` rows of weights, which is a tile or half of one, and as many of the other matrix if
// paired. `lanes` threads share a unit of 32 columns, each with four of those rows, and the sets of that many split
// the columns among them. With `units`, the input has that many and is staged first.
#include "projection/lib/projection.wgsl"
#from "projection/lib/dtypes.wgsl" import if_dtype

#if grouping == "routed"
@group(0) @binding(6) var<storage, read> routes: array<f32>; // [rows, the expert of each slot]
#elif units is defined
#include "projection/lib/staged_row.wgsl"
#endif

const OUTPUTS = {{ outputs }}u;
const LANES = {{ lanes }}u;
const THREADS = {{ threads }}u;
// Shuffles leave one partial sum of each lane for this many threads.
const SHARING = {{ [shuffle, lanes] | max }}u;

var<workgroup> partials: array<array<vec4f, LANES>, THREADS / SHARING>;
#if norm
var<workgroup> partial_squares: array<array<f32, LANES>, THREADS / SHARING>;
#endif

// A thread's share of the products of four rows, and of the input's squares.
struct Sums {
    products: vec4f,
    squares: f32,
}

// One chain of multiply-adds is the fewest instructions. The other rows' chains hide its latency.
fn dot16(a: mat4x4f, b: mat4x4f) -> f32 {
    var sum = a[0].x * b[0].x;
#for i in range(1, 16)
    sum = fma(a[{{ i // 4 }}][{{ i % 4 }}], b[{{ i // 4 }}][{{ i % 4 }}], sum);
#endfor
    return sum;
}

fn total16(a: mat4x4f) -> f32 {
    let sum = a[0] + a[1] + a[2] + a[3];
    return (sum.x + sum.y) + (sum.z + sum.w);
}

fn add_product(sum: f32, half: Half, input: mat4x4f, total: f32) -> f32 {
    return fma(half.scale, dot16(half.values, input), fma(half.offset, total, sum));
}

fn input_half(start: u32, unit: u32, half: u32) -> mat4x4f {
    return mat4x4f(
#for q in range(4)
#set quad = "4u * half + " ~ q ~ "u"
#if units is defined
        staged_input[unit][{{ quad }}],
#else
        input_quad(start, 8u * unit + {{ quad }}){{ " * constant_quad(params.norm_weight, 8u * unit + " ~ quad ~ ")" if norm else "" }},
#endif
#endfor
    );
}

// Adds every `THREADS / LANES`-th unit, from the thread's first.
fn add_units(before: Sums, source: Source, start: u32, thread: u32) -> Sums {
    var sums = before;
    var unit = thread / LANES;
    // Tested at its end: some compilers run a loop's body once more, masked, after a test at its start fails.
    loop {
#if norm and units is not defined
        // The lanes share out the squares. Reading those quads again is cheaper than choosing among registers.
#for q in range(8 // lanes)
        let own{{ q }} = input_quad(start, 8u * unit + thread % LANES + {{ q * lanes }}u);
#for i in range(4)
        sums.squares = fma(own{{ q }}[{{ i }}], own{{ q }}[{{ i }}], sums.squares);
#endfor
#endfor
#endif
#for half in range(2)
        let input{{ half }} = input_half(start, unit, {{ half }}u);
        let total{{ half }} = total16(input{{ half }});
#endfor
#for dtype in dtypes
        {{ if_dtype("source.dtype", loop) }}{
#for half in range(2)
#for row in range(4)
            sums.products[{{ row }}] = add_product(sums.products[{{ row }}], read_{{ dtype }}(row_half_at(source, {{ row }}u, unit, {{ half }}u)), input{{ half }}, total{{ half }});
#endfor
#endfor
        }
#endfor
        continuing {
            unit += THREADS / LANES;
            break if unit >= unit_count();
        }
    }
    return sums;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
#if grouping
    let item = vec2(id.y, group_index(id) / params.matrix_groups);
    if (item.y >= params.slots) { return; }
    let matrix = {{ "u32(routes[cell(params.routes, item.x, item.y)])" if grouping == "routed" else "item.y" }};
    let part = part_of(group_index(id) % params.matrix_groups, matrix);
#else
    let item = vec2(id.y, 0u);
    let part = part_of(group_index(id));
#endif
    let first_output = part.group * OUTPUTS;
    if (first_output >= part.rows) { return; }
    let lane = thread % LANES;
    let first_row = first_output + 4u * lane % OUTPUTS;
    let source = source_of(part, {{ "lane >= LANES / 2u" if paired else "false" }}, first_output / TILE_ROWS, lane_of(first_row));

    var sums = Sums();
#if units is defined
    sums.squares = stage_row(item.x, group_index(id) == 0u, thread);
#endif
    if (thread / LANES < unit_count()) { sums = add_units(sums, source, input_start(item), thread); }

#for mask in [2, 4, 8, 16, 32, 64] if mask >= lanes and mask < shuffle
    sums.products += subgroupShuffleXor(sums.products, {{ mask }}u);
#if norm
    sums.squares += subgroupShuffleXor(sums.squares, {{ mask }}u);
#endif
#endfor
    if (thread % SHARING < LANES) {
        partials[thread / SHARING][lane] = sums.products;
#if norm
        partial_squares[thread / SHARING][lane] = sums.squares;
#endif
    }
    workgroupBarrier();
    if (thread >= OUTPUTS) { return; }

    var products = vec2(0.0);
    var squares = 0.0;
    for (var at = 0u; at < THREADS / SHARING; at++) {
        products.x += partials[at][thread / 4u][thread % 4u];
#if paired
        products.y += partials[at][LANES / 2u + thread / 4u][thread % 4u];
#endif
#for other in range(lanes) if norm
        squares += partial_squares[at][{{ other }}];
#endfor
    }
#if norm
    products *= inverseSqrt(squares / f32(params.columns) + params.epsilon);
#endif
    store(part, item, first_output + thread, epilogue(part, item, first_output + thread, products));
}
