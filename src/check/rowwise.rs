//! Cases for gather, norms, element-wise expressions, RoPE and row selection.

use super::builder::TestBuilder;
use super::{Case, GraphTest};
use crate::error::Result;
use crate::format::{DType, subnormal_deviation};
use crate::graph::{Expr, GatherIndex, NormKind, Pairing, Rope, Unary};

/// WGSL allows sine and cosine an absolute error of 2^-11.
pub const ROPE_TOLERANCE: f64 = 1e-6;

/// An odd number of blocks, or for plain floats no multiple of anything.
pub fn ragged_columns(dtype: DType) -> u32 {
    match dtype.block_values() as u32 {
        1 => 203,
        32 => 7 * 32,
        block => 3 * block,
    }
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    cases.extend(DType::ALL.map(|dtype| Case::new("gather", dtype.to_string(), move || gather(dtype, u64::MAX))));
    let with_small_scales = |dtype| format!("{dtype} with subnormal scales");
    cases.extend(DType::ALL.map(|dtype| Case::new("gather", with_small_scales(dtype), move || small_scales(dtype))));
    cases.push(Case::new("gather", "a table in shards", || gather(DType::Q8_0, 80 << 10)));
    cases.push(Case::new("gather", "by position", positions));
    for (kind, width, size) in [(NormKind::Rms, 576, 576), (NormKind::Rms, 60, 20), (NormKind::Layer, 4099, 4099)] {
        cases.push(Case::new("norm", format!("{kind:?} over {size} of {width}"), move || norm(kind, width, size, 1.0)));
    }
    cases.push(Case::new("norm", "activations of 70000", || norm(NormKind::Layer, 96, 96, 70_000.0)));
    cases.push(Case::new("norm", "rows of zeros", || norm(NormKind::Rms, 60, 20, 0.0)));
    for function in [
        Unary::Silu,
        Unary::Gelu,
        Unary::ExactGelu,
        Unary::Sigmoid,
        Unary::Tanh,
        Unary::Exp,
        Unary::Softplus,
        Unary::SquaredRelu,
    ] {
        cases.push(Case::new("map", format!("{function:?} at extremes"), move || extremes(function)));
    }
    for function in [Unary::Log, Unary::Sqrt] {
        cases.push(Case::new("map", format!("{function:?} of small and large values"), move || of_positives(function)));
    }
    cases.push(Case::new("map", "a chain that reads one buffer twice", chain));
    cases.push(Case::new("map", "more than 65535 workgroups", wide));
    cases.push(Case::new("rope", "adjacent pairs", || rope(Pairing::Adjacent, 64)));
    cases.push(Case::new("rope", "split halves of part of a head", || rope(Pairing::Halves, 22)));
    cases.push(Case::new("select_rows", "some rows of a slice and then a slice of those", selection));
    cases.push(Case::new("select_rows", "means of rows that differ by segment", pooling));
    cases.push(Case::new("map", "runs of a vector by number", lookup));
    cases
}

fn gather(dtype: DType, binding_bytes: u64) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let rows = if binding_bytes == u64::MAX { 37 } else { 1000 };
    let table = builder.matrix(dtype, ragged_columns(dtype), rows)?;
    let x = builder.rows_of(table);
    Ok(GraphTest { binding_bytes, ..builder.build(x, &vec![25; rows.div_ceil(25) as usize]) })
}

fn small_scales(dtype: DType) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let table = builder.small_scale_matrix(dtype, ragged_columns(dtype), 4)?;
    let x = builder.graph.scaled_gather(table, GatherIndex::Token, subnormal_deviation(dtype).recip());
    Ok(builder.build(x, &[4]))
}

fn positions() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let table = builder.matrix(DType::F32, 40, 100)?;
    let x = builder.graph.gather(table, GatherIndex::Position);
    Ok(builder.build_batched(x, &[&[70, 3], &[1, 1]]))
}

fn norm(kind: NormKind, width: u32, size: u32, scale: f32) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(width, 3.0 * scale, scale)?;
    let normed = builder.norm(x, kind, size)?;
    Ok(builder.build(normed, &[1, 19]))
}

