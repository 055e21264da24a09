// The matmul on packed 8-bit dot products. Its input comes from quantize.wgsl, and the weights keep their own codes.
//
// A workgroup stages two units of 32 columns, and each thread issues the loads of the next two units of weights before
// it multiplies. Doing so for the input too would take more registers than Intel has.
#set input_type = "vec4u"
#include "projection/lib/projection.wgsl"
#include "projection/lib/matmul.wgsl"
#include "projection/lib/rounded.wgsl"
#include "projection/lib/register_tile.wgsl"
#from "projection/lib/dtypes.wgsl" import decoder, if_dtype
#set kinds = ["mixed"] if paired and dtypes | length > 1 else dtypes
#set tokens = tile_rows // 16
#set with_half_scales = ["q2_k", "q3_k", "q6_k", "iq1_m", "iq2_s", "iq2_xs", "nvfp4"]
#set with_minimum = ["q2_k", "q4_1", "q4_k", "q5_1", "q5_k"]

// [unit][the codes of each half, then both scales and both minimums][row / 8][row % 8]
var<workgroup> staged_weights: array<array<array<array<vec4u, 8>, 8>, 3>, 2>;
// [thread / 8][token][unit][the codes of each half, then the factors twice, so that all eight threads store]
var<workgroup> staged_input: array<array<array<array<vec4u, 4>, 2>, TOKENS>, 16>;
// Where each item's input starts. There are no registers to spare for these.
var<workgroup> starts: array<array<u32, TOKENS>, 16>;

// The codes less their zero, as signed bytes. No byte carries into the next.
fn signed_bytes(codes: Codes) -> vec4u {
    if (codes.zero == 0u) { return codes.bytes; }
    return (codes.bytes + (128u - codes.zero) * BYTE_ONES) ^ (128u * BYTE_ONES);
}

// A thread stages a unit of one row.
fn stage_weights(low: Codes, high: Codes, thread: u32) {
    let factors = bitcast<vec4u>(vec4(low.scale, high.scale, low.minimum, high.minimum));
#for vector in ["signed_bytes(low)", "signed_bytes(high)", "factors"]
    staged_weights[thread / 64u][{{ loop.index0 }}][thread / 8u % 8u][thread % 8u] = {{ vector }};
#endfor
}

fn load_input(start: u32, unit: u32, thread: u32) -> vec4u {
    return x[start + UNIT_VECTORS * min(unit + thread % 8u / 4u, unit_count() - 1u) + min(thread % 4u, UNIT_VECTORS - 1u)];
}

fn dot16(a: vec4u, b: vec4u, sum: i32) -> i32 {
    return dot4I8Packed(a.w, b.w) + (dot4I8Packed(a.z, b.z) + (dot4I8Packed(a.y, b.y) + (dot4I8Packed(a.x, b.x) + sum)));
}

// A unit of weights or of input.
struct Quantized {
    low: vec4u,
    high: vec4u,
    factors: vec4f,
}

#macro stage(kind)
#for t in range(tokens)
            let input{{ t }} = load_input(starts[thread / 8u][{{ t }}], unit, thread);
#endfor
            stage_weights({{ decoder("codes", kind, "low, low_at") }}, {{ decoder("codes", kind, "high, high_at") }}, thread);
#for t in range(tokens)
            staged_input[thread / 8u][{{ t }}][thread % 8u / 4u][thread % 4u] = input{{ t }};
#endfor
#endmacro

#for dtype in kinds
#set types = dtypes if dtype == "mixed" else [dtype]
#set halves = types | select("in", with_half_scales) | list
#set minimum = types | select("in", with_minimum) | list
fn add_product_{{ dtype }}(sum: f32, row: Quantized, input: Quantized) -> f32 {
#if halves
    let dots = vec2f(vec2(dot16(row.low, input.low, 0), dot16(row.high, input.high, 0)));
    let scaled = fma(fma(dots.x, row.factors.x, dots.y * row.factors.y), input.factors.x, sum);
    return {{ "fma(row.factors.z, input.factors.y, fma(row.factors.w, input.factors.z, scaled))" if minimum else "scaled" }};
#else
    let scaled = fma(f32(dot16(row.high, input.high, dot16(row.low, input.low, 0))), row.factors.x * input.factors.x, sum);
    return {{ "fma(row.factors.z, input.factors.w, scaled)" if minimum else "scaled" }};
#endif
}

fn add_products_{{ dtype }}(before: Sums, units: u32, thread: u32) -> Sums {
    var sums = before;
    for (var unit = 0u; unit < units; unit++) {
#for t in range(tokens)
        let staged{{ t }} = &staged_input[thread / 8u][{{ t }}][unit];
        let input{{ t }} = Quantized((*staged{{ t }})[0], (*staged{{ t }})[1], bitcast<vec4f>((*staged{{ t }})[2]));
#endfor
        let rows = &staged_weights[unit];
#for row in range(8)
        // Always true. In one block, Intel's compiler would read every row before it multiplies any, and spill.
        if ({{ "rounded_columns() > " ~ row ~ "u" if row else "true" }}) {
#set at = "[" ~ row ~ "][thread % 8u]"
            let row = Quantized((*rows)[0]{{ at }}, (*rows)[1]{{ at }}, bitcast<vec4f>((*rows)[2]{{ at }}));
#for t in range(tokens)
#set sum = "sums[" ~ t ~ "][" ~ row // 4 ~ "][" ~ row % 4 ~ "]"
            {{ sum }} = add_product_{{ dtype }}({{ sum }}, row, input{{ t }});
#endfor
        }
#endfor
    }
    return sums;
}

// The loop is that of matmul.wgsl, which gives the reasons for its form.
fn multiply_{{ dtype }}(tile: Tile, id: vec3u, thread: u32) -> Sums {
    let source = tile_source(tile.part, thread % 64u);
    var sums = Sums();
    for (var unit = 0u; unit < unit_count() + 2u; unit += 2u) {
        let low_at = clamped_half(source, unit + thread / 64u, 0u);
        let high_at = clamped_half(source, unit + thread / 64u, 1u);
        let low = {{ decoder("load", dtype, "low_at") }};
        let high = {{ decoder("load", dtype, "high_at") }};
        if (unit == 0u) {
{{ stage(dtype) }}
        } else {
            let units = select(0u, min(unit_count() + 2u - unit, 2u), first_place(thread) < tile.items);
            sums = add_products_{{ dtype }}(sums, units, thread);
            workgroupBarrier();
{{ stage(dtype) }}
        }
        workgroupBarrier();
    }
    return sums;
}
#endfor

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = tile_of(id);
    if (tile.items == 0u) { return; }
    if (thread < TILE_ITEMS) { starts[thread / TOKENS][thread % TOKENS] = input_start(item_of(tile, id, thread)); }
    workgroupBarrier();
    var sums: Sums;
#for kind in kinds
    {{ if_dtype("tile.part.dtypes.x", loop) }}{ sums = multiply_{{ kind }}(tile, id, thread); }
#endfor
    store_sums(tile, id, thread, sums);
}
