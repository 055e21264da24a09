//! The ops. The CPU backend defines what each computes.

use super::{Convolution, Expr, Pool, Recurrence, StateId, Streams, ValueId, WeightId};

#[derive(Clone, Debug)]
pub enum Op {
    /// One row of a table for each row of the batch, times `scale`.
    Gather {
        table: WeightId,
        index: GatherIndex,
        scale: f32,
    },
    /// For the batch's raw rows, their columns from `column` on, which replace or add to those of `x`. Other rows
    /// keep `x`. Nothing else may read `x`, so that this can work in place, and be left out of a batch of tokens.
    Raw {
        x: Option<ValueId>,
        column: u32,
        adds: bool,
    },
    Norm {
        x: ValueId,
        norm: Norm,
    },
    /// `x · weightᵀ`.
    MatMul {
        x: ValueId,
        weight: WeightId,
    },
    /// One expression, evaluated for each element.
    Map(Expr),
    /// The columns of `x` from `offset` on.
    Slice {
        x: ValueId,
        offset: u32,
    },
    Rope {
        x: ValueId,
        rope: Rope,
    },
    /// Stores each row's key and value, then attends over its sequence. Without them, it reads what an earlier op
    /// stored, and may run on the output rows alone.
    Attention {
        q: ValueId,
        stored: Option<[ValueId; 2]>,
        attention: Attention,
    },
    Convolve {
        x: ValueId,
        convolution: Convolution,
    },
    Recurrence {
        streams: Streams<ValueId>,
        recurrence: Recurrence,
        state: StateId,
    },
    /// Keeps the rows whose logits are wanted. If the result is wider than `x`, the rows after each fill the rest.
    SelectRows {
        x: ValueId,
    },
    /// Values side by side. Nothing else may read them, so that they can be written in place.
    Concat(Vec<ValueId>),
}

impl Op {
    pub fn inputs(&self) -> Vec<ValueId> {
        match self {
            Self::Gather { .. } => Vec::new(),
            Self::Norm { x, .. }
            | Self::MatMul { x, .. }
            | Self::Slice { x, .. }
            | Self::Rope { x, .. }
            | Self::Convolve { x, .. }
            | Self::SelectRows { x } => vec![*x],
            Self::Map(expr) => expr.values(),
            Self::Raw { x, .. } => x.iter().copied().collect(),
            Self::Concat(parts) => parts.clone(),
            Self::Attention { q, stored, .. } => [q].into_iter().chain(stored.iter().flatten()).copied().collect(),
            Self::Recurrence { streams, .. } => streams.iter().copied().collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GatherIndex {
    /// A raw row takes the first row, as padding does.
    Token,
    Position,
    /// The table stays in its file, and the batch brings the rows of its tokens.
    Fetched,
    /// The row whose number is in this column of the raw row, times the next column.
    Weighted(u32),
}

impl GatherIndex {
    /// What finds the same rows in a table that is in memory.
    pub fn resident(self) -> Self {
        if self == Self::Fetched { Self::Token } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NormKind {
    Rms,
    Layer,
}

/// Normalises each run of `size` columns: a whole row, or a head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Norm {
    pub kind: NormKind,
    pub size: u32,
    pub epsilon: f32,
    pub weight: WeightId,
    pub bias: Option<WeightId>,
}

/// Which two channels of a head rotate together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pairing {
    /// `2i` with `2i + 1`.
    Adjacent,
    /// `i` with `i + pairs`.
    Halves,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    pub head_size: u32,
    pub pairing: Pairing,
    /// Radians a position for each pair. Channels past the pairs are left as they are.
    pub frequencies: Vec<f64>,
    /// Which of a row's three positions each pair follows.
    pub axes: Vec<u8>,
    /// A vector that divides the frequencies.
    pub divisors: Option<WeightId>,
    /// Multiplies the channels that rotate.
    pub magnitude: f32,
}

impl Rope {
    /// Plain RoPE over the first `rotated` channels of each head.
    pub fn new(head_size: u32, rotated: u32, base: f64, pairing: Pairing) -> Self {
        let frequencies: Vec<_> =
            (0..rotated / 2).map(|i| base.powf(-2.0 * f64::from(i) / f64::from(rotated))).collect();
        Self { head_size, pairing, axes: vec![0; frequencies.len()], frequencies, divisors: None, magnitude: 1.0 }
    }

    pub fn pairs(&self) -> u32 {
        self.frequencies.len() as u32
    }

    pub fn frequency(&self, pair: usize, divisors: Option<&[f32]>) -> f64 {
        self.frequencies[pair] / divisors.map_or(1.0, |divisors| divisors[pair].into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub heads: u32,
    pub kv_heads: u32,
    pub head_size: u32,
    pub scale: f32,
    pub cache: StateId,
    pub reach: Reach,
}

/// The keys that a row attends to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reach {
    /// Its own, and all before it.
    #[default]
    Causal,
    /// The last so many of those.
    Window(u32),
    /// All of its sequence, which must then be whole in the batch.
    Whole,
}

impl Reach {
    pub fn window(self) -> Option<u32> {
        if let Self::Window(window) = self { Some(window) } else { None }
    }

    pub fn pool(self) -> Pool {
        self.window().map_or(Pool::Full, |_| Pool::Ring)
    }
}

impl Attention {
    /// How many query heads share a key head.
    pub fn group(&self) -> u32 {
        self.heads / self.kv_heads
    }
}
