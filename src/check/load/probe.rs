//! The probe of each kind of stage. Those of the stages that touch each value once are here.

use super::builder::{Fill, ProbeBuilder};
use super::{attention, projection, recurrence, sampler};
use crate::check::GraphTest;
use crate::check::builder::INPUT_ROWS;
use crate::error::Result;
use crate::format::{DType, subnormal_deviation};
use crate::gpu::GATHER_SHARDS;
use crate::gpu::layout::Layout;
use crate::gpu::repack::{TILE_ROWS, tile_bytes};
use crate::graph::fuse::Stage;
use crate::graph::{
    Expr, GatherIndex, Input, NGramHead, NGrams, Op, Precision, Routing, Scoring, StateId, Summary, ValueId, WeightId,
};

/// More than one workgroup of 64, and no multiple of it.
pub const WIDTH: u32 = 80;
const ROWS: &[u32] = &[3];

/// What a probe imitates.
#[derive(Clone, Copy)]
pub enum Target {
    /// This stage of the model's program, in a step of so many rows.
    Stage {
        index: usize,
        rows: u32,
        precision: Precision,
    },
    Sampler,
}

/// Where there is no probe, others use the same kernels.
pub fn exists(model: &Layout, target: Target) -> bool {
    let Target::Stage { index, .. } = target else { return true };
    let stores =
        |cache: StateId, stage: &Stage| stage.parts().iter().any(|part| part.cache == cache && part.k.is_some());
    match &model.program.stages[index].1 {
        Stage::Raw { .. } | Stage::SelectRows { .. } => false,
        Stage::Attention { attention, .. } if attention.heads == 0 => false,
        // It may read what an earlier layer has stored.
        stage => stage.parts().iter().all(|part| stores(part.cache, stage)),
    }
}

pub fn build(model: &Layout, target: Target) -> Result<GraphTest> {
    let Target::Stage { index, rows, precision } = target else {
        return sampler::build(ProbeBuilder::new(model, None));
    };
    let (_, stage) = &model.program.stages[index];
    let mut probe = ProbeBuilder::new(model, Some(stage));
    probe.max_input_width = WIDTH;
    let output = match stage {
        Stage::Project(projection) => return projection::build(probe, projection, index, rows, precision),
        Stage::Attention { parts, attention } => return attention::attend(probe, parts, attention, rows),
        Stage::Select { heads, weights, .. } => return attention::select(probe, heads, weights.is_some()),
        Stage::Recurrence { feeds, recurrence, .. } => return recurrence::recur(probe, feeds, recurrence, rows),
        Stage::Convolve(feed) => return recurrence::convolve(probe, feed),
        Stage::Unfused(Op::Summarize { gates, summary, .. }) => return summarize(probe, gates.is_some(), summary),
        Stage::Gather { table, index, .. } => return gather(probe, *table, *index),
        Stage::Norm { x, norm, epilogue } => {
            probe.max_input_width = norm.size;
            let x = probe.input(*x, norm.size, Fill::Normal(0.5, 2.0))?;
            let norm = probe.norm(*norm, 1.0)?;
            let normed = probe.builder.graph.norm(x, norm)?;
            probe.evaluate(epilogue, &[normed], norm.size, Fill::STANDARD)?
        }
        Stage::Map(expr) => probe.evaluate(expr, &[], WIDTH, Fill::STANDARD)?,
        Stage::Sum { term, epilogue, .. } => sum(&mut probe, term, epilogue)?,
        Stage::Rope { rope, .. } => {
            let x = probe.new_input(2 * rope.head_size, Fill::STANDARD);
            probe.rope(x, rope)?
        }
        Stage::Unfused(Op::Route { chosen, routing, .. }) => route(&mut probe, routing, chosen.is_some(), 130, 4)?,
        Stage::Unfused(Op::Sinkhorn { iterations, epsilon, .. }) => {
            let x = probe.new_input(16, Fill::STANDARD);
            probe.builder.graph.sinkhorn(x, *iterations, *epsilon)?
        }
        Stage::Unfused(Op::Hash { ngrams, .. }) => hash(&mut probe, ngrams)?,
        Stage::Raw { .. } | Stage::SelectRows { .. } | Stage::Unfused(_) => unreachable!("it has no probe"),
    };
    Ok(probe.build(output, ROWS))
}

