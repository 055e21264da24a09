//! Attention over paged caches: which queries and entries make a task, and how the tasks' results are joined.
//!
//! Blocks and splits start at the same entries for every task, so a query's result does not depend on its step.

mod task;

use super::cache::Pages;
use super::simd::lanes;
use crate::graph::{Attention, Batch, Heads, Reach, Row, Space};
use crate::platform::for_each_chunk;
use std::ops::Range;
use task::{Entry, Partial, SPLIT_ENTRIES, Task};

/// Enough queries that decoding their keys is a small part of the work.
const TASK_QUERIES: usize = 48;

/// An attention op with its inputs.
pub struct AttentionOp<'a> {
    pub attention: &'a Attention,
    pub caches: Vec<&'a Pages>,
    pub sinks: Option<&'a [f32]>,
    pub flags: Option<&'a [f32]>,
    pub biases: &'a [f32],
}

/// Whole query heads, from their parts.
fn queries(parts: &[Heads<&[f32]>], size: usize) -> Vec<f32> {
    let mut whole = Vec::new();
    for (q, part) in parts.iter().filter_map(|part| Some((part.q?, part))) {
        whole.resize(q.len() / part.size as usize * size, 0.0);
        for (head, own) in whole.chunks_exact_mut(size).zip(q.chunks_exact(part.size as usize)) {
            head[part.channel as usize..][..own.len()].copy_from_slice(own);
        }
    }
    whole
}

/// Consecutive rows of one sequence, and the entries that any of them reads.
struct Run<'a> {
    /// Among the op's rows.
    rows: Range<usize>,
    entries: Vec<Entry<'a>>,
}

impl<'a> AttentionOp<'a> {
    pub fn run(&self, parts: &[Heads<&[f32]>], batch: &Batch, space: Space) -> Vec<f32> {
        let rows = Vec::from_iter(batch.rows_in(space).into_iter().map(|row| &batch.rows[row as usize]));
        let q = queries(parts, self.caches[0].cache.key_size as usize);
        let group = (self.attention.heads / self.caches[0].cache.heads) as usize;
        // Each row of a mask has entries of its own.
        let run_rows = if self.flags.is_some() { 1 } else { TASK_QUERIES.div_ceil(group).next_multiple_of(lanes()) };
        let out = self.in_runs(&q, &rows, batch, run_rows);
        // A value that is not finite spoils the whole of its run, even the rows before it.
        if run_rows > 1 && rows.len() > 1 && !out.iter().fold(true, |all, value| all & value.is_finite()) {
            return self.in_runs(&q, &rows, batch, 1);
        }
        out
    }

    fn in_runs(&self, q: &[f32], rows: &[&Row], batch: &Batch, run_rows: usize) -> Vec<f32> {
        let mut lengths = vec![0; batch.sequences.len()];
        for row in &batch.rows {
            lengths[row.sequence] = row.index + 1;
        }
        let sequences = rows.chunk_by(|a, b| {
            // A bias needs each row's place, which a task takes from that of its first.
            a.sequence == b.sequence && if self.biases.is_empty() { a.index < b.index } else { a.index + 1 == b.index }
        });
        let mut runs: Vec<Run> = Vec::new();
        for own in sequences.flat_map(|own| own.chunks(run_rows)) {
            let first = runs.last().map_or(0, |run| run.rows.end);
            runs.push(Run { rows: first..first + own.len(), entries: Vec::new() });
        }
        let row_values = self.attention.heads as usize * self.caches[0].cache.value_size() as usize;
        let mut out = vec![0.0; rows.len() * row_values];
        // The lists of a long prompt's single rows would not all fit in memory.
        for runs in runs.chunks_mut(32) {
            for_each_chunk(runs, 1, |_, run| {
                let own = &rows[run[0].rows.clone()];
                let flags =
                    self.flags.and_then(|flags| flags.chunks_exact(flags.len() / rows.len()).nth(run[0].rows.start));
                run[0].entries = self.entries(own, lengths[own[0].sequence], flags);
            });
            let tasks = runs.iter().flat_map(|run| self.tasks(run, q, batch, rows[run.rows.start]));
            let mut results = Vec::from_iter(tasks.map(|task| (task, Partial::default())));
            for_each_chunk(&mut results, 1, |_, result| result[0].1 = result[0].0.run());
            for splits in results.chunk_by_mut(|(a, _), (b, _)| (&a.rows, &a.heads) == (&b.rows, &b.heads)) {
                self.join(splits, &mut out);
            }
            runs.iter_mut().for_each(|run| run.entries = Vec::new());
        }
        out
    }

