//! Cases for routing, and for weights of several matrices.

use super::builder::TestBuilder;
use super::projection::ROUNDINGS;
use super::rowwise::ragged_columns;
use super::{Case, GraphTest};
use crate::error::Result;
use crate::format::DType;
use crate::graph::{Expr, Groups, Routing, Scoring, Unary, ValueId};

/// Rows that take the matvec, and rows that are grouped by expert.
const STEP_ROWS: &[u32] = &[1, 3, 13];

fn routing(used: u32, scoring: Scoring) -> Routing {
    Routing { used, scoring, bias: None, groups: 1, used_groups: 1, normalizes: true, scale: 1.5, factors: Vec::new() }
}

pub fn cases() -> Vec<Case> {
    let softmax = routing(2, Scoring::Softmax);
    let sigmoid = routing(8, Scoring::Sigmoid);
    let routes = [
        ("softmax and 2 of 7", 7, 2.0, softmax.clone()),
        ("logits of 1000", 7, 1000.0, Routing { used: 1, ..softmax.clone() }),
        ("equal logits", 9, 0.0, softmax.clone()),
        ("softmax and groups of 1000", 1000, 2.0, Routing { groups: 8, used_groups: 3, normalizes: false, ..softmax }),
        ("sigmoid with a bias and 4 of 8 groups", 256, 1.0, Routing { groups: 8, used_groups: 4, ..sigmoid }),
    ];
    let mut cases =
        Vec::from_iter(routes.map(|(name, experts, size, routing)| {
            Case::new("route", name, move || route(experts, size, routing.clone()))
        }));
    cases.push(Case::new("route", "experts named by a table", routed_by_table));
    cases.extend(
        DType::ALL.map(|dtype| Case::new("experts", dtype.to_string(), move || plain(dtype, [6, 2], &[1, 13]))),
    );
    cases.extend([
        Case::new("experts", "the largest tile and all rows to each", || plain(DType::Q8_0, [2, 2], &[131])),
        Case::new("experts", "300 experts of which many get no row", || plain(DType::Q8_0, [300, 8], &[20, 70])),
        Case::new("experts", "clamped SwiGLU on two types with scales", || mixture(u64::MAX)),
        Case::new("experts", "the same in shards", || mixture(100 << 10)),
        Case::new("experts", "a matrix for each head", || per_head(u64::MAX)),
        Case::new("experts", "a matrix for each head in shards", || per_head(40 << 10)),
    ]);
    for (name, rounding) in ROUNDINGS {
        cases.extend([
            Case::new("experts", format!("{name} on routed rows"), move || rounding(two_layers(true))),
            Case::new("experts", format!("{name} with a matrix for each head"), move || rounding(two_layers(false))),
        ]);
    }
    cases
}

/// The first layer's slots share their input, and each of the second's has its own.
fn two_layers(is_routed: bool) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let groups = match is_routed {
        true => routed(&mut builder, 5, routing(2, Scoring::Softmax))?.0,
        false => Groups { matrices: 3, slots: 3, routes: None },
    };
    let x = builder.input(if is_routed { 256 } else { 3 * 256 }, 0.0, 1.0)?;
    let hidden = multiply(&mut builder, x, DType::Q4_K, [256, 96], groups)?;
    let y = multiply(&mut builder, hidden, DType::Q8_0, [96, 70], groups)?;
    Ok(builder.build(y, &[131]))
}

fn route(experts: u32, size: f32, mut routing: Routing) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    routing.bias = (routing.scoring == Scoring::Sigmoid).then(|| builder.vector(experts, 0.0)).transpose()?;
    let logits = builder.input(experts, 0.0, size)?;
    let used = routing.used;
    let routes = builder.graph.route(logits, None, routing)?;
    // Large numbers of experts would hide wrong weights.
    let gains = [1.0 / experts as f32, 1.0].map(|gain| vec![gain; used as usize]).concat();
    let balanced = Expr::vector(builder.values(2 * used, &gains)?) * routes;
    let y = builder.graph.map(balanced)?;
    Ok(builder.build(y, &[1, 67]))
}

fn routed_by_table() -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let table = builder.values(3, &Vec::from_iter((0..3 * 67).map(|at| (at * 7 % 11) as f32)))?;
    let chosen = builder.rows_of(table);
    let logits = builder.input(11, 0.0, 3.0)?;
    let y = builder.graph.route(logits, Some(chosen), routing(3, Scoring::RootOfSoftplus))?;
    Ok(builder.build(y, STEP_ROWS))
}

fn routed(builder: &mut TestBuilder, matrices: u32, routing: Routing) -> Result<(Groups, ValueId)> {
    let logits = builder.input(matrices, 0.0, 1.0)?;
    let slots = routing.used;
    let routes = builder.graph.route(logits, None, routing)?;
    Ok((Groups { matrices, slots, routes: Some(routes) }, routes))
}

fn multiply(
    builder: &mut TestBuilder,
    x: ValueId,
    dtype: DType,
    [columns, rows]: [u32; 2],
    groups: Groups,
) -> Result<ValueId> {
    let weight = builder.matrix(dtype, columns, rows * groups.matrices)?;
    builder.graph.grouped_matmul(x, weight, groups)
}

fn plain(dtype: DType, [experts, used]: [u32; 2], rows: &[u32]) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let columns = ragged_columns(dtype);
    let (groups, _) = routed(&mut builder, experts, routing(used, Scoring::Softmax))?;
    let x = builder.input(columns, 0.5, 1.0)?;
    let y = multiply(&mut builder, x, dtype, [columns, 21], groups)?;
    Ok(builder.build(y, rows))
}

fn mixture(binding_bytes: u64) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let factors = vec![builder.vector(7, 1.0)?, builder.vector(7, 2.0)?];
    let (groups, routes) = routed(&mut builder, 7, Routing { factors, ..routing(3, Scoring::Sigmoid) })?;
    let x = builder.input(256, 0.0, 1.0)?;
    let gate = multiply(&mut builder, x, DType::Q4_K, [256, 72], groups)?;
    let up = multiply(&mut builder, x, DType::Q5_0, [256, 72], groups)?;
    let expert_weights = builder.graph.slice(routes, 3, 3)?;
    let gate_scales = builder.graph.slice(routes, 6, 3)?;
    let down_scales = builder.graph.slice(routes, 9, 3)?;
    let gate = (builder.graph.spread(gate_scales, 72) * gate).at_most(0.8).then(Unary::Silu);
    let gated = builder.graph.map(gate * Expr::from(up).at_most(0.8).at_least(-0.8))?;
    let down = multiply(&mut builder, gated, DType::F16, [72, 256], groups)?;
    let weighted = builder.graph.spread(expert_weights, 256) * builder.graph.spread(down_scales, 256) * down;
    let weighted = builder.graph.map(weighted)?;
    let sum = builder.graph.sum(weighted, 3)?;
    let y = builder.graph.map(Expr::from(sum) + x)?;
    Ok(GraphTest { binding_bytes, ..builder.build(y, STEP_ROWS) })
}

fn per_head(binding_bytes: u64) -> Result<GraphTest> {
    let mut builder = TestBuilder::new();
    let x = builder.input(5 * 96, 0.0, 1.0)?;
    let y = multiply(&mut builder, x, DType::F16, [96, 70], Groups { matrices: 5, slots: 5, routes: None })?;
    Ok(GraphTest { binding_bytes, ..builder.build(y, STEP_ROWS) })
}