/// One value a row, so that each is judged alone.
fn extremes(function: Unary) -> Result<GraphTest> {
    let huge = if function == Unary::SquaredRelu { 1e18 } else { 1e30 };
    let sizes = [0.0, 0.5, 1.0, 3.0, 9.0, 14.0, 44.0, 89.0, 100.0, 70_000.0, huge];
    let values: Vec<f32> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    of_values(function, &values)
}

fn of_positives(function: Unary) -> Result<GraphTest> {
    of_values(function, &[1e-20, 1e-10, 1e-3, 0.3, 3.0, 70_000.0, 1e30])
}

fn of_values(function: Unary, values: &[f32]) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let table = builder.values(1, values)?;
    let x = builder.rows_of(table);
    let y = builder.graph.map(Expr::from(x).then(function))?;
    Ok(GraphTest { tolerance: 1e-8, ..builder.build(y, &[values.len() as u32]) })
}

fn chain() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(267, 0.0, 2.0)?;
    let left = builder.graph.slice(x, 1, 133)?;
    let right = builder.graph.slice(x, 134, 133)?;
    let biased = builder.biased(left)?;
    let gated = builder.graph.map(Expr::from(biased).then(Unary::Sigmoid) * right)?;
    let y = builder.graph.map(Expr::from(gated) * Expr::Constant(-1.5) + left)?;
    Ok(builder.build(y, &[1, 33]))
}

fn wide() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let table = builder.matrix(DType::Q4_0, 64 * 65_536 + 96, 1)?;
    let x = builder.rows_of(table);
    let y = builder.graph.map(Expr::from(x) * Expr::Constant(2048.0) + x)?;
    Ok(builder.build(y, &[1]))
}

/// With three position axes, far positions, a magnitude, and frequency divisors up to 1e30.
fn rope(pairing: Pairing, rotated: u32) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let mut rope = Rope::new(64, rotated, 1e6, pairing);
    rope.axes = (0..rope.pairs()).map(|pair| (pair % 3) as u8).collect();
    let divisors: Vec<_> = (0..rope.pairs() as usize).map(|pair| [1.0, 1.0, 8.0, 1.5, 1e30][pair % 5]).collect();
    rope.divisors = Some(builder.values(rope.pairs(), &divisors)?);
    rope.magnitude = 1.25;
    let x = builder.input(3 * 64, 0.0, 1.0)?;
    let y = builder.graph.rope(x, &rope)?;
    let mut test = builder.build(y, &[1, 30]);
    for row in &mut test.steps[1].0.rows {
        row.position = [row.index * 4369, row.index * 7, 100 - row.index];
    }
    Ok(GraphTest { tolerance: ROPE_TOLERANCE, ..test })
}

fn selection() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(100, 0.0, 1.0)?;
    let part = builder.graph.slice(x, 13, 71)?;
    let selected = builder.graph.select_rows(part);
    let output = builder.graph.slice(selected, 5, 50)?;
    let mut test = builder.build(output, &[40, 3]);
    test.steps[0].0.outputs = vec![0, 17, 39];
    test.steps[1].0.outputs.clear();
    Ok(test)
}

fn pooling() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(70, 0.0, 1.0)?;
    let table = builder.matrix(DType::F32, 70, 2)?;
    let segments = builder.graph.gather(table, GatherIndex::Segment);
    let sum = builder.graph.map(Expr::from(x) + segments)?;
    let output = builder.graph.pool_rows(sum);
    let mut test = builder.build(output, &[40]);
    let batch = &mut test.steps[0].0;
    batch.rows[9..30].iter_mut().for_each(|row| row.segment = 1);
    batch.outputs = vec![0, 17, 18, 32];
    for (&first, count) in batch.outputs.iter().zip([17, 1, 9, 8]) {
        batch.rows[first as usize].pooled = count;
    }
    Ok(test)
}

fn lookup() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(3 * 30, 0.0, 1.0)?;
    let numbers = builder.values(3, &Vec::from_iter((0..3 * 7).map(|at| (at * at % 5) as f32)))?;
    let value = builder.rows_of(numbers);
    let table = builder.vector(5 * 30, 0.0)?;
    let output = builder.graph.map(Expr::from(x) + Expr::Lookup { value, each: 30, table })?;
    Ok(builder.build(output, &[7, 1]))
}
