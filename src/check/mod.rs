//! One table of op cases, run on every backend and kernel variant against the CPU reference.
//!
//! A case is a small graph, so it passes through the same fusion, layout and plans as a model.

mod attention;
mod projection;
mod rowwise;
mod sampling;
mod sketch;

use crate::cpu::CpuBackend;
use crate::engine::backend::AnyBackend;
use crate::error::Result;
use crate::gpu::layout::Layout;
use crate::gpu::{Capabilities, Gpu, GpuBackend};
use crate::graph::{Batch, Draw, Graph, StateConfig, TokenRecord};
use std::sync::Arc;

pub struct Case {
    pub op: &'static str,
    pub name: String,
    /// Made on demand, since some are large.
    pub trial: Box<dyn Fn() -> Result<Trial>>,
}

impl Case {
    fn new(op: &'static str, name: impl Into<String>, trial: impl Fn() -> Result<Trial> + 'static) -> Self {
        Self { op, name: name.into(), trial: Box::new(trial) }
    }
}

pub struct Trial {
    pub graph: Graph,
    pub config: StateConfig,
    /// A step with draws gives tokens, and one without gives the graph's output.
    pub steps: Vec<(Batch, Vec<Draw>)>,
    /// By slot.
    pub records: Vec<Vec<TokenRecord>>,
    /// A smaller limit than the device's, to force shards.
    pub binding_bytes: u64,
    /// The largest NMSE of any row.
    pub tolerance: f64,
}

pub fn cases() -> Vec<Case> {
    [rowwise::cases(), projection::cases(), attention::cases(), sampling::cases()].into_iter().flatten().collect()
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
    let trial = (case.trial)()?;
    let expected = trial.results(&mut trial.cpu().await?, &trial.steps).await?;
    let mut outcomes = Vec::new();
    for variant in Variant::ALL {
        let actual = match (variant, gpu) {
            (Variant::CpuStepwise, _) => trial.results(&mut trial.cpu().await?, &stepwise(&trial.steps)).await,
            (Variant::Portable, Some(gpu)) => trial.on_gpu(gpu, 1).await,
            (Variant::Subgroup, Some(gpu)) if gpu.capabilities.subgroup_width > 1 => {
                trial.on_gpu(gpu, gpu.capabilities.subgroup_width).await
            }
            _ => {
                outcomes.push(Outcome::Unavailable);
                continue;
            }
        };
        outcomes.push(match actual {
            Ok(actual) => compare(&actual, &expected, trial.tolerance),
            Err(cause) => Outcome::Failed(cause.to_string()),
        });
    }
    Ok(outcomes)
}

impl Trial {
    pub fn layout(&self, device: Capabilities) -> Result<Layout> {
        let capabilities = Capabilities { binding_bytes: device.binding_bytes.min(self.binding_bytes), ..device };
        Layout::new(self.graph.clone(), capabilities, self.config)
    }

    async fn cpu(&self) -> Result<AnyBackend> {
        Ok(AnyBackend::Cpu(Box::new(CpuBackend::load(self.graph.clone(), self.config, |_| {}).await?)))
    }

    async fn on_gpu(&self, gpu: &Arc<Gpu>, subgroup_width: u32) -> Result<Vec<Vec<f32>>> {
        let layout = self.layout(Capabilities { subgroup_width, ..gpu.capabilities })?;
        let mut backend = GpuBackend::load(gpu.clone(), layout, |_| {}).await?;
        backend.poison().await?;
        self.results(&mut AnyBackend::Gpu(Box::new(backend)), &self.steps).await
    }

    /// A row for each output. A token is a row of one value, and -1 if its draw failed.
    async fn results(&self, backend: &mut AnyBackend, steps: &[(Batch, Vec<Draw>)]) -> Result<Vec<Vec<f32>>> {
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
                backend.logits(batch, keep).await?;
            } else {
                backend.submit(batch, draws).await?;
                let tokens = backend.take_tokens().await?;
                rows.extend(tokens.into_iter().map(|token| vec![token.map_or(-1.0, |token| token as f32)]));
            }
        }
        Ok(rows)
    }
}

fn stepwise(steps: &[(Batch, Vec<Draw>)]) -> Vec<(Batch, Vec<Draw>)> {
    let mut single = Vec::new();
    for (batch, draws) in steps {
        for (index, row) in (0..).zip(&batch.rows) {
            let output = batch.outputs.iter().position(|&output| output == index);
            let outputs = output.iter().map(|_| 0).collect();
            let batch = Batch { rows: vec![*row], sequences: batch.sequences.clone(), outputs };
            single.push((batch, output.and_then(|output| draws.get(output)).copied().into_iter().collect()));
        }
    }
    single
}

/// Row by row, so that a few wrong values cannot hide among many right ones. A NaN never passes.
pub fn compare(actual: &[Vec<f32>], expected: &[Vec<f32>], tolerance: f64) -> Outcome {
    if expected.is_empty() || !actual.iter().map(Vec::len).eq(expected.iter().map(Vec::len)) {
        return Outcome::Failed(format!("{} rows of results, against {} expected", actual.len(), expected.len()));
    }
    let mut worst = 0.0f64;
    for (row, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let errors = || actual.iter().zip(expected).map(|(&a, &e)| (f64::from(a) - f64::from(e)).powi(2));
        // The floor makes the test an absolute one for rows that should be zero.
        let nmse = errors().sum::<f64>() / expected.iter().map(|&e| f64::from(e).powi(2) + 1e-3).sum::<f64>();
        if nmse.is_nan() || nmse > tolerance {
            let column = errors().enumerate().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).map_or(0, |worst| worst.0);
            let (got, wanted) = (actual[column], expected[column]);
            return Outcome::Failed(format!("NMSE {nmse:.1e} in row {row}; column {column} is {got}, not {wanted}"));
        }
        worst = worst.max(nmse);
    }
    Outcome::Passed(worst)
}
