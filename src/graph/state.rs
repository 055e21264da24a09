//! What a sequence keeps from step to step.

use crate::format::DType;

/// Rows in a page of a cache.
pub const PAGE_ROWS: u32 = 64;

/// One piece of state that a graph declares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// A layer's keys and values, in pages. Truncatable: to rewind is to forget the last rows.
    KeyValue { heads: u32, head_size: u32 },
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
}

/// How much state a backend holds.
#[derive(Clone, Copy, Debug)]
pub struct StateConfig {
    pub kv: KvType,
    /// Pages in each layer's pool, shared by all sequences.
    pub pages: u32,
    /// Sequences that can be live at once.
    pub slots: u32,
}
