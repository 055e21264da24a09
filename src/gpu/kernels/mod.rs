//! Turns each stage of a program into dispatches. Parameters and bindings come in the order of the kernel's own.

mod attention;
mod feeds;
mod formula;
mod projection;
mod prologue;
mod recorder;
mod recurrence;
mod rounding;
mod rowwise;
mod sample;
mod select;
mod staging;
mod unfused;

pub use projection::projection_kernel;
pub use prologue::Prologue;
pub use recorder::Recorder;
pub use rowwise::GATHER_SHARDS;
pub use sample::sample;

use crate::graph::ValueId;
use crate::graph::fuse::Stage;

impl Recorder<'_> {
    /// Records the stage that makes `made`. A projection may take an earlier stage as its `prologue`.
    pub fn record(&mut self, made: ValueId, stage: &Stage, prologue: Option<&Prologue>) {
        let shape = self.shape(made);
        let out = self.allocate(made);
        match stage {
            Stage::Gather { table, index, scale } => rowwise::gather(self, *table, *index, *scale, shape, out),
            Stage::Raw { column, adds, .. } => rowwise::raw(self, *column, *adds, shape, out),
            Stage::Norm { x, norm, epilogue } => rowwise::norm(self, self.view(*x), norm, epilogue, shape, out),
            Stage::Project(projection) => projection::project(self, projection, prologue, shape, out),
            Stage::Map(expr) => rowwise::map(self, None, expr, shape, out),
            Stage::Sum { term, count, epilogue } => rowwise::map(self, Some((term, *count)), epilogue, shape, out),
            Stage::Unfused(op) => unfused::record(self, op, shape, out),
            Stage::Select { heads, weights, keep } => select::select(self, heads, *weights, *keep, out),
            Stage::Rope { x, rope } => rowwise::rope(self, self.view(*x), rope, shape, out),
            Stage::Attention { parts, attention } => attention::attend(self, parts, attention, shape.space, out),
            Stage::Convolve(feed) => feeds::convolve(self, feed, out),
            Stage::Recurrence { feeds, recurrence, state } => recurrence::record(self, feeds, recurrence, *state, out),
            Stage::SelectRows { x, averages } => rowwise::select_rows(self, *x, *averages, shape, out),
        }
    }
}
