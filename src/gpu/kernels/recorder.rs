//! Collects dispatches, and hands out activation buffers.

use crate::gpu::dispatch::{Dispatch, Resource, View};
use crate::gpu::layout::{Constant, Layout};
use crate::gpu::step::NONE;
use crate::graph::{Pairing, Precision, Rope, Shape, Space, ValueId, WeightId};
use std::collections::HashMap;

pub struct Recorder<'a> {
    pub layout: &'a Layout,
    /// Where the batch's raw rows are written, in a plan that takes any.
    pub raw: Option<View>,
    /// No two rows are of one sequence, as in decoding.
    pub one_row_per_sequence: bool,
    pub precision: Precision,
    token_rows: u32,
    output_rows: u32,
    reuse: bool,
    dispatches: Vec<Dispatch>,
    /// Whole buffers, because WebGPU refuses to bind one buffer both read-only and writable.
    scratch: Vec<u64>,
    free: Vec<usize>,
    /// Where each value that owns its storage lies. Other values are columns of one of these.
    homes: HashMap<ValueId, View>,
}

impl<'a> Recorder<'a> {
    pub fn new(layout: &'a Layout, token_rows: u32, output_rows: u32, reuse: bool) -> Self {
        Self {
            layout,
            raw: None,
            one_row_per_sequence: false,
            precision: Precision::Exact,
            token_rows,
            output_rows,
            reuse,
            dispatches: Vec::new(),
            scratch: Vec::new(),
            free: Vec::new(),
            homes: HashMap::new(),
        }
    }

    pub fn finish(self) -> (Vec<Dispatch>, Vec<u64>) {
        (self.dispatches, self.scratch)
    }

    pub fn push(&mut self, mut dispatch: Dispatch) {
        if self.layout.capabilities.flushes_subnormals {
            dispatch.shader.settings["soft_subnormals"] = true.into();
        }
        if self.layout.capabilities.tuning.unorm == 1 && dispatch.shader.kernel.starts_with("matvec") {
            dispatch.shader.settings["unorm"] = true.into();
        }
        self.dispatches.push(dispatch);
    }

    pub fn count(&self) -> usize {
        self.dispatches.len()
    }

    /// The most rows that the plan serves.
    pub fn rows(&self, space: Space) -> u32 {
        match space {
            Space::Tokens => self.token_rows,
            Space::Outputs => self.output_rows,
        }
    }

    pub fn shape(&self, value: ValueId) -> Shape {
        self.layout.program.place(value).shape
    }

    /// The smallest free buffer that is large enough; failing that, the largest free one grows.
    pub fn acquire(&mut self, bytes: u64) -> Resource {
        let misfit = |at: &usize| {
            let size = self.scratch[self.free[*at]];
            (size < bytes, size.abs_diff(bytes))
        };
        let index = match (0..self.free.len()).min_by_key(misfit) {
            Some(at) => self.free.swap_remove(at),
            None => {
                self.scratch.push(0);
                self.scratch.len() - 1
            }
        };
        self.scratch[index] = self.scratch[index].max(bytes);
        Resource::Scratch(index)
    }

    pub fn release(&mut self, buffer: Resource) {
        if self.reuse
            && let Resource::Scratch(index) = buffer
        {
            self.free.push(index);
        }
    }

    pub fn temporary(&mut self, shape: Shape) -> View {
        let buffer = self.acquire(4 * u64::from(self.rows(shape.space)) * u64::from(shape.width));
        View { buffer, offset: 0, stride: shape.width }
    }

    /// Several stages may write into one home. The first of them gives it a buffer.
    pub fn allocate(&mut self, value: ValueId) -> View {
        let home = self.layout.program.place(value).home;
        if !self.homes.contains_key(&home) {
            let view = self.temporary(self.shape(home));
            self.homes.insert(home, view);
        }
        self.view(value)
    }

    pub fn view(&self, value: ValueId) -> View {
        let place = self.layout.program.place(value);
        View { offset: place.offset, ..self.homes[&place.home] }
    }

    /// The offset of these vectors among the constants, or `NONE` for none.
    pub fn vector(&self, parts: impl IntoIterator<Item = WeightId>) -> u32 {
        self.layout.constant(&Constant::Vector(parts.into_iter().collect())).unwrap_or(NONE)
    }

    /// What `rotation` in `wgsl/lib/rope.wgsl` takes.
    pub fn rope(&self, rope: Option<&Rope>) -> [u32; 3] {
        let words = |rope: &Rope| {
            let table = self.layout.constant(&Constant::Rope(rope.clone()))?;
            Some([table, rope.pairs(), (rope.pairing == Pairing::Adjacent).into()])
        };
        rope.and_then(words).unwrap_or_default()
    }
}