/// The table has as many shards as a dispatch of the model binds, since their number is part of the kernel's source.
fn gather(mut probe: ProbeBuilder, table: WeightId, index: GatherIndex) -> Result<GraphTest> {
    // A binding of this many tiles also holds the result.
    const SHARD_TILES: u32 = 16;
    const SHARD_ROWS: u32 = SHARD_TILES * TILE_ROWS;
    let dtype = probe.model.graph[table].dtype;
    let columns = probe.model.graph[table].columns().min(512);
    let shards = probe.model.table_shards(table).len().min(GATHER_SHARDS) as u32;
    let table = probe.builder.small_scale_matrix(dtype, columns, (shards - 1) * SHARD_ROWS + 4)?;
    let index = if matches!(index, GatherIndex::Position | GatherIndex::Segment) { index } else { GatherIndex::Token };
    let rows = probe.builder.graph.scaled_gather(table, index, subnormal_deviation(dtype).recip());
    let mut test = probe.build(rows, &[4]);
    for (number, row) in (0..).zip(&mut test.steps[0].0.rows) {
        row.input = Input::Token(number % shards * SHARD_ROWS + number);
        row.segment = number % 2;
    }
    if shards > 1 {
        test.binding_bytes = u64::from(SHARD_TILES) * tile_bytes(dtype, columns);
    }
    Ok(test)
}

fn sum(probe: &mut ProbeBuilder, term: &Expr, epilogue: &Expr) -> Result<ValueId> {
    const COUNT: u32 = 3;
    probe.max_input_width = COUNT * WIDTH;
    let terms = probe.evaluate(term, &[], COUNT * WIDTH, Fill::STANDARD)?;
    let sum = probe.builder.graph.sum(terms, COUNT)?;
    probe.evaluate(epilogue, &[sum], WIDTH, Fill::STANDARD)
}

/// With `is_named`, an input names the experts.
pub fn route(probe: &mut ProbeBuilder, routing: &Routing, is_named: bool, experts: u32, used: u32) -> Result<ValueId> {
    let logits = probe.new_input(experts, Fill::STANDARD);
    let chosen = is_named.then(|| probe.new_input(used, Fill::Below(experts)));
    let bias = routing.bias.map(|_| probe.builder.vector(experts, 0.0)).transpose()?;
    // Weights as large as the experts' numbers are not hidden by them. Normalising would hide a wrong softmax.
    let best_score = if routing.scoring == Scoring::Softmax { (8.0 / experts as f32).min(1.0) } else { 1.0 };
    let scale = experts as f32 / best_score;
    let factors = Vec::new();
    let routing = Routing { used, bias, groups: 1, used_groups: 1, normalizes: false, scale, factors, ..*routing };
    probe.builder.graph.route(logits, chosen, routing)
}

fn hash(probe: &mut ProbeBuilder, ngrams: &NGrams) -> Result<ValueId> {
    let table = probe.builder.matrix(DType::F32, 8, INPUT_ROWS)?;
    let heads = ngrams.heads.iter().map(|head| NGramHead { first_row: 0, rows: INPUT_ROWS, ..*head }).collect();
    probe.builder.graph.gather_ngrams(table, NGrams { heads, ..ngrams.clone() })
}

fn summarize(mut probe: ProbeBuilder, is_gated: bool, summary: &Summary) -> Result<GraphTest> {
    const BLOCK_ROWS: u32 = 4;
    let x = probe.new_input(WIDTH, Fill::STANDARD);
    let gates = match is_gated {
        true => Some((probe.new_input(WIDTH, Fill::STANDARD), probe.builder.vector(BLOCK_ROWS * WIDTH, 0.0)?)),
        false => None,
    };
    let pooled = probe.builder.graph.summarize(x, gates, BLOCK_ROWS, summary.overlaps)?;
    let mut test = probe.build(pooled, &[3 * BLOCK_ROWS]);
    // Only the last row of a block has a result.
    test.steps[0].0.outputs.retain(|row| (row + 1) % BLOCK_ROWS == 0);
    Ok(test)
}