    /// What these rows read, in a sequence of this length.
    fn entries(&self, rows: &[&Row], length: u32, flags: Option<&[f32]>) -> Vec<Entry<'a>> {
        let mut entries = Vec::new();
        for (at, &pages) in (1..).zip(&self.caches) {
            let end =
                |row: &Row| (row.index + 1).max(if self.attention.sees_whole_pictures { row.picture_end } else { 0 });
            let reach = |row: &&Row| match pages.cache.reach {
                Reach::Causal => 0..end(row) / pages.cache.stride,
                Reach::Window(window) => (row.index + 1).saturating_sub(window)..end(row),
                Reach::Cross(rows) => 0..rows,
                Reach::Bidirectional => 0..length,
                Reach::Around(most) => row.index.saturating_sub(most)..length.min(row.index + most + 1),
            };
            let reached = Vec::from_iter(rows.iter().map(reach));
            let count = reached[rows.len() - 1].end;
            let mask = self.attention.mask.zip(flags).filter(|_| at == self.caches.len());
            let is_kept = |entry: &u32| {
                mask.is_none_or(|(mask, flags)| {
                    let run = entry / mask.span;
                    run >= count / mask.span || flags.get(run as usize).is_some_and(|&flag| flag > 0.0)
                })
            };
            entries.extend((reached[0].start..count).filter(is_kept).zip(0..).map(|(index, kept)| {
                let first = reached.partition_point(|own| own.end <= index);
                let end = reached.partition_point(|own| own.start <= index);
                let place = (at as u32) << 24 | if mask.is_some() { kept } else { index };
                Entry { pages, index, place, readers: first as u32..end as u32 }
            }));
        }
        entries
    }

    /// The splits of the same queries are together.
    fn tasks<'b>(&'b self, run: &'b Run, q: &'b [f32], batch: &'b Batch, first: &Row) -> Vec<Task<'b>> {
        let cache = self.caches[0].cache;
        let heads = self.attention.heads as usize;
        let group = heads / cache.heads as usize;
        // A single row has too few heads to share among the cores, so each of its splits is a task.
        let (most_heads, split) = if run.rows.len() == 1 { (32, SPLIT_ENTRIES) } else { (8, u32::MAX) };
        let task_heads = (1..=most_heads).rfind(|count| group.is_multiple_of(*count)).unwrap_or(1);
        let mut tasks = Vec::new();
        for head in (0..heads).step_by(task_heads) {
            tasks.extend(task::groups(&run.entries, split).map(|entries| Task {
                sequence: batch.sequence_of(first),
                entries,
                rows: run.rows.clone(),
                heads: head..head + task_heads,
                kv_head: (head / group) as u32,
                q,
                first_index: first.index,
                biases: self.biases,
                attention: self.attention,
                cache,
            }));
        }
        tasks
    }

    /// Writes the softmax-weighted mean over all the splits, and over the sink.
    fn join(&self, splits: &mut [(Task, Partial)], out: &mut [f32]) {
        let [(task, whole), later @ ..] = splits else { return };
        let size = task.cache.value_size() as usize;
        later.iter().for_each(|(_, partial)| whole.merge(partial, size));
        for (query, place) in task.places().enumerate() {
            let sink = self.sinks.map_or(f32::MIN, |sinks| sinks[place % self.attention.heads as usize]);
            let highest = whole.highest[query].max(sink);
            let weight = (whole.highest[query] - highest).exp();
            let share = weight / (weight * whole.totals[query] + (sink - highest).exp());
            let sums = &whole.sums[query * size..];
            out[place * size..][..size].iter_mut().zip(sums).for_each(|(out, sum)| *out = share * sum);
        }
    }
}
