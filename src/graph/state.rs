//! What a sequence keeps from step to step.

use crate::format::DType;
use half::f16;

/// Rows in a page of a cache.
pub const PAGE_ROWS: u32 = 64;

/// One piece of state that a graph declares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// A layer's keys and values, in pages. Truncatable: to rewind is to forget the last rows.
    KeyValue { heads: u32, head_size: u32 },
    /// The last inputs of a convolution, oldest first. It cannot rewind, so it lives in state slots.
    History { rows: u32, width: u32 },
    /// A recurrence's matrices, as `[head][key channel][value channel]`. They live in state slots too.
    Matrices { heads: u32, head_size: u32 },
}

impl State {
    /// The values that it adds to each row of the cache.
    pub fn row_values(self) -> usize {
        match self {
            Self::KeyValue { heads, head_size } => 2 * heads as usize * head_size as usize,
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
    pub row: u64,
    pub slot: u64,
}

impl StateSize {
    pub fn of(states: &[State]) -> Self {
        let total = |values: fn(State) -> usize| states.iter().map(|state| values(*state) as u64).sum();
        Self { row: total(State::row_values), slot: total(State::slot_values) }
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
    /// Sequences that can be live at once.
    pub slots: u32,
    /// Copies of the state that cannot rewind, shared by all sequences: for steps in flight, and checkpoints.
    pub state_slots: u32,
}
