//! What kernels are timed on: feed-forward layers with seeded weights.

use crate::check::GraphTest;
use crate::check::builder::TestBuilder;
use crate::error::Result;
use crate::format::DType;
use crate::gpu::layout::Layout;
use crate::graph::fuse::{Projection, Stage};
use crate::graph::{Expr, NormKind, Precision, Space, Unary};
use std::fmt;

/// The seeded weights must fit beside a model's, and take little time to make.
const MAX_WEIGHT_BYTES: u64 = 48 << 20;
/// A step reads about this much in decoding, so that its submission is a small part of its time.
const DECODING_BYTES: u64 = 256 << 20;
/// A prompt has about this many multiply-adds, for the same reason.
const PROMPT_MULTIPLY_ADDS: u64 = 4 << 30;
const MAX_LAYERS: u64 = 24;

/// The steps that a setting bears on.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Decoding,
    FewRows,
    Prompt(Precision),
}

/// The shape of a layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FeedForward {
    width: u32,
    hidden: u32,
    is_gated: bool,
    up: DType,
    down: DType,
}

impl fmt::Display for FeedForward {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let gated = if self.is_gated { "gated " } else { "" };
        write!(f, "{gated}{} x {} in {} and {}", self.width, self.hidden, self.up, self.down)
    }
}

impl FeedForward {
    /// That of a 2B model.
    pub const TYPICAL: Self = Self { width: 2048, hidden: 6144, is_gated: true, up: DType::Q4_K, down: DType::Q4_K };
    /// A software adapter would take minutes for the typical one.
    pub const SMALL: Self = Self { width: 256, hidden: 768, ..Self::TYPICAL };

    /// From the projections that do most of a model's work. The experts of a row count as one matrix.
    pub fn of(Layout { graph, program, .. }: &Layout) -> Option<Self> {
        let mut projections: Vec<(&Projection, u32)> = Vec::new();
        for (made, stage) in &program.stages {
            let shape = program.place(*made).shape;
            if let (Stage::Project(projection), Space::Tokens) = (stage, shape.space) {
                projections.push((projection, shape.width));
            }
        }
        let shape_of = |&(projection, hidden): &(&Projection, u32)| {
            let weight = &graph[projection.weights[0]];
            Self { width: weight.columns(), hidden, is_gated: projection.paired, up: weight.dtype, down: weight.dtype }
        };
        let shapes = Vec::from_iter(projections.iter().map(shape_of));
        let work = |shape: &Self| shape.multiply_adds() * shapes.iter().filter(|other| *other == shape).count() as u64;
        let widening = shapes.iter().copied().filter(|shape| shape.hidden >= shape.width);
        let up = widening.max_by_key(work)?;
        let down = shapes.iter().find(|shape| shape.width == up.hidden).map_or(up.up, |shape| shape.up);
        Some(Self { down, ..up })
    }

    fn multiply_adds(&self) -> u64 {
        u64::from(self.width) * u64::from(self.hidden) * (2 + u64::from(self.is_gated))
    }

    fn bytes(&self) -> u64 {
        let bytes =
            |dtype: DType| u64::from(self.width) * dtype.bytes(self.hidden.next_multiple_of(256) as usize) as u64;
        (1 + u64::from(self.is_gated)) * bytes(self.up) + bytes(self.down)
    }

    /// With a hidden size that is whole blocks, and that keeps the weights within their limit.
    fn fitted(self) -> Self {
        let hidden = match self.bytes() > MAX_WEIGHT_BYTES {
            true => ((u64::from(self.hidden) * MAX_WEIGHT_BYTES / self.bytes()) as u32).next_multiple_of(256),
            false => self.hidden.next_multiple_of(self.down.block_values() as u32),
        };
        Self { hidden, ..self }
    }

    /// Steps whose last row is their output. With `is_short` there is one layer, and a shorter prompt.
    pub fn test(self, phase: Phase, is_short: bool) -> Result<GraphTest> {
        let shape @ Self { width, hidden, is_gated, up, down } = self.fitted();
        let prompt = if is_short { 64 } else { 256 };
        let (rows, layers, precision) = match phase {
            Phase::Decoding => (vec![1], DECODING_BYTES / shape.bytes(), Precision::Exact),
            Phase::FewRows => (vec![12, 24], DECODING_BYTES / shape.bytes() / 4, Precision::Exact),
            Phase::Prompt(precision) => {
                (vec![prompt], PROMPT_MULTIPLY_ADDS / shape.multiply_adds() / u64::from(prompt), precision)
            }
        };
        let layers = if is_short { 1 } else { layers.clamp(1, MAX_LAYERS) };
        // In decoding, one layer's weights would stay in the GPU's cache.
        let distinct = if phase == Phase::Decoding { (MAX_WEIGHT_BYTES / shape.bytes()).clamp(1, layers) } else { 1 };

        let mut builder = TestBuilder::new();
        let mut weights = Vec::new();
        for _ in 0..distinct {
            let gate = is_gated.then(|| builder.matrix(up, width, hidden)).transpose()?;
            weights.push((gate, builder.matrix(up, width, hidden)?, builder.matrix(down, hidden, width)?));
        }
        let mut x = builder.input(width, 0.0, 1.0)?;
        for &(gate, up, down) in weights.iter().cycle().take(layers as usize) {
            let normed = builder.norm(x, NormKind::Rms, width)?;
            let gate = gate.map(|gate| builder.graph.matmul(normed, gate)).transpose()?;
            let up = builder.graph.matmul(normed, up)?;
            let activated = builder.graph.map(match gate {
                Some(gate) => Expr::from(gate).then(Unary::Silu) * up,
                None => Expr::from(up).then(Unary::Gelu),
            })?;
            let added = builder.graph.matmul(activated, down)?;
            x = builder.graph.map(Expr::from(added) + x)?;
        }
        let last = builder.graph.select_rows(x);
        let mut test = builder.build(last, &rows);
        for (batch, _) in &mut test.steps {
            batch.outputs = vec![batch.rows.len() as u32 - 1];
            batch.precision = precision;
        }
        Ok(test)
    }
}
