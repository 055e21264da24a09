//! Cases for matvec and matmul, and for what fuses into them.

use super::builder::{INPUT_ROWS, TestBuilder};
use super::rowwise::ragged_columns;
use super::{Case, GraphTest};
use crate::error::Result;
use crate::format::{DType, Tensor, random_values};
use crate::gpu::tuning::Tuning;
use crate::graph::{Expr, NormKind, Precision, Unary};
use std::sync::Arc;

/// Rows that take each kernel.
const STEP_ROWS: &[u32] = &[1, 3, 37];
const MIXED: [DType; 3] = [DType::F32, DType::Q4_K, DType::Q6_K];

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for dtype in DType::ALL {
        let columns = ragged_columns(dtype);
        cases.push(Case::new("matvec", dtype.to_string(), move || plain(dtype, columns, 83, &[1, 3], 1.0)));
        cases.push(Case::new("matmul", dtype.to_string(), move || plain(dtype, columns, 83, &[37], 1.0)));
    }
    for columns in [1056, 2080, 8224] {
        cases.push(Case::new("matvec", format!("{columns} columns"), move || {
            plain(DType::Q8_0, columns, 41, &[1, 2], 1.0)
        }));
    }
    cases.extend([
        Case::new("matvec", "262144 outputs", || plain(DType::Q4_0, 32, 262_144, &[1], 1.0)),
        Case::new("matvec", "more than 65535 workgroups", || plain(DType::Q4_0, 32, 16 * 65_536 + 5, &[1], 1.0)),
        Case::new("matvec", "5 to 32 rows", || plain(DType::Q8_0, 2080, 65, &[5, 8, 11, 17, 32], 1.0)),
        Case::new("matmul", "the smallest tile", || {
            tuned(Tuning { few_rows: 16, ..Tuning::DEFAULT }, plain(DType::Q8_0, 96, 65, &[17, 32], 1.0))
        }),
        Case::new("matmul", "the largest tile", || plain(DType::Q8_0, 96, 2051, &[131], 1.0)),
        Case::new("matmul", "activations of 70000", || plain(DType::F16, 203, 83, STEP_ROWS, 70_000.0)),
        Case::new("matmul", "an input that is a misaligned slice", misaligned),
        Case::new("matmul", "logits in slices", sliced_logits),
        Case::new("fused", "norm and three joined types with biases", || joined(MIXED, u64::MAX)),
        Case::new("fused", "joined matrices in shards", || joined(MIXED, 320 << 10)),
        Case::new("fused", "norm and SwiGLU on one type", || gated([DType::Q8_0; 2], u64::MAX, STEP_ROWS)),
        Case::new("fused", "SwiGLU on the largest tile", || gated([DType::Q8_0; 2], u64::MAX, &[200])),
        Case::new("fused", "SwiGLU on two types in shards", || {
            gated([DType::Q4_K, DType::Q5_0], 320 << 10, &[1, 9, 37])
        }),
        Case::new("fused", "bias and GELU and a residual that is also the input", residual),
        Case::new("matvec", "tuned to more slices", || {
            tuned(Tuning { slices: 200, ..Tuning::DEFAULT }, plain(DType::Q8_0, 576, 65, &[1, 29], 1.0))
        }),
        Case::new("matmul", "tuned to few rows and large tiles", || {
            tuned(Tuning { few_rows: 4, tile_rows: 64, ..Tuning::DEFAULT }, plain(DType::Q8_0, 96, 65, &[9, 70], 1.0))
        }),
        Case::new("matvec", "half tiles of a pair", || narrow_pair([DType::Q6_K, DType::Q4_K])),
        Case::new("fused", "normed branches that the next matvec adds", || branches(256)),
        Case::new("fused", "normed branches of 1568 columns", || branches(1568)),
        Case::new("fused", "a layer norm of a large mean before a matvec", layer_normed),
    ]);
    for (name, rounding) in ROUNDINGS {
        let rounded = |op, case: &str, build: fn() -> Result<GraphTest>| {
            Case::new(op, format!("{name} {case}"), move || rounding(build()))
        };
        cases.extend([
            rounded("matmul", "on tiles of each size", || plain(DType::Q8_0, 96, 2051, &[17, 33, 131], 1.0)),
            rounded("matmul", "with activations of 70000", || plain(DType::Q4_0, 224, 83, &[37], 70_000.0)),
            rounded("matmul", "with outliers of 70000", outliers),
            rounded("matmul", "on an input that is a misaligned slice", misaligned),
            rounded("fused", "on three joined types", || joined([DType::Q2_K, DType::Q4_K, DType::Q6_K], u64::MAX)),
            rounded("fused", "SwiGLU on two types in shards", || gated([DType::Q4_K, DType::Q6_K], 320 << 10, &[50])),
        ]);
    }
    cases
        .push(Case::new("matmul", "f16 tiles on ragged columns", || f16_tiles(plain(DType::F16, 203, 83, &[37], 1.0))));
    cases.push(Case::new("matmul", "cooperative on ragged columns", || {
        cooperative(plain(DType::F16, 203, 83, &[37], 1.0))
    }));
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.block_values() > 1) {
        cases.push(Case::new("matmul", format!("int8 {dtype}"), move || {
            int8(plain(dtype, ragged_columns(dtype), 83, &[37], 1.0))
        }));
    }
    for dtype in [DType::Q4_K, DType::IQ4_NL] {
        let unorm = Tuning { unorm: 1, ..Tuning::DEFAULT };
        cases.push(Case::new("matvec", format!("{dtype} by unorm"), move || {
            tuned(unorm, plain(dtype, 512, 83, &[1, 3], 1.0))
        }));
    }
    cases
}

