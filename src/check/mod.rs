//! One table of op cases, run on every backend and kernel variant against the CPU reference, or an f64 one.
//!
//! A case is a small graph, so it passes through the same fusion, layout and plans as a model.

mod attention;
mod builder;
mod cross_attention;
mod exact;
mod experts;
mod inputs;
pub mod load;
mod projection;
pub mod recurrence;
mod rowwise;
mod sampling;
mod sparse;
mod streams;
pub mod timing;
pub mod tune;

use crate::backend::AnyBackend;
use crate::cpu::CpuBackend;
use crate::error::{Result, ensure};
use crate::gpu::choice::{CHUNKED_FROM, ProjectionKernel};
use crate::gpu::dispatch::Dispatch;
use crate::gpu::layout::Layout;
use crate::gpu::recipe::{PlanKey, Recipe};
use crate::gpu::tuning::Tuning;
use crate::gpu::{AttentionPath, Capabilities, Gpu, GpuBackend};
use crate::graph::{Batch, Draw, Graph, Node, Op, Precision, StateConfig, StateSize, TokenMask, TokenRecord};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Added to the square of each expected value, which makes the test an absolute one for rows that should be zero.
pub const FLOOR: f64 = 1e-3;
const EXACT_FLOOR: f64 = 1e-20;

pub struct Case {
    pub op: &'static str,
    pub name: String,
    /// Made on demand, since some are large.
    pub build: Box<dyn Fn() -> Result<GraphTest>>,
}

impl Case {
    fn new(op: &'static str, name: impl Into<String>, build: impl Fn() -> Result<GraphTest> + 'static) -> Self {
        Self { op, name: name.into(), build: Box::new(build) }
    }
}

/// A graph, the steps to run it for, and how close the results must come to the reference.
pub struct GraphTest {
    pub graph: Graph,
    pub config: StateConfig,
    /// A step with draws gives tokens, and one without gives the graph's output.
    pub steps: Vec<(Batch, Vec<Draw>)>,
    /// By slot.
    pub records: Vec<Vec<TokenRecord>>,
    pub masks: Vec<TokenMask>,
    /// A smaller limit than the device's, to force shards.
    pub binding_bytes: u64,
    /// Plans of this many rows take the chunked form of a recurrence.
    pub chunked_from: u32,
    pub attention: AttentionPath,
    /// In place of the device's.
    pub tuning: Tuning,
    /// The width of the ballots that the portable form imitates, or 0.
    pub emulated_lanes: u32,
    /// In place of the kernel that each projection's shape would choose.
    pub forced_projection: Option<ProjectionKernel>,
    /// Results worked out in f64. Without them, the CPU's are the reference.
    pub exact: Option<Vec<Vec<f32>>>,
    /// The largest NMSE of any row.
    pub tolerance: f64,
}

