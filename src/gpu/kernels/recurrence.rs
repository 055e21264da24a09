//! Recurrences: one or two dispatches a row at a time, or four a chunk at a time.

use super::formula::Formulas;
use super::{Recorder, feeds};
use crate::gpu::choice::{self, CHUNK_ROWS};
use crate::gpu::dispatch::{Dispatch, Grid, Resource, View, Work};
use crate::graph::fuse::Feed;
use crate::graph::{HeadOrder, L2_NORM_EPSILON, NormKind, Recurrence, Rule, Space, StateId, Streams};
use serde_json::{Value as Json, json};

/// Which of a recurrence's inputs a kernel reads.
#[derive(Clone, Copy)]
enum Reads {
    All,
    AllButGate,
    Gate,
    Nothing,
}

impl Reads {
    fn includes(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::AllButGate => name != "gate",
            Self::Gate => name == "gate",
            Self::Nothing => false,
        }
    }
}

struct Setup<'a> {
    feeds: &'a Streams<Feed>,
    recurrence: &'a Recurrence,
    /// The buffer of slots.
    slots: usize,
    out: View,
}

pub fn record(recorder: &mut Recorder, feeds: &Streams<Feed>, recurrence: &Recurrence, state: StateId, out: View) {
    let setup = Setup { feeds, recurrence, slots: recorder.layout.slots.place(state).buffer, out };
    let channel_decay = feeds.log_decay.width == recurrence.width();
    if choice::is_chunked(recorder.rows(Space::Tokens), recorder.layout.chunked_from, recurrence.rule, channel_decay) {
        return setup.chunked(recorder);
    }
    setup.sequential(recorder, channel_decay);
}

