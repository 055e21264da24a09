// What matvec and matmul share: joined matrices of any types, the input, and the epilogue.
//
// Each part has one of the `dtypes`. If `paired`, parts 0 and 1 give the two products of each column.
//
// With `grouping`, the parts are those of the shard's first matrix, and each slot of a row has a matrix: its own for
// "slots", and that of an expert for "routed". A kernel that is routed, or has a prologue, has a further binding at 6.
#include "lib/batch.wgsl"

struct Params {
    x: vec2u,
    out: vec2u,
    columns: u32,
    space: u32,
    norm_weight: u32,
    epsilon: f32,
    routes: vec2u,
    slots: u32,
    slot_columns: u32, // 0 if all slots share the input
    matrix_groups: u32,
    first_matrix: u32,
    matrices: u32,
    matrix_size: u32,
    first_groups: vec4u,
    parts: array<vec4u, 4>, // matrix, rows, first output column, place in `dtypes`
    leaves: array<vec4u, {{ leaves }}>,
#if prologue is defined
    prologue: Prologue,
#endif
}

#if input_type is defined
@group(0) @binding(2) var<storage, read> x: array<{{ input_type }}>;
#elif aligned
@group(0) @binding(2) var<storage, read> x: array<vec4f>; // [rows, columns]
#else
@group(0) @binding(2) var<storage, read> x: array<f32>;
#endif
@group(0) @binding(3) var<storage, read> weights: array<vec4u>;
@group(0) @binding(4) var<storage, read> constants: array<vec4u>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>; // [rows, outputs]

#include "lib/weights.wgsl"
#with first_operand = 7 if grouping == "routed" or prologue is defined else 6
#include "lib/formula.wgsl"
#endwith

struct Part {
    matrices: vec2u, // the second is its pair's
    dtypes: vec2u,
    rows: u32,
    column: u32,
    group: u32, // this workgroup's place within the part
}

#if grouping
// It has no rows if another shard holds the matrix.
fn part_of(group: u32, matrix: u32) -> Part {
    let held = matrix - params.first_matrix;
    let matrices = vec2(params.parts[0].x, params.parts[1].x) + held * params.matrix_size;
    let dtypes = vec2(params.parts[0].w, params.parts[1].w);
    return Part(matrices, dtypes, select(0u, params.parts[0].y, held < params.matrices), 0u, group);
}
#else
fn part_of(group: u32) -> Part {
    let reached = vec4u(vec4(group) >= params.first_groups);
    let index = reached.y + reached.z + reached.w;
    let part = params.parts[index];
    let pair = params.parts[1];
    return Part(vec2(part.x, pair.x), vec2(part.w, pair.w), part.y, part.z, group - params.first_groups[index]);
}
#endif

// The row of weights that a thread starts from.
struct Source {
    at: HalfAt,
    dtype: u32,
}

// `is_second` chooses the matrix of a pair.
fn source_of(part: Part, is_second: bool, tile: u32, lane: vec2u) -> Source {
    let matrix = select(part.matrices.x, part.matrices.y, is_second);
    return Source(HalfAt(matrix, tile, lane, 0u, 0u), select(part.dtypes.x, part.dtypes.y, is_second));
}

fn half_at(source: Source, unit: u32, half: u32) -> HalfAt {
    return HalfAt(source.at.matrix, source.at.tile, source.at.lane, unit, half);
}

// For a source that is the first of four rows.
fn row_half_at(source: Source, row: u32, unit: u32, half: u32) -> HalfAt {
    return HalfAt(source.at.matrix, source.at.tile, vec2(source.at.lane.x, row), unit, half);
}

// An item is a row and a slot of it.
fn input_start(item: vec2u) -> u32 { return cell(params.x, item.x, item.y * params.slot_columns); }

#if input_type is not defined
// Four columns of an item's input. Those past its end are zero.
fn input_quad(start: u32, quad: u32) -> vec4f {
#if aligned
    return x[start / 4u + quad];
#else
    let columns = 4u * quad + vec4(0u, 1u, 2u, 3u);
    let at = start + min(columns, vec4(params.columns - 1u));
    return select(vec4(0.0), vec4(x[at.x], x[at.y], x[at.z], x[at.w]), columns < vec4(params.columns));
#endif
}
#endif

// `rows` has one column of four rows of weights in each vector.
fn accumulate(sum: vec4f, rows: mat4x4f, input: vec4f) -> vec4f {
    return fma(rows[3], input.wwww, fma(rows[2], input.zzzz, fma(rows[1], input.yyyy, fma(rows[0], input.xxxx, sum))));
}

fn output_column(part: Part, item: vec2u, output: u32) -> u32 { return part.column + item.y * part.rows + output; }

// It has no branch, so the loads of several calls are in flight together.
fn epilogue(part: Part, item: vec2u, output: u32, products: vec2f) -> f32 {
    return formula(products, item.x, output_column(part, item, min(output, part.rows - 1u)));
}

fn store(part: Part, item: vec2u, output: u32, result: f32) {
    if (output < part.rows) { out[cell(params.out, item.x, output_column(part, item, output))] = result; }
}