pub fn cases() -> Vec<Case> {
    [
        rowwise::cases(),
        inputs::cases(),
        projection::cases(),
        experts::cases(),
        attention::cases(),
        cross_attention::cases(),
        sparse::cases(),
        streams::cases(),
        recurrence::cases(),
        sampling::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The cases whose op or name contains `text`.
pub fn matching(text: &str) -> Result<Vec<Case>> {
    let mut cases = cases();
    cases.retain(|case| format!("{} {}", case.op, case.name).to_lowercase().contains(&text.to_lowercase()));
    ensure!(!cases.is_empty(), InvalidInput, "no case matches {text:?}");
    Ok(cases)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variant {
    /// The CPU a row at a time, which takes other loops than the reference's whole batches.
    CpuStepwise,
    Portable,
    Subgroup,
}

impl Variant {
    pub const ALL: [Self; 3] = [Self::CpuStepwise, Self::Portable, Self::Subgroup];

    pub fn name(self) -> &'static str {
        match self {
            Self::CpuStepwise => "cpu",
            Self::Portable => "gpu_portable",
            Self::Subgroup => "gpu_subgroup",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// With the worst NMSE.
    Passed(f64),
    Failed(String),
    /// There is no such backend or feature here.
    Unavailable,
}

/// The outcome of each of [`Variant::ALL`].
pub async fn run(case: &Case, gpu: Option<&Arc<Gpu>>) -> Result<Vec<Outcome>> {
    let test = (case.build)()?;
    let expected = match &test.exact {
        Some(exact) => exact.clone(),
        None => test.on_cpu(&test.unrounded()).await?,
    };
    let mut outcomes = Vec::new();
    for variant in Variant::ALL {
        let actual = match (variant, gpu) {
            (Variant::CpuStepwise, _) => test.on_cpu(&test.stepwise()).await,
            (Variant::Portable, Some(gpu)) => {
                test.on_gpu(gpu, Capabilities { subgroup_width: 1, ..gpu.capabilities }).await
            }
            (Variant::Subgroup, Some(gpu)) if gpu.capabilities.subgroup_width > 1 => {
                test.on_gpu(gpu, gpu.capabilities).await
            }
            _ => {
                outcomes.push(Outcome::Unavailable);
                continue;
            }
        };
        outcomes.push(match actual {
            Ok(actual) => compare(&actual, &expected, test.tolerance, test.floor()),
            Err(cause) => Outcome::Failed(cause.to_string()),
        });
    }
    Ok(outcomes)
}

impl GraphTest {
    /// With the default kernels, and steps that draw nothing.
    pub fn new(graph: Graph, config: StateConfig, steps: impl Iterator<Item = Batch>, tolerance: f64) -> Self {
        Self {
            graph,
            config,
            steps: steps.map(|batch| (batch, Vec::new())).collect(),
            records: Vec::new(),
            masks: Vec::new(),
            binding_bytes: u64::MAX,
            chunked_from: CHUNKED_FROM,
            attention: AttentionPath::Auto,
            tuning: Tuning::DEFAULT,
            emulated_lanes: 0,
            forced_projection: None,
            exact: None,
            tolerance,
        }
    }

    pub fn floor(&self) -> f64 {
        if self.exact.is_some() { EXACT_FLOOR } else { FLOOR }
    }

    /// The steps as the reference runs them.
    fn unrounded(&self) -> Vec<(Batch, Vec<Draw>)> {
        let exact = |(batch, draws): &(Batch, Vec<Draw>)| {
            (Batch { precision: Precision::Exact, ..batch.clone() }, draws.clone())
        };
        self.steps.iter().map(exact).collect()
    }

    fn stepwise(&self) -> Vec<(Batch, Vec<Draw>)> {
        let merges = |node: &Node| matches!(node.op, Op::SelectRows { x, averages } if averages || self.graph[x].shape.width < node.shape.width);
        // Their rows need those after them.
        if self.graph.is_encoder() || self.graph.sees_whole_pictures() || self.graph.nodes.iter().any(merges) {
            return self.steps.clone();
        }
        let mut single = Vec::new();
        for (batch, draws) in &self.steps {
            let mut sequences = batch.sequences.clone();
            for (index, row) in (0..).zip(&batch.rows) {
                let output = batch.outputs.iter().position(|&output| output == index);
                let outputs = output.iter().map(|_| 0).collect();
                let batch = Batch {
                    rows: vec![*row],
                    sequences: sequences.clone(),
                    outputs,
                    output: batch.output,
                    precision: batch.precision,
                    raw: batch.raw.clone(),
                    ..Batch::default()
                };
                // The CPU can go on in place.
                let carry = &mut sequences[row.sequence].carry;
                carry.from = Some(carry.to);
                single.push((batch, output.and_then(|output| draws.get(output)).copied().into_iter().collect()));
            }
        }
        single
    }

    pub fn layout(&self, device: Capabilities) -> Result<Layout> {
        let capabilities =
            Capabilities { binding_bytes: device.binding_bytes.min(self.binding_bytes), tuning: self.tuning, ..device };
        let mut layout = Layout::new(self.graph.clone(), capabilities, self.config)?;
        layout.chunked_from = self.chunked_from;
        layout.attention = self.attention;
        layout.emulated_lanes = self.emulated_lanes;
        layout.forced_projection = self.forced_projection;
        Ok(layout)
    }

    /// Those of the plans of all its steps.
    pub fn dispatches(&self, device: Capabilities) -> Result<Vec<Dispatch>> {
        let layout = self.layout(device)?;
        let keys = self.steps.iter().map(|(batch, draws)| PlanKey::of(batch, batch.outputs.len(), !draws.is_empty()));
        Ok(keys.flat_map(|key| Recipe::new(&layout, key, false).dispatches).collect())
    }

    pub async fn on_cpu(&self, steps: &[(Batch, Vec<Draw>)]) -> Result<Vec<Vec<f32>>> {
        let backend = CpuBackend::load(self.graph.clone(), self.config, |_| {}).await?;
        self.results(&mut AnyBackend::Cpu(Box::new(backend)), steps).await
    }

    pub async fn on_gpu(&self, gpu: &Arc<Gpu>, device: Capabilities) -> Result<Vec<Vec<f32>>> {
        let layout = self.layout(device)?;
        let mut backend = GpuBackend::load(gpu.clone(), layout, |_| {}).await?;
        backend.poison().await?;
        self.results(&mut AnyBackend::Gpu(Box::new(backend)), &self.steps).await
    }

    /// A row for each output, then one for each sequence's last state slot. A token is a row of one value, and -1 if
    /// its draw failed.
    pub async fn results(&self, backend: &mut AnyBackend, steps: &[(Batch, Vec<Draw>)]) -> Result<Vec<Vec<f32>>> {
        for (slot, records) in (0..).zip(&self.records) {
            backend.set_records(slot, records).await?;
        }
        let mut rows = Vec::new();
        for (batch, draws) in steps {
            if draws.is_empty() {
                let keep = |values: &[f32]| {
                    rows.push(values.to_vec());
                    Ok(())
                };
                backend.run(batch, keep).await?;
            } else {
                backend.submit(batch, draws, || self.masks.clone()).await?;
                let tokens = backend.take_tokens().await?;
                rows.extend(tokens.into_iter().map(|token| vec![token.map_or(-1.0, |token| token as f32)]));
            }
        }
        let spans = steps.iter().flat_map(|(batch, _)| batch.rows.iter().map(|row| batch.sequence_of(row)));
        let last_slots: BTreeMap<_, _> = spans.map(|sequence| (sequence.slot, sequence.carry.to)).collect();
        for slot in last_slots.into_values().filter(|_| StateSize::of(&self.graph.states).slot > 0) {
            rows.push(backend.read_slot(slot).await?);
        }
        Ok(rows)
    }
}

/// Row by row, so that a few wrong values cannot hide among many right ones. A NaN never passes.
pub fn compare(actual: &[Vec<f32>], expected: &[Vec<f32>], tolerance: f64, floor: f64) -> Outcome {
    if expected.is_empty() || !actual.iter().map(Vec::len).eq(expected.iter().map(Vec::len)) {
        return Outcome::Failed(format!("{} rows of results, against {} expected", actual.len(), expected.len()));
    }
    let mut worst = 0.0f64;
    for (row, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let errors = || actual.iter().zip(expected).map(|(&a, &e)| (f64::from(a) - f64::from(e)).powi(2));
        let nmse = errors().sum::<f64>() / expected.iter().map(|&e| f64::from(e).powi(2) + floor).sum::<f64>();
        if nmse.is_nan() || nmse > tolerance {
            let column = errors().enumerate().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).map_or(0, |worst| worst.0);
            let got = actual[column];
            let wanted = expected[column];
            return Outcome::Failed(format!("NMSE {nmse:.1e} in row {row}; column {column} is {got}, not {wanted}"));
        }
        worst = worst.max(nmse);
    }
    Outcome::Passed(worst)
}