impl Setup<'_> {
    fn sequential(&self, recorder: &mut Recorder, channel_decay: bool) {
        let heads = self.recurrence.heads;
        let slabs = choice::recurrence_slabs(self.recurrence);
        let finishes_apart = slabs > 1 && !matches!(self.recurrence.rule, Rule::Mamba2 { .. });
        let records = finishes_apart.then(|| self.acquire_records(recorder));
        let (mut settings, reads) = match records {
            Some(_) => (json!({}), Reads::AllButGate),
            None => (self.output_settings(), Reads::All),
        };
        settings["channel_decay"] = json!(channel_decay);
        settings["slabs"] = json!(slabs);
        settings["depth"] = json!(choice::recurrence_depth(self.recurrence));
        let grid = Grid::Spans { groups: heads * slabs };
        let (dispatch, operands) = self.dispatch(recorder, "recurrence", settings, grid, reads);
        // A few workgroups walk the rows one by one, so a row takes far longer than its arithmetic suggests.
        let work = Work::fixed(f64::from(16 * self.recurrence.width() * self.recurrence.key_size()));
        let written = [Resource::Slots(self.slots), records.unwrap_or(self.out.buffer)];
        recorder.push(dispatch.reads([Resource::Constants]).writes(written).reads(operands).costs(work));
        if let Some(records) = records {
            self.finish(recorder, records);
        }
    }

    fn chunked(&self, recorder: &mut Recorder) {
        let Recurrence { rule, heads, head_size, .. } = *self.recurrence;
        let records = self.acquire_records(recorder);
        let states = Resource::Slots(self.slots);
        let width = f64::from(self.recurrence.width());

        let (stage, operands) = self.on_each_head(recorder, "chunk_stage", json!({}), Reads::AllButGate);
        recorder.push(stage.reads([Resource::Constants]).writes([states, records]).reads(operands));

        let (kernel, constants) = match rule {
            Rule::Delta { .. } => ("chunk_delta", None),
            Rule::Mamba2 { .. } => ("chunk_mamba2", Some(Resource::Constants)),
            _ => ("chunk_linear", None),
        };
        let (within, _) = self.dispatch(recorder, kernel, json!({}), Grid::Chunks { groups: heads }, Reads::Nothing);
        recorder.push(within.writes([records]).reads(constants).costs(Work::fixed(width * f64::from(4 * CHUNK_ROWS))));

        let grid = Grid::Spans { groups: heads * head_size.div_ceil(16) };
        let (scan, _) = self.dispatch(recorder, "chunk_scan", json!({}), grid, Reads::Nothing);
        recorder
            .push(scan.writes([records, states]).costs(Work::fixed(width * f64::from(4 * self.recurrence.key_size()))));
        self.finish(recorder, records);
    }

    fn acquire_records(&self, recorder: &mut Recorder) -> Resource {
        let row_bytes = 4 * u64::from(choice::chunk_record_values(self.recurrence));
        recorder.acquire(u64::from(recorder.rows(Space::Tokens)) * row_bytes)
    }

    /// Writes out the results that the records hold, and releases those.
    fn finish(&self, recorder: &mut Recorder, records: Resource) {
        let (finish, operands) = self.on_each_head(recorder, "chunk_finish", self.output_settings(), Reads::Gate);
        recorder.push(finish.reads([Resource::Constants, records]).writes([self.out.buffer]).reads(operands));
        recorder.release(records);
    }

    /// A kernel with a workgroup for each head of each row. With a thread for each channel, no load waits for another.
    fn on_each_head(
        &self,
        recorder: &Recorder,
        kernel: &'static str,
        mut settings: Json,
        reads: Reads,
    ) -> (Dispatch, Vec<Resource>) {
        let threads = self.recurrence.head_size.max(self.recurrence.key_size()).next_power_of_two().max(32);
        settings["threads"] = json!(threads);
        settings["shuffle"] = json!(recorder.layout.capabilities.shuffle(kernel, threads));
        self.dispatch(recorder, kernel, settings, Grid::Rows { groups: self.recurrence.heads, rows: 1 }, reads)
    }

    /// The settings of a kernel that writes the result.
    fn output_settings(&self) -> Json {
        let norm = self.recurrence.norm.map_or("", |norm| if norm.kind == NormKind::Layer { "layer" } else { "rms" });
        json!({ "norm": norm, "gated": self.feeds.gate.is_some() })
    }

    /// A dispatch with the parameters of `wgsl/recurrence/lib/recurrence.wgsl`, and the buffers of the feeds that it `reads`.
    fn dispatch(
        &self,
        recorder: &Recorder,
        kernel: &'static str,
        mut settings: Json,
        grid: Grid,
        reads: Reads,
    ) -> (Dispatch, Vec<Resource>) {
        let Recurrence { rule, heads, head_size, order, scale, norm } = *self.recurrence;
        let (name, unit_epsilon) = match rule {
            Rule::Delta { epsilon } => ("delta", epsilon),
            Rule::Linear { .. } => ("linear", 0.0),
            Rule::Rwkv7 { .. } => ("rwkv7", L2_NORM_EPSILON),
            Rule::Mamba2 { .. } => ("mamba2", 0.0),
        };
        settings["rule"] = json!(name);
        settings["balanced"] = json!(rule == Rule::Linear { balanced: true });
        settings["head_size"] = json!(head_size);
        settings["key_size"] = json!(self.recurrence.key_size());
        let wanted = self.feeds.named().filter(|(name, _)| reads.includes(name));
        let Formulas { leaves, operands } = feeds::describe(recorder, wanted, &mut settings);

        let Streams { q, k, v, .. } = self.feeds;
        let [q, k, v] = self.recurrence.shared_heads([q.width, k.width, v.width]);
        let counts = [q, k, v, 1];
        let mut dispatch = Dispatch::new(kernel, settings, Space::Tokens, grid)
            .param("out", self.out)
            .param("heads", heads)
            .param("slot_size", recorder.layout.slots.sizes[self.slots])
            .param("repeats", counts.map(|count| if order == HeadOrder::Grouped { heads / count } else { 1 }))
            .param("counts", counts)
            .param("scale", scale)
            .param("l2_epsilon", unit_epsilon)
            .param("bypass", recorder.vector(self.recurrence.bypass()))
            .param("norm_epsilon", norm.map_or(0.0, |norm| norm.epsilon))
            .param("norm_weight", recorder.vector(norm.map(|norm| norm.weight)))
            .param("norm_bias", recorder.vector(norm.and_then(|norm| norm.bias)))
            .param("norm_length", norm.map_or(1, |norm| recorder.layout.graph[norm.weight].columns()))
            .param("leaves", leaves.as_slice());
        dispatch.label = format!("{kernel} {name} {heads}x{head_size}");
        (dispatch, operands)
    }
}
