//! Encodes a batch as `wgsl/lib/batch.wgsl` reads it.
//!
//! The records have the names that the kernels use, and the shader test compares their layouts with the WGSL.

use super::choice::{CHUNK_ROWS, RUN_ROWS};
use crate::graph::{BANNED, Batch, Draw, Input, Row, SamplingRule, SequenceView, Space, Span, StateConfig};
use bytemuck::{Pod, Zeroable};

/// Stands for "the token last drawn", "a failed draw", "no such vector" and "no state slot".
pub const NONE: u32 = u32::MAX;
const FIRST_RAW: u32 = 1 << 31;
const HEADER_WORDS: usize = size_of::<Header>() / 4;
const ROW_WORDS: usize = size_of::<RowRecord>() / 4;
const SPAN_WORDS: usize = size_of::<SpanRecord>() / 4;
const DRAW_WORDS: usize = size_of::<DrawRecord>() / 4;

/// The start of `Batch`. Each `_at` says where a list starts, in words after the header.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// Token rows and output rows.
    pub counts: [u32; 2],
    pub depth: u32,
    pub outputs_at: u32,
    pub runs_at: u32,
    pub draws_at: u32,
    pub spans_at: u32,
    pub chunks_at: u32,
}

/// What the `row_` functions read.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct RowRecord {
    pub token: u32,
    pub slot: u32,
    pub index: u32,
    /// Where the page table of its sequence starts.
    pub page_table: u32,
    pub position: [u32; 3],
    pub span: u32,
    pub segment: u32,
    pub pooled: u32,
    pub is_long: u32,
    pub picture_end: u32,
}

/// The rows of one sequence, with the state slot that they read and the one that they write.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SpanRecord {
    pub first: u32,
    pub end: u32,
    pub before: u32,
    pub after: u32,
}

/// What `draw_of` in `wgsl/sampling/lib/sampling.wgsl` reads.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct DrawRecord {
    pub slot: u32,
    pub noise_key: [u32; 2],
    /// Bit 0 is `uses_records`, and bit 1 is `uses_mask`.
    pub flags: u32,
    /// Whether top-k, top-p or min-p applies.
    pub truncates: u32,
    pub top_k: u32,
    pub top_p: f32,
    pub log_min_p: f32,
    pub temperature: f32,
    pub repetition_penalty: f32,
    pub presence_penalty: f32,
    pub frequency_penalty: f32,
}

