//! What a sequence keeps from step to step.

use super::Reach;
use crate::format::DType;
use half::f16;

/// Rows in a page of a cache.
pub const PAGE_ROWS: u32 = 64;

/// The most rows in a step, unless the graph needs its sequences whole.
pub const MAX_STEP_ROWS: u32 = 512;

/// A sequence has a page table for each kind of cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pool {
    /// It keeps every row.
    Full,
    /// For sliding windows. Its pages are used again once their rows have left the window.
    Ring,
}

/// One piece of state that a graph declares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// A layer's keys and values, in pages. To rewind is to forget the last rows, as far as the pool keeps the rest.
    KeyValue { heads: u32, head_size: u32, reach: Reach },
    /// The last inputs of a convolution, oldest first. It cannot rewind, so it lives in state slots.
    History { rows: u32, width: u32 },
    /// A recurrence's matrices, as `[head][key channel][value channel]`. They live in state slots too.
    Matrices { heads: u32, head_size: u32 },
}

impl State {
    pub fn reach(self) -> Option<Reach> {
        if let Self::KeyValue { reach, .. } = self { Some(reach) } else { None }
    }

    pub fn pool(self) -> Option<Pool> {
        self.reach().map(Reach::pool)
    }

    /// The values that it adds to each row of the cache.
    pub fn row_values(self) -> usize {
        match self {
            Self::KeyValue { heads, head_size, .. } => 2 * heads as usize * head_size as usize,
            _ => 0,
        }
    }

    /// The f32 values that it adds to each state slot.
    pub fn slot_values(self) -> usize {
        match self {
            Self::KeyValue { .. } => 0,
            Self::History { rows, width } => rows as usize * width as usize,
            Self::Matrices { heads, head_size } => heads as usize * (head_size as usize).pow(2),
        }
    }
}

/// All of a graph's state together, in values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StateSize {
    /// Of a row in the full pool, and in the ring.
    pub row: u64,
    pub ring_row: u64,
    pub slot: u64,
    /// The rows of the longest sliding window, or 0.
    pub window: u32,
}

impl StateSize {
    pub fn of(states: &[State]) -> Self {
        let row = |pool| states.iter().filter(|state| state.pool() == Some(pool)).map(|s| s.row_values() as u64).sum();
        Self {
            row: row(Pool::Full),
            ring_row: row(Pool::Ring),
            slot: states.iter().map(|state| state.slot_values() as u64).sum(),
            window: states.iter().filter_map(|state| state.reach()?.window()).max().unwrap_or(0),
        }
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
}

impl KvType {
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::F16 => DType::F16,
            Self::F32 => DType::F32,
        }
    }

    /// Fills `target` with a value. A finite one stays finite, and a non-finite one stays visible.
    pub(crate) fn store(self, value: f32, target: &mut [u8]) {
        match self {
            Self::F16 => {
                let half = if value.is_finite() { f16::from_f32(value.clamp(-65504.0, 65504.0)) } else { f16::NAN };
                target.copy_from_slice(&half.to_le_bytes());
            }
            Self::F32 => target.copy_from_slice(&value.to_le_bytes()),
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