fn tuned(tuning: Tuning, test: Result<GraphTest>) -> Result<GraphTest> {
    Ok(GraphTest { tuning, ..test? })
}

type Retuning = fn(Result<GraphTest>) -> Result<GraphTest>;

/// Each kernel that rounds its operands, as what makes a test take it.
pub const ROUNDINGS: [(&str, Retuning); 3] = [("cooperative", cooperative), ("f16 tiles", f16_tiles), ("int8", int8)];

/// That of f16 operands.
const F16_TOLERANCE: f64 = 1e-6;
/// Normal values in 8 bits have an NMSE of 3e-5, and a product of two such results up to twice that.
const INT8_TOLERANCE: f64 = 4e-4;

fn cooperative(test: Result<GraphTest>) -> Result<GraphTest> {
    Ok(GraphTest { tuning: Tuning { cooperative: 1, ..Tuning::DEFAULT }, tolerance: F16_TOLERANCE, ..test? })
}

fn f16_tiles(test: Result<GraphTest>) -> Result<GraphTest> {
    Ok(GraphTest { tuning: Tuning { f16: 1, ..Tuning::DEFAULT }, tolerance: F16_TOLERANCE, ..test? })
}

fn int8(test: Result<GraphTest>) -> Result<GraphTest> {
    let mut test =
        GraphTest { tuning: Tuning { int8: 1, few_rows: 16, ..Tuning::DEFAULT }, tolerance: INT8_TOLERANCE, ..test? };
    test.steps.iter_mut().for_each(|(batch, _)| batch.precision = Precision::Fast);
    Ok(test)
}

/// One column is huge, and has weights of zero, as does the rest of its unit. The others must not be lost beside it.
fn outliers() -> Result<GraphTest> {
    const COLUMNS: u32 = 128;
    const OUTPUTS: u32 = 83;
    let mut builder = TestBuilder::new();
    let mut values = builder.random.normals((COLUMNS * INPUT_ROWS) as usize, 0.0, 1.0);
    values.iter_mut().step_by(COLUMNS as usize).for_each(|value| *value = 70_000.0);
    let table = builder.values(COLUMNS, &values)?;
    let x = builder.rows_of(table);
    let mut bytes = random_values(DType::Q8_0, (COLUMNS * OUTPUTS) as usize, 0.1, &mut builder.random);
    for row in bytes.chunks_exact_mut(DType::Q8_0.bytes(COLUMNS as usize)) {
        row[..DType::Q8_0.block_bytes()].fill(0);
    }
    let tensor = Tensor::new(DType::Q8_0, &[COLUMNS.into(), OUTPUTS.into()], Arc::new(bytes), 0)?;
    let weight = builder.graph.add_weight("matrix", tensor);
    let y = builder.graph.matmul(x, weight)?;
    Ok(builder.build(y, &[37]))
}

