//! The buffers of a loaded model, and the upload that fills them.

use super::Gpu;
use super::device::{Buffer, ErrorCheck, STORAGE};
use super::dispatch::Resource;
use super::layout::{Constant, Layout};
use super::repack::{TILE_ROWS, repack, tile_bytes};
use super::shards::Shard;
use super::step;
use crate::error::Result;
use crate::format::codebooks;
use crate::graph::{Graph, Rope, Weight, WeightId};
use std::f64::consts::TAU;

/// Writes are staged in host memory until the queue runs, so it is awaited this often.
const FLUSH_BYTES: usize = 32 << 20;

pub struct Resident {
    pub weights: Vec<Buffer>,
    pub caches: Vec<Buffer>,
    pub slots: Vec<Buffer>,
    constants: Buffer,
    pub tokens: Buffer,
    pub records: Buffer,
    pub masks: Buffer,
    /// What changes from step to step.
    pub batch: Buffer,
    /// Activation buffers, which plans share because they never run at once.
    pub scratch: Vec<Buffer>,
}

impl Resident {
    /// Allocates everything before reading anything, so that a model too large fails at once.
    pub async fn load(gpu: &Gpu, layout: &Layout, loaded: impl FnMut(u64)) -> Result<Self> {
        let config = &layout.config;
        let rows = layout.step_rows();
        let weights: Vec<_> = layout.shards.iter().map(|shard| shard.bytes).collect();
        let caches: Vec<_> = layout.caches.iter().map(|shard| shard.bytes()).collect();
        let resident = Self {
            weights: gpu.allocate("weights", STORAGE, &weights).await?,
            caches: gpu.allocate("the attention cache", STORAGE, &caches).await?,
            slots: gpu.allocate("recurrent state", STORAGE, &layout.slots.bytes(config.state_slots)).await?,
            constants: gpu.allocate_one("constants", STORAGE, 4 * u64::from(layout.constant_words)).await?,
            tokens: gpu.allocate_one("tokens", STORAGE, 4 * u64::from(config.slots + rows)).await?,
            records: gpu.allocate_one("the sampler", STORAGE, u64::from(config.slots) * layout.record_bytes()).await?,
            masks: gpu.allocate_one("the sampler", STORAGE, u64::from(config.slots) * layout.mask_bytes()).await?,
            batch: gpu.allocate_one("the batch", STORAGE, step::capacity(rows, config)).await?,
            scratch: Vec::new(),
        };

        let mut uploader = Uploader::new(gpu);
        uploader.write_shards(&layout.graph, &layout.shards, &resident.weights, loaded).await?;
        for (constant, offset) in &layout.constants {
            let words = constant_words(&layout.graph, constant).await?;
            uploader.write(&resident.constants, 4 * u64::from(*offset), bytemuck::cast_slice(&words)).await?;
        }
        uploader.flush().await?;
        Ok(resident)
    }

    /// Replaces the weights from shard `first` on with those of `layout`. After a failure, they are as they were.
    pub async fn replace_weights(&mut self, gpu: &Gpu, layout: &Layout, first: usize) -> Result<()> {
        let shards = &layout.shards[first..];
        let mut uploader = Uploader::new(gpu);
        let sizes = Vec::from_iter(shards.iter().map(|shard| shard.bytes));
        let buffers = gpu.allocate("the adapter", STORAGE, &sizes).await?;
        uploader.write_shards(&layout.graph, shards, &buffers, |_| {}).await?;
        // This also waits for the steps that read the old ones.
        uploader.flush().await?;
        self.weights.splice(first.., buffers);
        Ok(())
    }

    /// `scratch` maps a plan's activation buffers to ours.
    pub fn buffer(&self, resource: Resource, scratch: &[usize]) -> &Buffer {
        match resource {
            Resource::Weights(index) => &self.weights[index],
            Resource::Constants => &self.constants,
            Resource::Cache(index) => &self.caches[index],
            Resource::Slots(index) => &self.slots[index],
            Resource::Tokens => &self.tokens,
            Resource::Records => &self.records,
            Resource::Masks => &self.masks,
            Resource::Scratch(index) => &self.scratch[scratch[index]],
        }
    }

