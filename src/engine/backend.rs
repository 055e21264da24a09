//! The two backends behind one set of calls.

use crate::cpu::CpuBackend;
use crate::error::Result;
use crate::gpu::GpuBackend;
use crate::graph::{Batch, Draw, TokenRecord};

/// Keeps a step's activations near the processor's caches.
const CPU_STEP_ROWS: u32 = 128;

pub enum AnyBackend {
    Cpu(Box<CpuBackend>),
    Gpu(Box<GpuBackend>),
}

impl AnyBackend {
    pub fn name(&self) -> String {
        match self {
            Self::Cpu(_) => "CPU".into(),
            Self::Gpu(gpu) => gpu.gpu.name(),
        }
    }

    pub fn gpu(&mut self) -> Option<&mut GpuBackend> {
        match self {
            Self::Cpu(_) => None,
            Self::Gpu(gpu) => Some(gpu),
        }
    }

    /// The rows that a step from this depth should have: those `wanted`, as far as the backend can take them.
    pub fn step_rows(&self, depth: u32, wanted: Option<u32>) -> u32 {
        match (self, wanted) {
            (Self::Cpu(_), _) => wanted.unwrap_or(CPU_STEP_ROWS),
            (Self::Gpu(gpu), Some(wanted)) => wanted.min(gpu.layout.step_rows()),
            (Self::Gpu(gpu), None) => gpu.step_rows(depth),
        }
    }

    /// Passes the logits of the batch's output rows to `take`, a row at a time.
    pub async fn logits(&mut self, batch: &Batch, take: impl FnMut(&[f32]) -> Result<()>) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.logits(batch)?.chunks_exact(cpu.output_width()).try_for_each(take),
            Self::Gpu(gpu) => gpu.logits(batch, take).await,
        }
    }

    /// Starts a step that draws a token for each output row.
    pub async fn submit(&mut self, batch: &Batch, draws: &[Draw]) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.submit(batch, draws),
            Self::Gpu(gpu) => gpu.submit(batch, draws).await,
        }
    }

    /// Whether it pays to start another step before taking the tokens of earlier ones.
    pub fn has_room(&self) -> bool {
        matches!(self, Self::Gpu(gpu) if gpu.has_room())
    }

    /// The tokens of the oldest step that drew any. `None` stands for a row with a non-finite logit.
    pub async fn take_tokens(&mut self) -> Result<Vec<Option<u32>>> {
        match self {
            Self::Cpu(cpu) => Ok(cpu.take_tokens()),
            Self::Gpu(gpu) => gpu.take_tokens().await,
        }
    }

    /// Forgets the tokens of all steps so far.
    pub fn discard_tokens(&mut self) {
        match self {
            Self::Cpu(cpu) => cpu.discard_tokens(),
            Self::Gpu(gpu) => gpu.discard_tokens(),
        }
    }

    pub async fn set_records(&mut self, slot: u32, records: &[TokenRecord]) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.set_records(slot, records),
            Self::Gpu(gpu) => gpu.set_records(slot, records).await?,
        }
        Ok(())
    }

    pub async fn fill_caches(&mut self, pages: u32) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.fill_caches(pages),
            Self::Gpu(gpu) => gpu.fill_caches(pages).await,
        }
    }
}
