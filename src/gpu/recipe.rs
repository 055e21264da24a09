//! The dispatches and activation buffers of one plan, as plain data.

use super::choice::row_bucket;
use super::dispatch::{Dispatch, View};
use super::kernels::{self, Prologue, Recorder};
use super::layout::Layout;
use crate::graph::{Batch, Output, Precision, Shape, Space, lifetimes};
use std::ops::Range;

/// What a plan is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlanKey {
    pub rows: u32,
    pub outputs: u32,
    /// It ends with the sampler.
    pub samples: bool,
    /// Some rows bring their own values, such as a picture's embeddings, in place of a token.
    pub raw: bool,
    /// What it ends in, unless that is the graph's last output.
    pub output: Option<Output>,
    /// No two rows are of one sequence, as in decoding.
    pub one_row_per_sequence: bool,
    pub precision: Precision,
}

impl PlanKey {
    pub fn new(rows: usize, outputs: usize, samples: bool) -> Self {
        let rows = row_bucket(rows as u32);
        let outputs = row_bucket(outputs as u32);
        Self {
            rows,
            outputs,
            samples,
            raw: false,
            output: None,
            one_row_per_sequence: rows == 1,
            precision: Precision::Exact,
        }
    }

    pub fn of(batch: &Batch, outputs: usize, samples: bool) -> Self {
        let rows = batch.rows.len();
        let one_row_per_sequence = batch.spans().len() == rows;
        Self {
            raw: !batch.raw.is_empty(),
            output: batch.output,
            one_row_per_sequence,
            precision: batch.precision,
            ..Self::new(rows, outputs, samples)
        }
    }
}

pub struct Recipe {
    /// The body on token rows, then the head on output rows, with the sampler last.
    pub dispatches: Vec<Dispatch>,
    /// The dispatches of each stage of the program.
    pub stages: Vec<Range<usize>>,
    /// Where the head starts.
    pub head: usize,
    /// Where the sampler starts.
    pub sampler: usize,
    /// The bytes of each activation buffer.
    pub scratch: Vec<u64>,
    pub logits: View,
    pub raw: Option<View>,
}

impl Recipe {
    /// Without `reuse`, every value has a buffer of its own.
    pub fn new(layout: &Layout, key: PlanKey, reuse: bool) -> Self {
        let output = layout.graph.output(key.output);
        let is_half = key.output.is_some() && layout.graph.decoder_start.is_some();
        let is_part = is_half || output != layout.graph.output(None);
        let shortened = is_part.then(|| layout.program.until(&layout.graph, output));
        let program = shortened.as_ref().unwrap_or(&layout.program);
        let mut recorder = Recorder::new(layout, key.rows, key.outputs.min(layout.slice_rows(key.output)), reuse);
        let raw = key.raw.then(|| recorder.temporary(Shape { space: Space::Tokens, width: layout.graph.raw_width() }));
        recorder.raw = raw;
        recorder.one_row_per_sequence = key.one_row_per_sequence;
        recorder.precision = key.precision;
        let prologue_of = |(index, (made, _)): (usize, &(_, _))| {
            Prologue::of(layout, program, index, recorder.rows(program.place(*made).shape.space))
        };
        let prologues = Vec::from_iter(program.stages.iter().enumerate().map(prologue_of));
        let mut ended = lifetimes::of_program(program);
        let mut stages = Vec::new();
        for (index, (made, stage)) in program.stages.iter().enumerate() {
            let first = recorder.count();
            let runs_in = prologues.iter().position(|own| own.as_ref().is_some_and(|own| own.stage == index));
            let dead = std::mem::take(&mut ended[index]);
            if let Some(later) = runs_in {
                ended[later].extend(dead);
                stages.push(first..first);
                continue;
            }
            recorder.record(*made, stage, prologues[index].as_ref());
            stages.push(first..recorder.count());
            for value in dead {
                recorder.release(recorder.view(value).buffer);
            }
        }
        let logits = recorder.view(program.output);
        let sampler = recorder.count();
        if key.samples {
            kernels::sample(&mut recorder, logits);
        }
        let (dispatches, scratch) = recorder.finish();
        let head = dispatches.partition_point(|dispatch| dispatch.space == Space::Tokens);
        Self { dispatches, stages, head, sampler, scratch, logits, raw }
    }
}
