// Projects many rows of input: the kernel that prompts spend their time in.
//
// A workgroup stages 32 columns of its weights and its input in workgroup memory. Each thread issues the loads for the
// next 32 before it multiplies these. With a `rounding` of "f16", the input comes from narrow.wgsl, and both are staged
// as f16, which halves the reads of workgroup memory. The sums are f32.
#set narrow = rounding == "f16"
#if narrow
#set input_type = "vec4u"
#endif
#include "projection/lib/projection.wgsl"
#include "projection/lib/matmul.wgsl"
#include "projection/lib/rounded.wgsl"
#include "projection/lib/register_tile.wgsl"
#from "projection/lib/dtypes.wgsl" import decoder, if_dtype
#set kinds = ["mixed"] if paired and dtypes | length > 1 else dtypes
#set tokens = tile_rows // 16
#set loads = tokens // 2 if narrow else tokens

// Columns are staged in vectors of 16 bytes.
alias Staged = {{ "vec4u" if narrow else "vec4f" }};
const VECTORS = {{ 4 if narrow else 8 }}u;

// Each index has a dimension of its own, so that only those that vary are clamped, and the others become offsets.
var<workgroup> staged_weights: array<array<array<Staged, 8>, 8>, VECTORS>;    // [vector][row / 8][row % 8]
var<workgroup> staged_input: array<array<array<Staged, VECTORS>, TOKENS>, 16>; // [thread / 8][token][vector]

// A thread stages a half of one row.
fn stage_weights(values: mat4x4f, thread: u32) {
    let first = thread / 64u * VECTORS / 2u;
#for v in range(2 if narrow else 4)
#set vector = "vec4(pack_quad(values[" ~ 2 * v ~ "]), pack_quad(values[" ~ (2 * v + 1) ~ "]))" if narrow else "values[" ~ v ~ "]"
    staged_weights[first + {{ v }}u][thread / 8u % 8u][thread % 8u] = {{ vector }};
#endfor
}

// The eight threads that share some items stage them. This is the token of a thread's nth load.
fn staged_token(nth: u32, thread: u32) -> u32 { return (8u * nth + thread % 8u) / VECTORS; }

fn load_input(start: u32, unit: u32, thread: u32) -> Staged {
    let vector = VECTORS * min(unit, unit_count() - 1u) + thread % VECTORS;
    return {{ "x[start / 8u + vector]" if narrow else "input_quad(start, vector)" }};
}

fn add_quads(sum: f32, a: vec4f, b: vec4f) -> f32 { return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum)))); }

fn add_product(sum: f32, a: Staged, b: Staged) -> f32 {
#if narrow
    return add_quads(add_quads(sum, unpack_quad(a.xy), unpack_quad(b.xy)), unpack_quad(a.zw), unpack_quad(b.zw));
#else
    return add_quads(sum, a, b);
#endif
}

fn add_products(before: Sums, thread: u32) -> Sums {
    var sums = before;
    // A bound that the compiler cannot see keeps it from unrolling, and then running out of registers.
    for (var vector = 0u; vector < VECTORS * min(params.columns, 1u); vector++) {
#for t in range(tokens)
        let input{{ t }} = staged_input[thread / 8u][{{ t }}][vector];
#endfor
#for row in range(8)
        let row{{ row }} = staged_weights[vector][{{ row }}][thread % 8u];
#for t in range(tokens)
#set sum = "sums[" ~ t ~ "][" ~ row // 4 ~ "][" ~ row % 4 ~ "]"
        {{ sum }} = add_product({{ sum }}, row{{ row }}, input{{ t }});
#endfor
#endfor
    }
    return sums;
}

#macro stage(kind)
            stage_weights(weights_of({{ decoder("decode", kind, "fields, at") }}), thread);
#for i in range(loads)
            staged_input[thread / 8u][staged_token({{ i }}u, thread)][thread % VECTORS] = input{{ i }};
#endfor
#endmacro

// Each type has its own loop, since a compiler waits for a load before it joins two branches.
#for kind in kinds
fn multiply_{{ kind }}(tile: Tile, id: vec3u, thread: u32) -> Sums {
    let source = tile_source(tile.part, thread % 64u);
#for i in range(loads)
    let start{{ i }} = input_start(item_of(tile, id, first_place(thread) + staged_token({{ i }}u, thread)));
#endfor
    var sums = Sums();
    for (var unit = 0u; unit <= unit_count(); unit++) {
        let at = clamped_half(source, unit, thread / 64u);
        let fields = {{ decoder("load", kind, "at") }};
#for i in range(loads)
        let input{{ i }} = load_input(start{{ i }}, unit, thread);
#endfor
        // With a use in each branch, the loads cannot be moved down past the multiplication.
        if (unit == 0u) {
{{ stage(kind) }}
        } else {
            if (first_place(thread) < tile.items) { sums = add_products(sums, thread); }
            workgroupBarrier();
{{ stage(kind) }}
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
    var sums: Sums;
#for kind in kinds
    {{ if_dtype("tile.part.dtypes.x", loop) }}{ sums = multiply_{{ kind }}(tile, id, thread); }
#endfor
    store_sums(tile, id, thread, sums);
}
