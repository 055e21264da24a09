//! Rounds a matmul's input, as `wgsl/projection/lib/rounded.wgsl` describes it.

use super::Recorder;
use crate::gpu::choice::{ProjectionKernel, Rounding};
use crate::gpu::dispatch::{Dispatch, Grid, View};
use crate::gpu::repack::UNIT_COLUMNS;
use crate::graph::Shape;
use serde_json::json;

const NARROW_THREADS: u32 = 64;

/// The view counts f16 values, or for 8 bits vectors of 16 bytes.
pub struct Rounded {
    pub view: View,
    /// From one item of a row to the next.
    pub item_stride: u32,
}

/// Each `columns` of a row are an item. `None` if the kernel takes its input as it is.
pub fn round(
    recorder: &mut Recorder,
    kernel: ProjectionKernel,
    x: View,
    input: Shape,
    columns: u32,
) -> Option<Rounded> {
    let items = input.width / columns;
    let units = columns.div_ceil(UNIT_COLUMNS);
    let (dispatch, item_stride, item_words) = match kernel.rounding() {
        Rounding::None => return None,
        Rounding::F16 => {
            let shuffle = recorder.layout.capabilities.shuffle("narrow", NARROW_THREADS);
            let settings = json!({ "threads": NARROW_THREADS, "shuffle": shuffle });
            let values = units * UNIT_COLUMNS + 16;
            (Dispatch::new("narrow", settings, input.space, Grid::Rows { groups: items, rows: 1 }), values, values / 2)
        }
        Rounding::Int8 => {
            (Dispatch::new("quantize", json!({}), input.space, Grid::threads(items * units)), 3 * units, 12 * units)
        }
    };
    // Cooperative matrices read whole tiles in place.
    let rows = match kernel {
        ProjectionKernel::Cooperative { tile_rows, .. } => recorder.rows(input.space).next_multiple_of(tile_rows),
        _ => recorder.rows(input.space),
    };
    let buffer = recorder.acquire(4 * u64::from(rows) * u64::from(items * item_words));
    recorder.push(
        dispatch
            .param("x", x)
            .param("columns", columns)
            .param("items", items)
            .param("item_words", item_words)
            .reads([x.buffer])
            .writes([buffer]),
    );
    Some(Rounded { view: View { buffer, offset: 0, stride: items * item_stride }, item_stride })
}
