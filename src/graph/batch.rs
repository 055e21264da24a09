//! The rows of one step.

use super::{Output, Pool, Space};
use std::ops::Range;

pub const NO_PAGE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Token(u32),
    /// The token last drawn for the row's sequence, which the host may not have seen yet.
    Sampled,
    /// This one of the batch's raw rows, which are input embeddings such as a picture's.
    Raw(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub input: Input,
    /// An index into the batch's sequences.
    pub sequence: usize,
    /// The row's index in its sequence's cache. It attends to `0..=index`.
    pub index: u32,
    /// RoPE positions: time, height and width.
    pub position: [u32; 3],
    /// 1 in the second text of a pair, for a model that tells the two apart.
    pub segment: u32,
    /// How many rows of its sequence, from this one on, a graph that pools takes the mean of.
    pub pooled: u32,
    /// Whether its sequence has the long factors of LongRoPE.
    pub is_long: bool,
    /// The index after the last row of its picture, all of whose later rows are in the batch. Other rows have 0.
    pub picture_end: u32,
}

impl Row {
    pub fn new(input: Input, sequence: usize, index: u32) -> Self {
        Self { input, sequence, index, position: [index; 3], segment: 0, pooled: 1, is_long: false, picture_end: 0 }
    }
}

/// Where a sequence's state lives: its page tables, and its slots of recurrent state.
#[derive(Clone, Debug, Default)]
pub struct SequenceView {
    pub slot: u32,
    pub pages: Vec<u32>,
    /// The same for the ring. Entries that no window reaches any more may hold [`NO_PAGE`].
    pub ring: Vec<u32>,
    pub carry: Carry,
}

/// The slots of recurrent state that a step uses. It reads one and writes another, so it can be run again, or be
/// discarded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Carry {
    /// Without one, the state starts as zeros.
    pub from: Option<u32>,
    pub to: u32,
}

/// All the rows that a batch has of one sequence.
#[derive(Clone, Debug)]
pub struct Span {
    pub rows: Range<usize>,
    pub carry: Carry,
}

impl SequenceView {
    pub fn table(&self, pool: Pool) -> &[u32] {
        match pool {
            Pool::Full => &self.pages,
            Pool::Ring => &self.ring,
        }
    }
}

/// Whether activations may be rounded to 8 bits, which makes products with quantised weights faster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// They are never rounded to 8 bits.
    #[default]
    Exact,
    /// They are, where the device is faster that way.
    Fast,
}

impl Precision {
    pub(crate) const NAMES: &[(&str, Self)] = &[("fast", Self::Fast), ("exact", Self::Exact)];
}

/// Rows from any mix of sequences. Those of one sequence are together, and in order.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub rows: Vec<Row>,
    pub sequences: Vec<SequenceView>,
    /// The rows whose output is wanted.
    pub outputs: Vec<u32>,
    /// What they give. Without a name, it is the graph's last output.
    pub output: Option<Output>,
    pub precision: Precision,
    /// The raw rows, each as wide as the graph takes them.
    pub raw: Vec<f32>,
    /// For each row, its rows of the graph's fetched table, as stored.
    pub fetched: Vec<u8>,
}

impl Batch {
    /// Appends text rows that continue a sequence from index `start`.
    pub fn push_text(&mut self, view: SequenceView, start: u32, inputs: impl IntoIterator<Item = Input>) {
        let sequence = self.sequences.len();
        self.sequences.push(view);
        let row = |(index, input)| Row::new(input, sequence, index);
        self.rows.extend((start..).zip(inputs).map(row));
    }

    /// Raw rows that continue one sequence from index `start`. All are outputs.
    pub fn of_raw_rows(view: SequenceView, start: u32, raw: Vec<f32>, width: usize) -> Self {
        let rows = 0..(raw.len() / width) as u32;
        let mut batch = Self { raw, outputs: rows.clone().collect(), ..Self::default() };
        batch.push_text(view, start, rows.map(Input::Raw));
        batch
    }

    /// Adds the rows of other sequences. The step is exact if any of them must be.
    pub fn append(&mut self, other: Self, raw_width: usize) {
        if self.rows.is_empty() || other.precision == Precision::Exact {
            self.precision = other.precision;
        }
        let first_row = self.rows.len() as u32;
        let first_sequence = self.sequences.len();
        let first_raw = self.raw.len().checked_div(raw_width).unwrap_or(0) as u32;
        self.rows.extend(other.rows.into_iter().map(|row| {
            let input = if let Input::Raw(index) = row.input { Input::Raw(first_raw + index) } else { row.input };
            Row { input, sequence: first_sequence + row.sequence, ..row }
        }));
        self.outputs.extend(other.outputs.iter().map(|row| first_row + row));
        self.sequences.extend(other.sequences);
        self.raw.extend(other.raw);
        self.fetched.extend(other.fetched);
    }

    /// The most keys that any row attends to.
    pub fn depth(&self) -> u32 {
        self.rows.iter().map(|row| row.index + 1).max().unwrap_or(0)
    }

    pub fn spans(&self) -> Vec<Span> {
        let mut end = 0;
        let span = |rows: &[Row]| {
            end += rows.len();
            Span { rows: end - rows.len()..end, carry: self.sequence_of(&rows[0]).carry }
        };
        self.rows.chunk_by(|a, b| a.sequence == b.sequence).map(span).collect()
    }

    /// The number among all rows of each row of a space.
    pub fn rows_in(&self, space: Space) -> Vec<u32> {
        match space {
            Space::Tokens => (0..self.rows.len() as u32).collect(),
            Space::Outputs => self.outputs.clone(),
        }
    }

    pub fn sequence_of(&self, row: &Row) -> &SequenceView {
        &self.sequences[row.sequence]
    }
}