impl DrawRecord {
    fn new(draw: &Draw) -> Self {
        let SamplingRule { temperature, top_k, top_p, min_p, uses_records, uses_mask, .. } = draw.rule;
        let truncates = temperature > 0.0 && (top_k > 0 || top_p < 1.0 || min_p > 0.0);
        Self {
            slot: draw.slot,
            noise_key: draw.noise_key(),
            flags: u32::from(uses_records) | u32::from(uses_mask) << 1,
            truncates: truncates.into(),
            top_k,
            top_p,
            log_min_p: min_p.ln().max(BANNED),
            temperature,
            repetition_penalty: draw.rule.repetition_penalty,
            presence_penalty: draw.rule.presence_penalty,
            frequency_penalty: draw.rule.frequency_penalty,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StepSize {
    pub rows: u32,
    pub outputs: u32,
    pub runs: u32,
    pub spans: u32,
    pub chunks: u32,
    pub depth: u32,
}

impl StepSize {
    /// Rows of one sequence, with the last one's logits wanted.
    pub fn of_sequence(rows: u32, depth: u32) -> Self {
        Self { rows, outputs: 1, runs: rows.div_ceil(RUN_ROWS), spans: 1, chunks: rows.div_ceil(CHUNK_ROWS), depth }
    }

    pub fn rows_of(&self, space: Space) -> u32 {
        match space {
            Space::Tokens => self.rows,
            Space::Outputs => self.outputs,
        }
    }
}

/// Bytes that hold any step of up to `rows` rows.
pub fn capacity(rows: u32, config: &StateConfig) -> u64 {
    // Each row may be an output (one word), a run (two) and a chunk (two) of its own.
    let per_row = (ROW_WORDS + 5 + SPAN_WORDS + DRAW_WORDS) as u64;
    let tables = 2 * u64::from(config.slots) * u64::from(config.pages.max(config.ring_pages));
    4 * (HEADER_WORDS as u64 + u64::from(rows) * per_row + tables)
}

/// `outputs` is the slice of the batch's output rows that this run of the head takes.
pub fn encode(batch: &Batch, outputs: &[u32], draws: &[Draw]) -> (Vec<u32>, StepSize) {
    let spans = batch.spans();
    let runs = pieces(&batch.rows, RUN_ROWS, |a, b| {
        (a.sequence, a.index + 1, a.picture_end) == (b.sequence, b.index, b.picture_end)
    });
    let chunks = pieces(&batch.rows, CHUNK_ROWS, |a, b| a.sequence == b.sequence);
    let outputs_at = batch.rows.len() * ROW_WORDS;
    let runs_at = outputs_at + outputs.len();
    let draws_at = runs_at + runs.as_flattened().len();
    let spans_at = draws_at + draws.len() * DRAW_WORDS;
    let chunks_at = spans_at + spans.len() * SPAN_WORDS;
    let mut page_tables = Vec::new();
    let mut table_at = chunks_at + chunks.as_flattened().len();
    for sequence in &batch.sequences {
        page_tables.push(table_at as u32);
        table_at += 2 * table_length(sequence);
    }
    let rows = batch.rows.len() as u32;
    let depth = batch.depth();
    let size = StepSize {
        rows,
        outputs: outputs.len() as u32,
        runs: runs.len() as u32,
        spans: spans.len() as u32,
        chunks: chunks.len() as u32,
        depth,
    };

    let mut words = Vec::new();
    let header = Header {
        counts: [size.rows, size.outputs],
        depth,
        outputs_at: outputs_at as u32,
        runs_at: runs_at as u32,
        draws_at: draws_at as u32,
        spans_at: spans_at as u32,
        chunks_at: chunks_at as u32,
    };
    append(&mut words, header);
    for (span_index, span) in (0..).zip(&spans) {
        for row in &batch.rows[span.rows.clone()] {
            let token = match row.input {
                Input::Token(token) => token,
                Input::Sampled => NONE,
                Input::Raw(index) => FIRST_RAW + index,
            };
            let record = RowRecord {
                token,
                slot: batch.sequence_of(row).slot,
                index: row.index,
                page_table: page_tables[row.sequence],
                position: row.position,
                span: span_index,
                segment: row.segment,
                pooled: row.pooled,
                is_long: row.is_long.into(),
                picture_end: row.picture_end,
            };
            append(&mut words, record);
        }
    }
    words.extend(outputs);
    words.extend(runs.as_flattened());
    for draw in draws {
        append(&mut words, DrawRecord::new(draw));
    }
    for Span { rows, carry } in spans {
        let record = SpanRecord {
            first: rows.start as u32,
            end: rows.end as u32,
            before: carry.from.unwrap_or(NONE),
            after: carry.to,
        };
        append(&mut words, record);
    }
    words.extend(chunks.as_flattened());
    for sequence in &batch.sequences {
        for page in 0..table_length(sequence) {
            words.push(sequence.pages.get(page).copied().unwrap_or(NONE));
            words.push(sequence.ring.get(page).copied().unwrap_or(NONE));
        }
    }
    (words, size)
}

fn append(words: &mut Vec<u32>, record: impl Pod) {
    words.extend_from_slice(bytemuck::cast_slice(&[record]));
}

fn table_length(sequence: &SequenceView) -> usize {
    sequence.pages.len().max(sequence.ring.len())
}

/// (first row, rows) of each piece of up to `most` rows that belong together.
fn pieces(rows: &[Row], most: u32, together: fn(&Row, &Row) -> bool) -> Vec<[u32; 2]> {
    let mut pieces = Vec::new();
    let mut first = 0;
    for piece in rows.chunk_by(together).flat_map(|rows| rows.chunks(most as usize)) {
        pieces.push([first, piece.len() as u32]);
        first += piece.len() as u32;
    }
    pieces
}
