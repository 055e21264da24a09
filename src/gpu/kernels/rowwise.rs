//! The kernels that touch each value of a row once.

use super::Recorder;
use super::formula::Formulas;
use crate::gpu::choice;
use crate::gpu::dispatch::{BytesRead, Dispatch, Grid, Resource, View};
use crate::gpu::repack::{TILE_ROWS, UNIT_COLUMNS, tile_bytes};
use crate::gpu::shader::decoder_name;
use crate::graph::{Expr, GatherIndex, Norm, NormKind, Rope, Shape, Space, ValueId, WeightId};
use serde_json::json;

/// The shards of a table that one dispatch has bindings for.
pub const GATHER_SHARDS: usize = 4;

pub fn gather(recorder: &mut Recorder, table: WeightId, index: GatherIndex, scale: f32, shape: Shape, out: View) {
    let (name, list) = match index {
        GatherIndex::Token => ("token", None),
        GatherIndex::Position => ("position", None),
        GatherIndex::Segment => ("segment", None),
        GatherIndex::Fetched => ("fetched", None),
        GatherIndex::Listed(list) => ("listed", Some(recorder.view(list))),
        GatherIndex::Weighted(column) => ("weighted", recorder.raw.map(|raw| View { offset: column, ..raw })),
    };
    let indices = list.unwrap_or(View { buffer: Resource::Tokens, offset: 0, stride: 0 });
    let layout = recorder.layout;
    let dtype = layout.graph[table].dtype;
    let columns = layout.graph[table].columns();
    let count = shape.width / columns;
    let row_bytes = tile_bytes(dtype, columns) as f64 / f64::from(TILE_ROWS);
    for shards in Vec::from_iter(layout.table_shards(table)).chunks(GATHER_SHARDS) {
        // All shards but the last have equally many.
        let rows_of = |shard: &usize| &layout.shards[*shard].parts[0].rows;
        let first = rows_of(&shards[0]);
        let rows = shards.iter().map(|shard| rows_of(shard).len() as u32).sum::<u32>();
        let bytes = f64::from(count) * row_bytes * f64::from(rows) / f64::from(layout.graph[table].rows());
        let settings = json!({ "dtypes": [decoder_name(dtype)], "index": name, "shards": shards.len() });
        recorder.push(
            Dispatch::new("gather", settings, Space::Tokens, Grid::threads(2 * count * columns.div_ceil(UNIT_COLUMNS)))
                .param("out", out)
                .param("columns", columns)
                .param("first_row", first.start)
                .param("rows", rows)
                .param("scale", scale)
                .param("indices", indices)
                .param("count", count)
                .param("shard_rows", first.len() as u32)
                .reads([indices.buffer, Resource::Constants])
                .writes([out.buffer])
                .reads(shards.iter().copied().map(Resource::Weights))
                .reads_bytes(BytesRead::fixed(bytes)),
        );
    }
}

/// A plan for tokens alone has nothing to do here.
pub fn raw(recorder: &mut Recorder, column: u32, adds: bool, shape: Shape, out: View) {
    let Some(raw) = recorder.raw else { return };
    recorder.push(
        Dispatch::new("raw", json!({}), shape.space, Grid::threads(shape.width))
            .param("raw", View { offset: column, ..raw })
            .param("out", out)
            .param("columns", shape.width)
            .param("adds", adds)
            .reads([raw.buffer])
            .writes([out.buffer]),
    );
}

pub fn norm(recorder: &mut Recorder, x: View, norm: &Norm, epilogue: &Expr, shape: Shape, out: View) {
    let threads = choice::norm_threads(norm.size);
    let runs = shape.width / norm.size;
    let shuffle = recorder.layout.capabilities.shuffle("norm", threads);
    let mut settings = json!({ "threads": threads, "shuffle": shuffle, "centered": norm.kind == NormKind::Layer });
    let Formulas { leaves, operands } = Formulas::single(recorder, epilogue, &mut settings);
    recorder.push(
        Dispatch::new("norm", settings, shape.space, Grid::Rows { groups: runs, rows: 1 })
            .param("x", x)
            .param("out", out)
            .param("size", norm.size)
            .param("runs", runs)
            .param("weight", recorder.vector([norm.weight]))
            .param("bias", recorder.vector(norm.bias))
            .param("epsilon", norm.epsilon)
            .param("leaves", leaves.as_slice())
            .reads([x.buffer, Resource::Constants])
            .writes([out.buffer])
            .reads(operands),
    );
}

/// With `terms`, the sum of that many of them is product 0 of the expression.
pub fn map(recorder: &mut Recorder, terms: Option<(&Expr, u32)>, expr: &Expr, shape: Shape, out: View) {
    let mut formulas = Formulas::default();
    let mut settings = json!({});
    if let Some((term, _)) = terms {
        settings["term"] = json!(formulas.write(recorder, term));
    }
    settings["formula"] = json!(formulas.write(recorder, expr));
    let Formulas { leaves, operands } = formulas.finish(&mut settings);
    recorder.push(
        Dispatch::new("map", settings, shape.space, Grid::threads(shape.width))
            .param("out", out)
            .param("columns", shape.width)
            .param("terms", terms.map_or(0, |(_, count)| count))
            .param("leaves", leaves.as_slice())
            .reads([Resource::Constants])
            .writes([out.buffer])
            .reads(operands),
    );
}

pub fn rope(recorder: &mut Recorder, x: View, rope: &Rope, shape: Shape, out: View) {
    let [table, pairs, adjacent] = recorder.rope(Some(rope));
    let settings = json!({ "grows": rope.growth.is_some(), "long_rope": rope.long.is_some() });
    recorder.push(
        Dispatch::new("rope", settings, shape.space, Grid::threads(shape.width))
            .param("x", x)
            .param("out", out)
            .param("rope", [table, pairs, adjacent, shape.space as u32])
            .param("columns", shape.width)
            .param("head_size", rope.head_size)
            .reads([x.buffer, Resource::Constants])
            .writes([out.buffer]),
    );
}

pub fn select_rows(recorder: &mut Recorder, x: ValueId, averages: bool, shape: Shape, out: View) {
    let x_width = recorder.shape(x).width;
    let x = recorder.view(x);
    recorder.push(
        Dispatch::new("select_rows", json!({ "averages": averages }), shape.space, Grid::threads(shape.width))
            .param("x", x)
            .param("out", out)
            .param("columns", shape.width)
            .param("x_columns", x_width)
            .reads([x.buffer])
            .writes([out.buffer]),
    );
}