    /// A different activation buffer for each size: the best fit that exists, or a new one.
    pub async fn provide_scratch(&mut self, gpu: &Gpu, sizes: &[u64]) -> Result<Vec<usize>> {
        let mut available: Vec<_> = (0..self.scratch.len()).collect();
        available.sort_by_key(|&index| self.scratch[index].size());
        let mut missing = Vec::new();
        let mut assign = |&bytes: &u64| match available.iter().position(|&index| self.scratch[index].size() >= bytes) {
            Some(at) => available.remove(at),
            None => {
                missing.push(bytes);
                self.scratch.len() + missing.len() - 1
            }
        };
        let assigned = sizes.iter().map(&mut assign).collect();
        self.scratch.extend(gpu.allocate("activations", STORAGE, &missing).await?);
        Ok(assigned)
    }
}

async fn constant_words(graph: &Graph, constant: &Constant) -> Result<Vec<u32>> {
    let mut words = Vec::new();
    match constant {
        Constant::Vector(parts) => {
            for part in parts {
                let Weight { name, tensor, .. } = &graph.weights[part.0];
                let values = tensor.read_values().await.map_err(|cause| cause.about(name))?;
                words.extend(values.into_iter().map(f32::to_bits));
            }
        }
        Constant::Rope(rope) => {
            let seconds = match rope.long {
                Some(long) => turns(graph, rope, Some(long.divisors)).await?,
                None => rope.axes.iter().map(|&axis| axis.into()).collect(),
            };
            words.extend(turns(graph, rope, rope.divisors).await?.into_iter().zip(seconds).flat_map(<[u32; 2]>::from));
            words.extend([rope.magnitude.to_bits(), rope.offset, rope.lag]);
            words.extend(rope.growth.map_or([0; 2], |growth| [growth.rate.to_bits(), growth.period]));
        }
        Constant::Codebooks => words = bytemuck::pod_collect_to_vec(&codebooks::TABLE),
    }
    Ok(words)
}

/// For each pair, its turns a position as a 32-bit fraction.
async fn turns(graph: &Graph, rope: &Rope, divisors: Option<WeightId>) -> Result<Vec<u32>> {
    let divisors = match divisors {
        Some(divisors) => Some(graph[divisors].read_values().await?),
        None => None,
    };
    let of_pair = |pair| {
        let turns = (rope.frequency(pair, divisors.as_deref()) / TAU).rem_euclid(1.0);
        crate::error::ensure!(turns.is_finite(), InvalidModel, "a RoPE frequency is not finite");
        Ok((turns * 4_294_967_296.0).round() as u64 as u32)
    };
    (0..rope.pairs() as usize).map(of_pair).collect()
}

/// Writes to buffers with bounded staging memory.
pub struct Uploader<'a> {
    gpu: &'a Gpu,
    error_checks: Vec<ErrorCheck>,
    staged: usize,
}

impl<'a> Uploader<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, error_checks: Vec::new(), staged: 0 }
    }

    pub async fn write(&mut self, buffer: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let ((), error_check) = self.gpu.scoped(|| self.gpu.write(buffer, offset, bytes));
        self.error_checks.push(error_check);
        self.staged += bytes.len();
        if self.staged >= FLUSH_BYTES { self.flush().await } else { Ok(()) }
    }

    /// `loaded` is told the bytes of each piece read.
    async fn write_shards(
        &mut self,
        graph: &Graph,
        shards: &[Shard],
        buffers: &[Buffer],
        mut loaded: impl FnMut(u64),
    ) -> Result<()> {
        for (shard, buffer) in shards.iter().zip(buffers) {
            for part in &shard.parts {
                let Weight { name, tensor, .. } = &graph.weights[part.weight.0];
                for rows in tensor.pieces(part.rows.clone(), TILE_ROWS) {
                    let tile = u64::from((rows.start - part.rows.start) / TILE_ROWS);
                    let offset = part.offset + tile * tile_bytes(tensor.dtype, tensor.columns());
                    let bytes = tensor.read_rows(rows).await.map_err(|cause| cause.about(name))?;
                    self.write(buffer, offset, &repack(tensor.dtype, tensor.columns(), &bytes)).await?;
                    loaded(bytes.len() as u64);
                }
            }
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.staged = 0;
        for error_check in self.error_checks.drain(..) {
            error_check.await?;
        }
        self.gpu.flush().await
    }
}
