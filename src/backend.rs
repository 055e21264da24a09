//! The two backends behind one set of calls.

use crate::cpu::CpuBackend;
use crate::error::Result;
use crate::gpu::GpuBackend;
use crate::graph::{Batch, Draw, Graph, Lora, MAX_STEP_ROWS, Pool, TokenMask, TokenRecord};
use crate::platform::{CPU_STEP_ROWS, pause};

/// Encoders are small, and decode their weights once a step.
const CPU_ENCODER_ROWS: u32 = 256;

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

    pub fn graph(&self) -> &Graph {
        match self {
            Self::Cpu(cpu) => &cpu.graph,
            Self::Gpu(gpu) => &gpu.layout.graph,
        }
    }

    /// After a failure, the adapter is as it was.
    pub async fn set_lora(&mut self, lora: Option<&Lora>) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.set_lora(lora).await,
            Self::Gpu(gpu) => gpu.set_lora(lora).await,
        }
    }

    /// `adapter` is the one that is set, with another scale.
    pub async fn scale_lora(&mut self, lora: &Lora) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.scale_lora(lora.scale),
            Self::Gpu(gpu) => gpu.scale_lora(lora).await?,
        }
        Ok(())
    }

    #[cfg(target_arch = "wasm32")]
    pub fn is_gpu(&self) -> bool {
        matches!(self, Self::Gpu(_))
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
            (Self::Cpu(cpu), None) if cpu.graph.is_encoder() => CPU_ENCODER_ROWS,
            (Self::Cpu(_), _) => wanted.unwrap_or(CPU_STEP_ROWS).min(MAX_STEP_ROWS),
            (Self::Gpu(gpu), Some(wanted)) => wanted.min(gpu.layout.step_rows()),
            (Self::Gpu(gpu), None) => gpu.step_rows(depth),
        }
    }

    /// The most rows that a step can have, whatever that costs in time.
    pub fn max_step_rows(&self) -> u32 {
        if let Self::Gpu(gpu) = self { gpu.layout.step_rows() } else { MAX_STEP_ROWS }
    }

    /// How many plans it holds. The step that makes one is slow.
    pub fn plans(&self) -> usize {
        if let Self::Gpu(gpu) = self { gpu.plans() } else { 0 }
    }

    /// The most sequences that can draw in one step, with rows to spare for a prompt.
    pub fn max_draws(&self) -> u32 {
        match self {
            Self::Cpu(_) => MAX_STEP_ROWS / 2,
            Self::Gpu(gpu) => gpu.layout.slice_rows(None).min(gpu.layout.step_rows() / 2).max(1),
        }
    }

    /// Whether the batch's activations may be rounded to 8 bits here.
    pub fn rounds(&self, batch: &Batch) -> bool {
        match self {
            Self::Cpu(cpu) => cpu.rounds(batch),
            Self::Gpu(gpu) => gpu.rounds(batch),
        }
    }

    /// Passes the output of each of the batch's output rows to `take`, a row at a time.
    pub async fn run(&mut self, batch: &Batch, take: impl FnMut(&[f32]) -> Result<()>) -> Result<()> {
        match self {
            Self::Cpu(cpu) => {
                pause().await;
                let width = cpu.graph.output_width(batch.output);
                cpu.logits(batch)?.chunks_exact(width as usize).try_for_each(take)
            }
            Self::Gpu(gpu) => gpu.logits(batch, take).await,
        }
    }

    /// The outputs of all the batch's output rows, one after another.
    pub async fn outputs(&mut self, batch: &Batch) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        let keep = |row: &[f32]| {
            values.extend(row);
            Ok(())
        };
        self.run(batch, keep).await?;
        Ok(values)
    }

    /// Starts a step that draws a token for each output row. `masks` gives those of the draws that use one.
    pub async fn submit(
        &mut self,
        batch: &Batch,
        draws: &[Draw],
        masks: impl FnOnce() -> Vec<TokenMask>,
    ) -> Result<()> {
        match self {
            Self::Cpu(cpu) => {
                pause().await;
                cpu.submit(batch, draws, &masks())
            }
            Self::Gpu(gpu) => gpu.submit(batch, draws, masks).await,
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
            Self::Cpu(cpu) => cpu.states.fill_caches(pages),
            Self::Gpu(gpu) => gpu.fill_caches(pages).await,
        }
    }

    /// The values of each state that cannot rewind, in the graph's order.
    pub async fn read_slot(&mut self, slot: u32) -> Result<Vec<f32>> {
        match self {
            Self::Cpu(cpu) => cpu.states.read_slot(slot),
            Self::Gpu(gpu) => gpu.transfer().read_slot(slot).await,
        }
    }

    pub async fn write_slot(&mut self, slot: u32, values: &[f32]) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.states.write_slot(slot, values),
            Self::Gpu(gpu) => gpu.transfer().write_slot(slot, values).await,
        }
    }

    /// Appends the first `rows` rows of these pages: for each cache of the pool, each row's keys and then its values.
    pub async fn read_rows(&mut self, pool: Pool, pages: &[u32], rows: usize, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.states.read_rows(pool, pages, rows, out),
            Self::Gpu(gpu) => gpu.transfer().read_rows(pool, pages, rows, out).await?,
        }
        Ok(())
    }

    pub async fn write_rows(&mut self, pool: Pool, pages: &[u32], rows: usize, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.states.write_rows(pool, pages, rows, bytes),
            Self::Gpu(gpu) => gpu.transfer().write_rows(pool, pages, rows, bytes).await,
        }
    }

    pub async fn copy_page(&mut self, pool: Pool, from: u32, to: u32) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.states.copy_page(pool, from, to),
            Self::Gpu(gpu) => gpu.transfer().copy_page(pool, from, to).await,
        }
    }
}
