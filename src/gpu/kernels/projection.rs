//! Matvec and matmul: one dispatch for each shard of the joined matrices.

use super::formula::Formulas;
use super::{Prologue, Recorder, rounding, rowwise};
use crate::gpu::choice::{self, Matrices, ProjectionKernel, ProjectionShape, Rounding};
use crate::gpu::dispatch::{BytesRead, Dispatch, Grid, Resource, View, Work, routed_tiles};
use crate::gpu::layout::Layout;
use crate::gpu::params::Params;
use crate::gpu::repack::{TILE_ROWS, UNIT_COLUMNS};
use crate::gpu::shader::decoder_name;
use crate::gpu::shards::Part;
use crate::gpu::step::NONE;
use crate::graph::fuse::{MAX_JOINED, Projection};
use crate::graph::{Expr, Groups, NormKind, Precision, Shape, Space};
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;

/// The kernel for a projection with `outputs` columns, in a plan for this many rows.
pub fn projection_kernel(
    layout: &Layout,
    projection: &Projection,
    outputs: u32,
    rows: u32,
    precision: Precision,
) -> ProjectionKernel {
    let shape = ProjectionShape {
        rows: choice::row_bucket(rows),
        columns: layout.graph[projection.weights[0]].columns(),
        outputs,
        paired: projection.paired,
        has_norm: projection.norm.is_some(),
        dtypes: &Vec::from_iter(projection.weights.iter().map(|id| layout.graph[*id].dtype)),
        groups: projection.groups,
    };
    layout.forced_projection.unwrap_or_else(|| choice::projection(&layout.capabilities, &shape, precision))
}

/// A projection's kernel, and what one workgroup of it takes.
struct Launch {
    name: &'static str,
    group_outputs: u32,
    group_rows: u32,
    settings: Json,
}

impl Launch {
    /// `matrices` is 2 for a paired projection. Only the matvec can apply a norm itself.
    fn new(layout: &Layout, kernel: ProjectionKernel, matrices: u32, applies_norm: bool) -> Self {
        // Neighbouring lanes hold different outputs, so a subgroup no wider than they are has nothing to combine.
        let shuffle = |name: &str, threads: u32, lanes: u32| match layout.capabilities.shuffle(name, threads) {
            width if width > lanes => width,
            _ => 1,
        };
        match kernel {
            ProjectionKernel::Matvec { threads, lanes, outputs, .. } => {
                let shuffle = shuffle("matvec", threads, lanes);
                let settings = json!({
                    "threads": threads, "lanes": lanes, "outputs": outputs, "shuffle": shuffle, "norm": applies_norm,
                });
                Self { name: "matvec", group_outputs: outputs, group_rows: 1, settings }
            }
            ProjectionKernel::MatvecRows { threads, lanes, tokens } => {
                let shuffle = shuffle("matvec_rows", threads, lanes);
                let settings = json!({ "threads": threads, "lanes": lanes, "shuffle": shuffle, "tokens": tokens });
                Self { name: "matvec_rows", group_outputs: TILE_ROWS, group_rows: tokens, settings }
            }
            ProjectionKernel::Matmul { tile_rows, rounding } => {
                let (name, rounding) = match rounding {
                    Rounding::None => ("matmul", ""),
                    Rounding::F16 => ("matmul", "f16"),
                    Rounding::Int8 => ("matmul_int8", "int8"),
                };
                let settings = json!({ "tile_rows": tile_rows, "rounding": rounding });
                Self { name, group_outputs: 64 / matrices, group_rows: tile_rows, settings }
            }
            ProjectionKernel::Cooperative { tile_rows, matrices: Matrices { size, lanes } } => {
                let settings = json!({ "tile_rows": tile_rows, "rounding": "f16", "size": size, "threads": 4 * lanes });
                Self { name: "matmul_cooperative", group_outputs: 64 / matrices, group_rows: tile_rows, settings }
            }
        }
    }
}

