// Fused element-wise expressions. Each of their leaves has an entry in `params.leaves`.
#include "lib/constants.wgsl"
#include "lib/math.wgsl"

#for i in range(operands)
@group(0) @binding({{ first_operand + i }}) var<storage, read> operand{{ i }}: array<f32>;
#endfor

fn leaf_cell(leaf: u32, row: u32, column: u32) -> u32 { return cell(params.leaves[leaf].xy, row, column); }
fn leaf_spread(leaf: u32, row: u32, column: u32) -> u32 {
    return leaf_cell(leaf, row, column / params.leaves[leaf].z % params.leaves[leaf].w);
}
fn leaf_vector(leaf: u32, column: u32) -> f32 { return constant_value(params.leaves[leaf].x + column); }
fn leaf_lookup(leaf: u32, run: f32, column: u32) -> f32 {
    return leaf_vector(leaf, u32(run) * params.leaves[leaf].y + column % params.leaves[leaf].y);
}
fn leaf_constant(leaf: u32) -> f32 { return bitcast<f32>(params.leaves[leaf].x); }

#if formula is defined
fn formula(products: vec2f, row: u32, column: u32) -> f32 { return {{ formula }}; }
#endif
