//! Matvec and matmul: one dispatch for each shard of the joined matrices.

use super::formula::Formulas;
use super::{Recorder, rowwise};
use crate::gpu::choice::{self, ProjectionKernel};
use crate::gpu::dispatch::{Dispatch, Grid, Resource, View};
use crate::gpu::layout::{Layout, Shard};
use crate::gpu::repack::{TILE_ROWS, UNIT_COLUMNS};
use crate::gpu::shader::decoder_name;
use crate::gpu::step::NONE;
use crate::graph::fuse::{MAX_JOINED, Projection};
use crate::graph::{Expr, Shape, Space};
use serde_json::json;

pub fn project(recorder: &mut Recorder, projection: &Projection, shape: Shape, out: View) {
    let (layout, input) = (recorder.layout, recorder.shape(projection.x));
    let matrices = if projection.paired { 2 } else { 1 };
    let kernel = choice::projection(choice::row_bucket(recorder.rows(shape.space)), input.width, shape.width, matrices);

    let folds_norm = matches!(kernel, ProjectionKernel::Matvec { folds_norm: true, .. });
    let norm = projection.norm.filter(|_| folds_norm);
    let normed = projection.norm.filter(|_| !folds_norm).map(|norm| {
        let normed = recorder.temporary(input);
        rowwise::norm(recorder, recorder.view(projection.x), &norm, &Expr::Product(0), input, normed);
        normed
    });
    let x = normed.unwrap_or_else(|| recorder.view(projection.x));

    let (name, group_outputs, group_rows, mut tuning) = match kernel {
        ProjectionKernel::Matvec { slices, .. } => {
            // Shuffles start at a distance of four threads, so four is the portable form.
            let shuffle = layout.capabilities.shuffle(4 * slices).max(4);
            ("matvec", TILE_ROWS, 1, json!({ "slices": slices, "shuffle": shuffle, "norm": norm.is_some() }))
        }
        ProjectionKernel::Matmul { tokens } => ("matmul", 64 / matrices, 8 * tokens, json!({ "tokens": tokens })),
    };
    let Formulas { leaves, operands } = Formulas::single(recorder, &projection.epilogue, &mut tuning);
    let aligned = input.width.is_multiple_of(UNIT_COLUMNS) && (x.offset | x.stride).is_multiple_of(4);

    for index in layout.bank(&projection.weights, projection.paired) {
        let shard = &layout.shards[index];
        let parts = Parts::new(layout, shard, matrices as usize, group_outputs);
        let mut dtypes = parts.variants.concat();
        dtypes.sort();
        dtypes.dedup();
        let mut settings = tuning.clone();
        settings["variants"] = json!(parts.variants);
        settings["dtypes"] = json!(dtypes);
        settings["aligned"] = json!(aligned);

        let rows: usize = shard.parts.iter().map(|part| part.rows.len()).sum();
        let mut dispatch =
            Dispatch::new(name, settings, shape.space, Grid::Rows { groups: parts.groups, rows: group_rows })
                .view(x)
                .view(out)
                .scalars([input.width, (shape.space == Space::Outputs).into()])
                .scalars([recorder.vector(norm.map(|norm| norm.weight)), norm.map_or(0, |norm| norm.epsilon.to_bits())])
                .param(parts.first_groups)
                .table(&parts.entries)
                .table(&leaves)
                .reads([x.buffer, Resource::Weights(index), Resource::Constants])
                .writes([out.buffer])
                .reads(operands.iter().copied())
                .costs(rows as f64 * f64::from(input.width), 0.0);
        dispatch.label = format!("{name} {} {rows}x{}", dtypes.join("+"), input.width);
        recorder.push(dispatch);
    }
    normed.iter().for_each(|normed| recorder.release(normed.buffer));
}

/// A shard's parts, as `wgsl/lib/projection.wgsl` takes them.
struct Parts {
    first_groups: [u32; MAX_JOINED],
    entries: [[u32; 4]; MAX_JOINED],
    variants: Vec<Vec<String>>,
    groups: u32,
}

impl Parts {
    fn new(layout: &Layout, shard: &Shard, matrices: usize, group_outputs: u32) -> Self {
        let mut parts =
            Self { first_groups: [NONE; MAX_JOINED], entries: [[0; 4]; MAX_JOINED], variants: Vec::new(), groups: 0 };
        for (index, together) in shard.parts.chunks(matrices).enumerate() {
            let dtypes = together.iter().map(|part| decoder_name(layout.graph[part.weight].dtype)).collect();
            let variant = parts.variants.iter().position(|known| *known == dtypes).unwrap_or_else(|| {
                parts.variants.push(dtypes);
                parts.variants.len() - 1
            });
            for (entry, part) in parts.entries[index..].iter_mut().zip(together) {
                *entry = [(part.offset / 16) as u32, part.rows.len() as u32, part.column, variant as u32];
            }
            parts.first_groups[index] = parts.groups;
            parts.groups += (together[0].rows.len() as u32).div_ceil(group_outputs);
        }
        parts
    }
}