pub fn project(recorder: &mut Recorder, projection: &Projection, prologue: Option<&Prologue>, shape: Shape, out: View) {
    let layout = recorder.layout;
    let input = recorder.shape(projection.x);
    let matrices = if projection.paired { 2 } else { 1 };
    let groups = projection.groups;
    let columns = layout.graph[projection.weights[0]].columns();
    // The last norm leaves outliers in the output rows, and their rounding would go straight into the logits.
    let precision = if shape.space == Space::Outputs { Precision::Exact } else { recorder.precision };
    let kernel = projection_kernel(layout, projection, shape.width, recorder.rows(shape.space), precision);

    let folds_norm = matches!(kernel, ProjectionKernel::Matvec { folds_norm: true, .. });
    let norm = projection.norm.filter(|_| folds_norm);
    let normed = projection.norm.filter(|_| !folds_norm).map(|norm| {
        let normed = recorder.temporary(input);
        rowwise::norm(recorder, recorder.view(projection.x), &norm, &Expr::Product(0), input, normed);
        normed
    });
    let x = normed.unwrap_or_else(|| recorder.view(prologue.map_or(projection.x, |prologue| prologue.x)));
    let rounded = rounding::round(recorder, kernel, x, input, columns);
    let x = rounded.as_ref().map_or(x, |rounded| rounded.view);
    let item_stride = rounded.as_ref().map_or(columns, |rounded| rounded.item_stride);

    let Launch { name, group_outputs, group_rows, settings: mut common } =
        Launch::new(layout, kernel, matrices, norm.is_some());
    let mut formulas = Formulas::default();
    common["formula"] = json!(formulas.write(recorder, &projection.epilogue));
    common["paired"] = json!(projection.paired);
    let is_aligned = columns.is_multiple_of(UNIT_COLUMNS) && (x.offset | x.stride).is_multiple_of(4);
    common["aligned"] = json!(is_aligned || rounded.is_some());
    if let Some(prologue) = prologue {
        common["prologue"] = json!(formulas.write(recorder, prologue.epilogue));
        common["layer_norm"] = json!(prologue.norm.kind == NormKind::Layer);
    }
    let can_stage =
        matches!(kernel, ProjectionKernel::Matvec { threads, .. } if choice::can_stage_row(columns, threads));
    if can_stage && (norm.is_some() || prologue.is_some()) {
        common["units"] = json!(columns / UNIT_COLUMNS);
    }
    let Formulas { leaves, operands } = formulas.finish(&mut common);
    let prologue = prologue.map(|prologue| (prologue.norm, recorder.allocate(projection.x)));
    // The matvec reads each row's experts, and the matmul each expert's rows.
    let routed = groups.and_then(|groups| Some((groups, recorder.view(groups.routes?))));
    let tiles = routed
        .filter(|_| group_rows > 1)
        .map(|(groups, routes)| group_by_expert(recorder, groups, routes, group_rows, shape.space));
    let routes = tiles.or(routed.map(|(_, routes)| routes));
    common["grouping"] = json!(if routes.is_some() { "routed" } else { groups.map_or("", |_| "slots") });

    for index in layout.shards_of(&projection.weights, projection.paired) {
        let shard = &layout.shards[index];
        let slots = groups.map_or(1, |groups| groups.slots);
        let held = shard.matrices.len().max(1);
        // Every matrix of a shard has the same parts, so the kernel is given those of the first.
        let matrix_parts = &shard.parts[..shard.parts.len() / held];
        let parts = Parts::new(layout, matrix_parts, matrices as usize, group_outputs);
        let grid = match groups.filter(|_| tiles.is_some()) {
            Some(Groups { matrices, .. }) => Grid::Routed { groups: parts.groups, rows: group_rows, slots, matrices },
            None => Grid::Rows { groups: slots * parts.groups, rows: group_rows },
        };
        let mut settings = common.clone();
        settings["dtypes"] = json!(parts.dtypes);

        let rows: usize = matrix_parts.iter().map(|part| part.rows.len()).sum();
        let share = groups.map_or(1.0, |groups| f64::from(slots) * held as f64 / f64::from(groups.matrices));
        let mut dispatch = Dispatch::new(name, settings, shape.space, grid)
            .param("x", x)
            .param("out", out)
            .param("columns", columns)
            .param("space", shape.space)
            .param("norm_weight", recorder.vector(norm.map(|norm| norm.weight)))
            .param("epsilon", norm.map_or(0.0, |norm| norm.epsilon))
            .param("routes", routes.unwrap_or(x))
            .param("slots", slots)
            .param("slot_columns", if input.width == columns { 0 } else { item_stride })
            .param("matrix_groups", parts.groups)
            .param("first_matrix", shard.matrices.start)
            .param("matrices", held as u32)
            .param("matrix_size", (shard.bytes / 16 / held as u64) as u32)
            .param("first_groups", parts.first_groups)
            .param("parts", parts.entries.as_slice())
            .param("leaves", leaves.as_slice())
            .reads([x.buffer, Resource::Weights(index), Resource::Constants])
            .writes([out.buffer])
            .writes(prologue.map(|(_, normed)| normed.buffer))
            .reads(routes.map(|routes| routes.buffer))
            .reads(operands.iter().copied())
            .reads_bytes(BytesRead::fixed(share / held as f64 * shard.bytes as f64))
            .costs(Work::fixed(share * rows as f64 * f64::from(columns)));
        if let Some((norm, normed)) = prologue {
            let own = Params::default().with("out", normed).with("weight", recorder.vector([norm.weight]));
            let own = own.with("epsilon", norm.epsilon).with("bias", recorder.vector(norm.bias));
            dispatch = dispatch.param("prologue", own);
        }
        let of = groups.map_or(String::new(), |groups| format!(", {slots} of {}", groups.matrices));
        dispatch.label = format!("{name} {} {rows}x{columns}{of}", parts.dtypes.join("+"));
        recorder.push(dispatch);
    }
    for temporary in [normed, rounded.map(|rounded| rounded.view), tiles].into_iter().flatten() {
        recorder.release(temporary.buffer);
    }
}