fn narrow_pair(dtypes: [DType; 2]) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(768, 0.0, 1.0)?;
    let first = builder.project(x, dtypes[0], 21)?;
    let second = builder.project(x, dtypes[1], 21)?;
    let y = builder.graph.map(Expr::from(first).then(Unary::Sigmoid) * second)?;
    Ok(builder.build(y, &[1]))
}

/// As in Gemma: each branch is normed and added to the residual, which the next projection takes with or without a norm.
fn branches(width: u32) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let mut x = builder.input(width, 0.0, 1.0)?;
    let mut branch = builder.input(width, 1.0, 3.0)?;
    for has_norm in [true, false] {
        let normed = builder.norm(branch, NormKind::Rms, width)?;
        x = builder.graph.map(Expr::from(x) + normed)?;
        let input = if has_norm { builder.norm(x, NormKind::Rms, width)? } else { x };
        branch = builder.project(input, DType::Q8_0, width)?;
    }
    // Reading it twice keeps this out of the projection's epilogue, which may not read what its prologue makes.
    let squared = builder.graph.map(Expr::from(branch) * branch)?;
    let y = builder.graph.map(Expr::from(x) * branch + squared)?;
    Ok(builder.build(y, &[1, 3]))
}

fn layer_normed() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(384, 20.0, 1.0)?;
    let normed = builder.norm(x, NormKind::Layer, 384)?;
    let y = builder.project(normed, DType::F16, 70)?;
    Ok(builder.build(y, &[1, 3]))
}

fn plain(dtype: DType, columns: u32, outputs: u32, rows: &[u32], scale: f32) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(columns, 0.5 * scale, scale)?;
    let y = builder.project(x, dtype, outputs)?;
    Ok(builder.build(y, rows))
}

fn misaligned() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(101, 0.0, 1.0)?;
    let part = builder.graph.slice(x, 3, 96)?;
    let normed = builder.norm(part, NormKind::Rms, 96)?;
    let y = builder.project(normed, DType::Q8_0, 20)?;
    Ok(builder.build(y, STEP_ROWS))
}

fn sliced_logits() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(64, 0.0, 1.0)?;
    let selected = builder.graph.select_rows(x);
    let y = builder.project(selected, DType::Q8_0, 2000)?;
    Ok(GraphTest { binding_bytes: 64 << 10, ..builder.build(y, &[19]) })
}

fn joined(dtypes: [DType; 3], binding_bytes: u64) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(512, 0.0, 3.0)?;
    let normed = builder.norm(x, NormKind::Rms, 512)?;
    let mut parts = Vec::new();
    for dtype in dtypes {
        let product = builder.project(normed, dtype, 201)?;
        parts.push(builder.biased(product)?);
    }
    // Reading each part twice keeps this out of their epilogues.
    let squares =
        parts.iter().map(|&part| builder.graph.map(Expr::from(part) * part + part)).collect::<Result<Vec<_>>>()?;
    let y = builder.graph.map(Expr::from(squares[0]) * squares[1] + squares[2])?;
    Ok(GraphTest { binding_bytes, ..builder.build(y, STEP_ROWS) })
}

fn gated(dtypes: [DType; 2], binding_bytes: u64, rows: &[u32]) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(256, 0.0, 3.0)?;
    let x = if binding_bytes == u64::MAX { x } else { builder.graph.select_rows(x) };
    let normed = builder.norm(x, NormKind::Rms, 256)?;
    let gate = builder.project(normed, dtypes[0], 1101)?;
    let up = builder.project(normed, dtypes[1], 1101)?;
    let y = builder.graph.map(Expr::from(gate).then(Unary::Silu) * up)?;
    Ok(GraphTest { binding_bytes, ..builder.build(y, rows) })
}

fn residual() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(96, 0.0, 4.0)?;
    let product = builder.project(x, DType::Q8_0, 96)?;
    let biased = builder.biased(product)?;
    let activated = builder.graph.map(Expr::from(biased).then(Unary::Gelu))?;
    let y = builder.graph.map(Expr::from(x) + activated)?;
    Ok(builder.build(y, STEP_ROWS))
}
