//! The ops. The CPU backend defines what each computes.

use super::*;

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
    /// Stores what `parts` hold, then attends over their caches at once. If they only hold queries, it reads what an
    /// earlier op stored, and may run on the output rows alone. If they hold no queries, its result is not defined.
    Attention {
        parts: Vec<Heads<ValueId>>,
        attention: Attention,
    },
    /// The indexer of sparse attention. It stores the keys, scores each entry as `Σ weight · max(0, q · k)` over the
    /// heads, and gives the flags of a [`Mask`] that keeps the top `keep`. Of equal scores the earlier wins. Its width
    /// follows the context.
    Select {
        heads: Heads<ValueId>,
        weights: Option<ValueId>,
        keep: u32,
    },
    /// The router of a mixture of experts. With `chosen`, that names the experts and the logits only weigh them.
    Route {
        logits: ValueId,
        chosen: Option<ValueId>,
        routing: Routing,
    },
    GroupedMatMul {
        x: ValueId,
        weight: WeightId,
        groups: Groups,
    },
    /// Cuts `x` into slices as wide as the result, and adds them up.
    Sum {
        x: ValueId,
    },
    /// A softmax of each row of a 4 × 4 matrix. Its columns and its rows are then brought to a sum of 1 in turns.
    Sinkhorn {
        x: ValueId,
        iterations: u32,
        epsilon: f32,
    },
    Summarize {
        x: ValueId,
        gates: Option<ValueId>,
        summary: Summary,
    },
    /// A number for each head, as the bits of an integer. Its state is the last tokens, each plus 1.
    Hash {
        ngrams: NGrams,
        state: StateId,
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
        /// Each gives the mean of its [`Row::pooled`] rows.
        averages: bool,
    },
    /// Values side by side. Nothing else may read them, so that they can be written in place.
    Concat(Vec<ValueId>),
}

impl Op {
    pub fn inputs(&self) -> Vec<ValueId> {
        match self {
            Self::Gather { index, .. } => index.list().into_iter().collect(),
            Self::Hash { .. } => Vec::new(),
            Self::Norm { x, .. }
            | Self::MatMul { x, .. }
            | Self::Slice { x, .. }
            | Self::Rope { x, .. }
            | Self::Convolve { x, .. }
            | Self::Sum { x }
            | Self::Sinkhorn { x, .. }
            | Self::SelectRows { x, .. } => vec![*x],
            Self::Map(expr) => expr.values(),
            Self::Raw { x, .. } => x.iter().copied().collect(),
            Self::Concat(parts) => parts.clone(),
            Self::Attention { parts, attention } => {
                parts.iter().flat_map(Heads::iter).copied().chain(attention.mask.map(|mask| mask.flags)).collect()
            }
            Self::Select { heads, weights, .. } => heads.iter().chain(weights).copied().collect(),
            Self::Route { logits: x, chosen: other, .. }
            | Self::Summarize { x, gates: other, .. }
            | Self::GroupedMatMul { x, groups: Groups { routes: other, .. }, .. } => {
                [*x].into_iter().chain(*other).collect()
            }
            Self::Recurrence { streams, .. } => streams.iter().copied().collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GatherIndex {
    /// A raw row takes the first row, as padding does.
    Token,
    Position,
    Segment,
    /// The table stays in its file, and the batch brings the rows of its tokens.
    Fetched,
    /// The row whose number is in this column of the raw row, times the next column.
    Weighted(u32),
    /// A row for each column of an [`Op::Hash`], side by side.
    Listed(ValueId),
}

impl GatherIndex {
    pub fn list(self) -> Option<ValueId> {
        if let Self::Listed(list) = self { Some(list) } else { None }
    }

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
    /// The channel of a head at which the pairs start.
    pub offset: u32,
    /// Subtracted from each position.
    pub lag: u32,
    pub growth: Option<Growth>,
    pub long: Option<LongRope>,
}

/// LongRoPE: every row of a long sequence has other divisors. All its pairs follow the first position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LongRope {
    /// The most tokens of a sequence that is not long.
    pub short_length: u32,
    pub divisors: WeightId,
}

/// A further factor on the channels that rotate: `1 + rate · ln(1 + ⌊position / period⌋)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub rate: f32,
    pub period: u32,
}

impl Rope {
    /// Plain RoPE over the first `rotated` channels of each head.
    pub fn new(head_size: u32, rotated: u32, base: f64, pairing: Pairing) -> Self {
        let frequencies: Vec<_> =
            (0..rotated / 2).map(|i| base.powf(-2.0 * f64::from(i) / f64::from(rotated))).collect();
        let axes = vec![0; frequencies.len()];
        Self {
            head_size,
            pairing,
            axes,
            frequencies,
            divisors: None,
            magnitude: 1.0,
            offset: 0,
            lag: 0,
            growth: None,
            long: None,
        }
    }

    /// The same rotation of the last channels of heads of this size.
    pub fn trailing(&self, head_size: u32) -> Self {
        Self { head_size, offset: head_size.saturating_sub(2 * self.pairs()), ..self.clone() }
    }

    pub fn pairs(&self) -> u32 {
        self.frequencies.len() as u32
    }

    pub fn magnitude_at(&self, position: u32) -> f32 {
        let grown = |Growth { rate, period }| 1.0 + rate * ((position / period) as f32).ln_1p();
        self.magnitude * self.growth.map_or(1.0, grown)
    }

    pub fn frequency(&self, pair: usize, divisors: Option<&[f32]>) -> f64 {
        self.frequencies[pair] / divisors.map_or(1.0, |divisors| divisors[pair].into())
    }
}