/// Tiles of `tile_rows`, as `wgsl/experts/group_rows.wgsl` lists them.
fn group_by_expert(recorder: &mut Recorder, groups: Groups, routes: View, tile_rows: u32, space: Space) -> View {
    let most = routed_tiles(recorder.rows(space) * groups.slots, tile_rows, groups.matrices);
    let stride = 2 + tile_rows;
    let tiles = View { buffer: recorder.acquire(4 * u64::from(1 + most * stride)), offset: 1, stride };
    recorder.push(
        Dispatch::new("group_rows", json!({}), space, Grid::Rows { groups: 1, rows: u32::MAX })
            .param("routes", routes)
            .param("tiles", tiles)
            .param("space", space)
            .param("slots", groups.slots)
            .param("experts", groups.matrices)
            .param("tile_rows", tile_rows)
            .reads([routes.buffer])
            .writes([tiles.buffer]),
    );
    tiles
}

/// A shard's parts, as `wgsl/projection/lib/projection.wgsl` takes them.
struct Parts {
    first_groups: [u32; MAX_JOINED],
    entries: [[u32; 4]; MAX_JOINED],
    dtypes: Vec<String>,
    groups: u32,
}

impl Parts {
    fn new(layout: &Layout, matrix_parts: &[Part], matrices: usize, group_outputs: u32) -> Self {
        let dtype_of = |part: &Part| decoder_name(layout.graph[part.weight].dtype);
        let dtypes = Vec::from_iter(BTreeSet::from_iter(matrix_parts.iter().map(dtype_of)));
        let mut parts = Self { first_groups: [NONE; MAX_JOINED], entries: [[0; 4]; MAX_JOINED], dtypes, groups: 0 };
        for (index, together) in matrix_parts.chunks(matrices).enumerate() {
            for (entry, part) in parts.entries[index..].iter_mut().zip(together) {
                let dtype = parts.dtypes.partition_point(|known| *known < dtype_of(part));
                *entry = [(part.offset / 16) as u32, part.rows.len() as u32, part.column, dtype as u32];
            }
            parts.first_groups[index] = parts.groups;
            parts.groups += (together[0].rows.len() as u32).div_ceil(group_outputs);
        }
        parts
    }
}
