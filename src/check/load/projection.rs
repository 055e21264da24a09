//! The probe of a projection: the model's kernel, weight types, columns and epilogue, on matrices of few rows.

use super::builder::{Fill, ProbeBuilder};
use super::probe::{WIDTH, route};
use crate::check::GraphTest;
use crate::error::Result;
use crate::format::subnormal_deviation;
use crate::gpu::choice::{ProjectionKernel, Rounding};
use crate::gpu::{Prologue, projection_kernel};
use crate::graph::fuse::Projection;
use crate::graph::{Expr, Groups, Op, Precision, Space, ValueId};

/// Of a weight that is several matrices.
const MATRICES: u32 = 3;
const ROUTED_SLOTS: u32 = 2;
/// Rounding to 8 bits is an NMSE of about 3e-5, which an epilogue can multiply.
const INT8_TOLERANCE: f64 = 2e-3;

/// `index` is the place of its stage in the model's program.
pub fn build(
    mut probe: ProbeBuilder,
    projection: &Projection,
    index: usize,
    step_rows: u32,
    precision: Precision,
) -> Result<GraphTest> {
    let model = probe.model;
    let shape = model.program.place(model.program.stages[index].0).shape;
    let rows = if shape.space == Space::Outputs { 1 } else { step_rows };
    let kernel = projection_kernel(model, projection, shape.width, rows, precision);
    let columns = model.graph[projection.weights[0]].columns();
    let dtypes = Vec::from_iter(projection.weights.iter().map(|weight| model.graph[*weight].dtype));

    let groups = projection.groups.map(|groups| few_groups(&mut probe, groups)).transpose()?;
    let slots = groups.map_or(1, |groups| groups.slots);
    let input_width = if probe.width_of(projection.x) == columns { columns } else { slots * columns };
    probe.max_input_width = input_width.max(slots * WIDTH);

    // The weights are tiny, for the sake of their scales. Large inputs bring the products back to about 1.
    let deviation = dtypes.iter().map(|dtype| 4.0 * subnormal_deviation(*dtype)).fold(0.0, f32::max);
    let gain = (deviation * (columns as f32).sqrt()).recip();
    let input_gain = if projection.norm.is_some() { 1.0 } else { gain };
    let prologue = Prologue::of(model, &model.program, index, rows);
    let input = match &prologue {
        Some(prologue) => prologue_result(&mut probe, prologue, input_gain)?,
        None => probe.input(projection.x, input_width, Fill::Normal(0.0, input_gain))?,
    };
    let mut x = input;
    if let Some(norm) = projection.norm {
        let norm = probe.norm(norm, gain)?;
        x = probe.builder.graph.norm(x, norm)?;
    }

    let mut products = Vec::new();
    for dtype in dtypes {
        let matrices = groups.map_or(1, |groups| groups.matrices);
        let weight = probe.builder.small_scale_matrix(dtype, columns, matrices * WIDTH)?;
        products.push(match groups {
            Some(groups) => probe.builder.graph.grouped_matmul(x, weight, groups)?,
            None => probe.builder.graph.matmul(x, weight)?,
        });
    }
    let mut results = Vec::new();
    for together in products.chunks(if projection.paired { 2 } else { 1 }) {
        results.push(probe.evaluate(&projection.epilogue, together, slots * WIDTH, Fill::STANDARD)?);
    }
    if prologue.is_some() {
        // At its own size, it would hide the products.
        results.push(probe.builder.graph.map(Expr::from(input) * input_gain.recip())?);
    }
    let selected = results.into_iter().map(|result| probe.builder.graph.select_rows(result)).collect();
    let output = probe.builder.graph.concat(selected);
    let test = probe.build(output, &[probe_rows(kernel)]);
    let tolerance = if kernel.rounding() == Rounding::Int8 { INT8_TOLERANCE } else { test.tolerance };
    Ok(GraphTest { forced_projection: Some(kernel), tolerance, ..test })
}

/// Its values are about `gain`.
fn prologue_result(probe: &mut ProbeBuilder, prologue: &Prologue, gain: f32) -> Result<ValueId> {
    probe.inputs.extend(probe.model.program.stages[prologue.stage].1.inputs());
    let x = probe.input(prologue.x, prologue.norm.size, Fill::Normal(0.5, 2.0))?;
    let norm = probe.norm(*prologue.norm, gain)?;
    let normed = probe.builder.graph.norm(x, norm)?;
    probe.evaluate(prologue.epilogue, &[normed], norm.size, Fill::Normal(0.0, gain))
}

/// More than a tile has, where that is cheap.
fn probe_rows(kernel: ProjectionKernel) -> u32 {
    match kernel {
        ProjectionKernel::Matvec { .. } => 1,
        ProjectionKernel::MatvecRows { tokens, .. } => tokens,
        ProjectionKernel::Matmul { .. } | ProjectionKernel::Cooperative { .. } => 37,
    }
}

fn few_groups(probe: &mut ProbeBuilder, groups: Groups) -> Result<Groups> {
    let model = probe.model;
    Ok(match groups.routes.map(|routes| &model.graph[routes].op) {
        Some(Op::Route { chosen, routing, .. }) => {
            let routes = route(probe, routing, chosen.is_some(), MATRICES, ROUTED_SLOTS)?;
            Groups { matrices: MATRICES, slots: ROUTED_SLOTS, routes: Some(routes) }
        }
        _ => Groups { matrices: MATRICES, slots: MATRICES, routes: None },
    })
}
