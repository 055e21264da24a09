//! What a sequence keeps from step to step.

use super::{Cache, Pool};
use crate::format::{DType, blocks, quantize};
use half::f16;

/// The most rows in a step, unless the graph needs its sequences whole.
pub const MAX_STEP_ROWS: u32 = 512;

/// Where values saturate in a cache that is not f32.
const F16_MAX: f32 = 65_504.0;

/// One piece of state that a graph declares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Cache(Cache),
    /// The last inputs of a convolution, oldest first. It cannot rewind, so it lives in state slots.
    History {
        rows: u32,
        width: u32,
    },
    /// A recurrence's matrices, as `[head][key channel][value channel]`. They live in state slots too.
    Matrices {
        heads: u32,
        key_size: u32,
        head_size: u32,
    },
}

impl State {
    pub fn cache(self) -> Option<Cache> {
        if let Self::Cache(cache) = self { Some(cache) } else { None }
    }

    pub fn pool(self) -> Option<Pool> {
        self.cache().map(|cache| cache.reach.pool())
    }

    /// The f32 values that it adds to each state slot.
    pub fn slot_values(self) -> usize {
        match self {
            Self::Cache(_) => 0,
            Self::History { rows, width } => rows as usize * width as usize,
            Self::Matrices { heads, key_size, head_size } => heads as usize * key_size as usize * head_size as usize,
        }
    }
}

/// All of a graph's state together, in values.
#[derive(Clone, Debug, PartialEq)]
pub struct StateSize {
    caches: Vec<Cache>,
    pub slot: u64,
    /// The rows of the longest sliding window, or 0.
    pub window: u32,
}

impl StateSize {
    pub fn of(states: &[State]) -> Self {
        let caches = Vec::from_iter(states.iter().filter_map(|state| state.cache()));
        let window = caches.iter().filter_map(|cache| cache.reach.window()).max().unwrap_or(0);
        Self { slot: states.iter().map(|state| state.slot_values() as u64).sum(), window, caches }
    }

    /// What this many rows leave in the caches of a pool.
    pub fn cached(&self, pool: Pool, rows: u32) -> u64 {
        let caches = self.caches.iter().filter(|cache| cache.reach.pool() == pool);
        caches.map(|cache| u64::from(rows / cache.stride) * cache.entry_values() as u64).sum()
    }
}

/// How the attention cache stores its numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KvType {
    /// Half precision. Values beyond ±65,504 saturate.
    #[default]
    F16,
    /// Full precision, in twice the memory.
    F32,
    /// Eight bits a value and a scale for every 32, in a little over half the memory. Heads must be a multiple of 32.
    #[allow(non_camel_case_types)]
    Q8_0,
}

impl KvType {
    pub(crate) const NAMES: &[(&str, Self)] = &[("f16", Self::F16), ("f32", Self::F32), ("q8_0", Self::Q8_0)];

    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::F16 => DType::F16,
            Self::F32 => DType::F32,
            Self::Q8_0 => DType::Q8_0,
        }
    }

    /// Fills the start of `target`. A finite value stays finite, and a non-finite one stays visible.
    pub(crate) fn store(self, values: &[f32], target: &mut [u8]) {
        // The usual case, where the conversion is vectorised.
        if self == Self::F16 && blocks::store_halves(values, &mut target[..2 * values.len()]) {
            return;
        }
        let dtype = self.dtype();
        for (block, target) in values.chunks(dtype.block_values()).zip(target.chunks_exact_mut(dtype.block_bytes())) {
            match self {
                Self::F32 => target.copy_from_slice(&block[0].to_le_bytes()),
                _ if !block.iter().all(|value| value.is_finite()) => {
                    target[..2].copy_from_slice(&f16::NAN.to_le_bytes())
                }
                Self::F16 => target.copy_from_slice(&f16::from_f32(block[0].clamp(-F16_MAX, F16_MAX)).to_le_bytes()),
                Self::Q8_0 => {
                    let bounded = Vec::from_iter(block.iter().map(|value| value.clamp(-F16_MAX, F16_MAX)));
                    if let Ok(bytes) = quantize::encode(dtype, &bounded) {
                        target.copy_from_slice(&bytes);
                    }
                }
            }
        }
    }
}

/// How much state a backend holds.
#[derive(Clone, Copy, Debug)]
pub struct StateConfig {
    pub kv: KvType,
    /// Pages in each layer's pool, shared by all sequences.
    pub pages: u32,
    /// The same for a layer with a sliding window.
    pub ring_pages: u32,
    /// Sequences that can be live at once.
    pub slots: u32,
    /// Copies of the state that cannot rewind, shared by all sequences: for steps in flight, and checkpoints.
    pub state_slots: u32,
}

impl StateConfig {
    pub fn pages_of(&self, pool: Pool) -> u32 {
        match pool {
            Pool::Full => self.pages,
            Pool::Ring => self.ring_pages,
        }
    }
}
