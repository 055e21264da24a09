//! A norm that the matvec after it computes itself, as `wgsl/projection/lib/staged_row.wgsl` does.
//!
//! Fusion gives a projection the norm that only it reads. This is for one with an epilogue or further readers, such as
//! Gemma's, which adds a normed branch to the residual, and for a layer norm.

use super::projection_kernel;
use crate::gpu::choice::{ProjectionKernel, can_stage_row};
use crate::gpu::layout::Layout;
use crate::graph::fuse::{Program, Stage};
use crate::graph::{Expr, Norm, NormKind, Precision, ValueId};
use std::collections::HashSet;

/// The bindings that are left for what the two expressions read.
const MAX_OPERANDS: usize = 2;

pub struct Prologue<'a> {
    /// The place of its stage in the program.
    pub stage: usize,
    pub x: ValueId,
    pub norm: &'a Norm,
    pub epilogue: &'a Expr,
}

impl<'a> Prologue<'a> {
    /// That of the stage at `index`, which has this many rows.
    pub fn of(layout: &Layout, program: &'a Program, index: usize, rows: u32) -> Option<Self> {
        let (result, Stage::Project(projection)) = &program.stages[index] else { return None };
        // Rows from the host depend on no stage.
        let is_computed = |(_, stage): &(_, Stage)| !matches!(stage, Stage::Raw { x: None, .. });
        let stage = program.stages[..index].iter().rposition(is_computed)?;
        let (normed, Stage::Norm { x, norm, epilogue }) = &program.stages[stage] else { return None };
        let kernel = projection_kernel(layout, projection, program.place(*result).shape.width, rows, Precision::Exact);
        let ProjectionKernel::Matvec { threads, folds_norm: true, .. } = kernel else { return None };

        let home = |value: ValueId| program.place(value).home;
        let input = program.place(*x);
        let columns = input.shape.width;
        let is_plain = norm.bias.is_some() == (norm.kind == NormKind::Layer) && norm.size == columns;
        let is_aligned = (input.offset | program.place(input.home).shape.width).is_multiple_of(4);
        let fits = can_stage_row(columns, threads);
        let is_one_dispatch =
            projection.groups.is_none() && layout.shards_of(&projection.weights, projection.paired).len() == 1;
        // Only the first workgroup writes the normed row, so no other may read it.
        let operands =
            HashSet::<_>::from_iter([epilogue, &projection.epilogue].into_iter().flat_map(Expr::values).map(home));
        let can_bind = home(*normed) == *normed && !operands.contains(normed) && operands.len() <= MAX_OPERANDS;
        (projection.x == *normed && is_plain && is_aligned && fits && is_one_dispatch && can_bind).then_some(Self {
            stage,
            x: *x,
            norm,
            epilogue,
        })
    }
}
