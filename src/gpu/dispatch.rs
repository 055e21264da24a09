//! One dispatch, as plain data.

use super::params::{Param, Params};
use super::shader::{GRID_FOLD, Shader};
use super::step::StepSize;
use crate::graph::{PAGE_ROWS, Space};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Weights(usize),
    Constants,
    Cache(usize),
    /// A buffer of recurrent state.
    Slots(usize),
    /// The tokens last drawn.
    Tokens,
    /// The logit bias and penalty counts of each token, for each sequence.
    Records,
    /// The tokens that each sequence's grammar allows.
    Masks,
    /// One of the plan's activation buffers.
    Scratch(usize),
}

/// A value's columns within an activation buffer.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub buffer: Resource,
    pub offset: u32,
    pub stride: u32,
}

/// How the workgroup counts follow from the step, so that a plan serves every depth and row count of its bucket.
#[derive(Clone, Copy, Debug)]
pub enum Grid {
    /// `groups` for every `rows` rows.
    Rows { groups: u32, rows: u32 },
    /// `groups` for each sequence.
    Spans { groups: u32 },
    /// `groups` for each chunk of a recurrence.
    Chunks { groups: u32 },
    /// `groups` for each tile of up to `rows` rows that go to one expert. How many there are is known only on the GPU.
    Routed { groups: u32, rows: u32, slots: u32, matrices: u32 },
    /// For each row, a workgroup for every `rows` rows of its sequence.
    Depth { rows: u32 },
    /// `groups` for each row, or `by_runs` each run of rows, and each split of its keys.
    Attention { groups: u32, by_runs: bool, splits: Splits },
    /// Not dispatched when attention had a single part, and so wrote its result itself.
    Merge { groups: u32, splits: Splits, shards: u32 },
}

/// Among how many workgroups attention shares out a row's keys: one for each page, up to `most`.
#[derive(Clone, Copy, Debug)]
pub struct Splits {
    pub most: u32,
    /// Cross-attention has so many keys at any depth. Other attention has 0 here.
    pub encoder_rows: u32,
}

/// The most tiles of `rows` that this many items make, when those of each matrix start a new one.
pub fn routed_tiles(items: u32, rows: u32, matrices: u32) -> u32 {
    items.min(items / rows + matrices)
}

impl Grid {
    /// A thread for each of `items` in every row, in workgroups of 64.
    pub fn threads(items: u32) -> Self {
        Self::Rows { groups: items.div_ceil(64), rows: 1 }
    }
}

/// The bytes of weights and caches that a dispatch reads for one row.
#[derive(Clone, Copy, Debug, Default)]
pub struct BytesRead {
    pub fixed: f64,
    /// For each row of the sequence so far, up to `max_keys`.
    pub per_key: f64,
    pub max_keys: Option<u32>,
}

impl BytesRead {
    pub fn fixed(fixed: f64) -> Self {
        Self { fixed, ..Self::default() }
    }

    pub fn per_key(per_key: f64) -> Self {
        Self { per_key, ..Self::default() }
    }
}

/// The multiply-adds of a dispatch for one row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub fixed: f64,
    /// For each row of the sequence so far.
    pub per_key: f64,
}

impl Work {
    pub fn fixed(fixed: f64) -> Self {
        Self { fixed, per_key: 0.0 }
    }

    pub fn per_key(per_key: f64) -> Self {
        Self { fixed: 0.0, per_key }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binding {
    pub resource: Resource,
    pub is_written: bool,
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    pub shader: Shader,
    /// For listings and profiles.
    pub label: String,
    pub params: Params,
    /// From binding 2 on. The first two are always the uniforms and the batch.
    pub bindings: Vec<Binding>,
    pub space: Space,
    pub grid: Grid,
    pub work: Work,
    pub bytes_read: BytesRead,
    /// Steps of less depth leave it out.
    pub min_depth: u32,
}

impl Dispatch {
    pub fn new(kernel: &'static str, settings: serde_json::Value, space: Space, grid: Grid) -> Self {
        Self {
            shader: Shader { kernel, settings },
            label: kernel.into(),
            params: Params::default(),
            bindings: Vec::new(),
            space,
            grid,
            work: Work::default(),
            bytes_read: BytesRead::default(),
            min_depth: 0,
        }
    }

    /// Appends the member of the kernel's `Params` that has this name.
    pub fn param(mut self, name: &'static str, value: impl Param) -> Self {
        value.append_to(&mut self.params, name);
        self
    }

    pub fn reads(mut self, resources: impl IntoIterator<Item = Resource>) -> Self {
        self.bindings.extend(resources.into_iter().map(|resource| Binding { resource, is_written: false }));
        self
    }

    pub fn writes(mut self, resources: impl IntoIterator<Item = Resource>) -> Self {
        self.bindings.extend(resources.into_iter().map(|resource| Binding { resource, is_written: true }));
        self
    }

    pub fn costs(self, work: Work) -> Self {
        Self { work, ..self }
    }

    pub fn reads_bytes(self, bytes_read: BytesRead) -> Self {
        Self { bytes_read, ..self }
    }

    /// `None` when this step does not need the dispatch.
    pub fn workgroups(&self, step: &StepSize) -> Option<[u32; 3]> {
        let count = step.rows_of(self.space);
        let count_of = |splits: Splits| step.depth.max(splits.encoder_rows).div_ceil(PAGE_ROWS).min(splits.most);
        let folded = |groups: u32, y| [groups.min(GRID_FOLD), y, groups.div_ceil(GRID_FOLD)];
        match self.grid {
            _ if step.depth < self.min_depth => None,
            Grid::Routed { groups, rows, slots, matrices } => {
                Some(folded(groups, routed_tiles(count * slots, rows, matrices)))
            }
            Grid::Depth { rows } => Some([step.depth.div_ceil(rows), count, 1]),
            Grid::Rows { groups, rows } => Some(folded(groups, count.div_ceil(rows))),
            Grid::Spans { groups } => Some([groups, step.spans, 1]),
            Grid::Chunks { groups } => Some([groups, step.chunks, 1]),
            Grid::Attention { groups, by_runs, splits } => {
                Some([groups, if by_runs { step.runs } else { count }, count_of(splits)])
            }
            Grid::Merge { groups, splits, shards } => (count_of(splits) * shards > 1).then(|| folded(groups, count)),
        }
    }

    /// A measure of running time, in multiply-adds. Few rows cost as much as 4, since memory bounds them.
    pub fn cost(&self, step: &StepSize) -> f64 {
        f64::from(step.rows_of(self.space).max(4)) * (self.work.fixed + self.work.per_key * f64::from(step.depth))
    }
}
