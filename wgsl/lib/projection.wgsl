// What matvec and matmul share: joined matrices of any types, the input, and the epilogue.
//
// `variants` lists the type of each kind of part. In a paired projection there is one variant, of two types:
// parts 0 and 1 give the two products of each column.
#include "lib/batch.wgsl"

struct Params {
    x: vec2u,
    out: vec2u,
    columns: u32,
    space: u32,
    norm_weight: u32,
    epsilon: f32,
    first_groups: vec4u,
    parts: array<vec4u, 4>, // matrix, rows, first output column, variant
    leaves: array<vec4u, {{ leaves }}>,
}

#if aligned
@group(0) @binding(2) var<storage, read> x: array<vec4f>; // [rows, columns]
#else
@group(0) @binding(2) var<storage, read> x: array<f32>;
#endif
@group(0) @binding(3) var<storage, read> weights: array<vec4u>;
@group(0) @binding(4) var<storage, read> constants: array<vec4u>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>; // [rows, outputs]

#include "lib/weights.wgsl"
#with first_operand = 6
#include "lib/formula.wgsl"
#endwith

struct Part {
    matrix: u32,
    rows: u32,
    column: u32,
    variant: u32,
    group: u32, // this workgroup's place within the part
}

fn part_of(group: u32) -> Part {
    let reached = vec4u(vec4(group) >= params.first_groups);
    let index = reached.y + reached.z + reached.w;
    let part = params.parts[index];
    return Part(part.x, part.y, part.z, part.w, group - params.first_groups[index]);
}

// Four columns of a row of the input. Those past its end are zero.
fn input_quad(row: u32, quad: u32) -> vec4f {
#if aligned
    return x[cell(params.x, row, 0u) / 4u + quad];
#else
    let columns = 4u * quad + vec4(0u, 1u, 2u, 3u);
    let at = cell(params.x, row, 0u) + min(columns, vec4(params.columns - 1u));
    return select(vec4(0.0), vec4(x[at.x], x[at.y], x[at.z], x[at.w]), columns < vec4(params.columns));
#endif
}

fn store(part: Part, row: u32, output: u32, products: vec2f) {
    if (output < part.rows) {
        let column = part.column + output;
        out[cell(params.out, row, column)] = formula(products, row, column);
    }
}
