//! The ops that carry state from row to row: short convolutions, summaries, and recurrences over a matrix for each head.

use super::{Norm, StateId, WeightId};

/// A causal convolution of each channel by itself. A result that is wider than the input goes through the input's
/// channels several times, each time with other taps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convolution {
    pub taps: u32,
    /// The width of the input.
    pub channels: u32,
    /// One vector: for each tap, from the oldest row to the current one, a factor for each column of the result.
    pub weight: WeightId,
    pub history: StateId,
}

/// The compressor of compressed attention. It pools each block of `rows` rows into one, which the block's last row
/// gives. Each channel is a mean weighted by the softmax of its gates, or a plain mean without any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub rows: u32,
    /// The input is twice as wide as the result. Its first half counts towards the next block, and its second towards
    /// its own.
    pub overlaps: bool,
    /// One vector: what is added to the gates of each row of a block.
    pub bias: Option<WeightId>,
    /// For each half, the highest gate so far, the sum of weights and the weighted sum.
    pub state: StateId,
}

/// How a row changes a head's matrix `S`, whose rows follow the key's channels. `w` is `exp(log_decay)`, and
/// multiplies those rows. The result is always `scale · Sᵀq`, of the new `S`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// The gated delta net: `S ← wS`, then `S ← S + k · rate · (v − Sᵀk)ᵀ`.
    /// Queries and keys are first divided by `√(Σx² + epsilon)`.
    Delta { epsilon: f32 },
    /// Gated linear attention: `S ← wS + kvᵀ`. With `balanced`, the key is first multiplied by `1 − w`.
    Linear { balanced: bool },
    /// RWKV-7: `S ← wS − (rate ⊙ e)(Sᵀe)ᵀ + kvᵀ`, where `e` is `erase` at unit length.
    /// After the norm, `v · Σ(q ⊙ k ⊙ bonus)` is added to the result.
    Rwkv7 { bonus: Option<WeightId> },
    /// Mamba-2: `S ← wS + rate · kvᵀ`, with one decay for a head. Its B, C, x and Δ are `k`, `q`, `v` and `rate`.
    /// Queries and keys have a size of their own. `v` times the head's number in `skip` is added to the result.
    Mamba2 { key_size: u32, skip: WeightId },
}

/// The smallest epsilon of an L2 norm. It keeps a key of zeros at zero.
pub const L2_NORM_EPSILON: f32 = 1e-24;

/// Which of an input's heads serves each head, when the input has fewer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeadOrder {
    /// 0, 1, 0, 1.
    Tiled,
    /// 0, 0, 1, 1.
    Grouped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recurrence {
    pub rule: Rule,
    pub heads: u32,
    pub head_size: u32,
    pub order: HeadOrder,
    pub scale: f32,
    /// Applied to each head of the result. Its vectors are as long as a head, or as the whole row.
    pub norm: Option<Norm>,
}

impl Recurrence {
    pub fn width(&self) -> u32 {
        self.heads * self.head_size
    }

    /// The channels of a head of queries or keys. `head_size` is that of values and results.
    pub fn key_size(&self) -> u32 {
        if let Rule::Mamba2 { key_size, .. } = self.rule { key_size } else { self.head_size }
    }

    /// The heads that queries, keys and values of these widths have.
    pub fn shared_heads(&self, [q, k, v]: [u32; 3]) -> [u32; 3] {
        [q / self.key_size(), k / self.key_size(), v / self.head_size]
    }

    /// The vector of the term that bypasses the matrix.
    pub fn bypass(&self) -> Option<WeightId> {
        match self.rule {
            Rule::Rwkv7 { bonus } => bonus,
            Rule::Mamba2 { skip, .. } => Some(skip),
            Rule::Delta { .. } | Rule::Linear { .. } => None,
        }
    }

    /// The column at which an input of this width, with heads of `size`, starts to serve `head`.
    pub fn start(&self, head: u32, width: u32, size: u32) -> u32 {
        let own = width / size;
        match self.order {
            HeadOrder::Tiled => head % own * size,
            HeadOrder::Grouped => head / (self.heads / own) * size,
        }
    }
}

/// The inputs of a recurrence.
#[derive(Clone, Copy, Debug)]
pub struct Streams<T> {
    pub q: T,
    pub k: T,
    pub v: T,
    /// One for each head, or for each channel of each head.
    pub log_decay: T,
    /// The delta rule's β or Mamba-2's Δ for each head, or RWKV-7's learning rate for each channel.
    pub rate: Option<T>,
    pub erase: Option<T>,
    /// Multiplies the result, last of all.
    pub gate: Option<T>,
}

impl<T> Streams<T> {
    pub fn new(q: T, k: T, v: T, log_decay: T) -> Self {
        Self { q, k, v, log_decay, rate: None, erase: None, gate: None }
    }

    /// Those that are present, by name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &T)> {
        let Self { q, k, v, log_decay, rate, erase, gate } = self;
        let optional = [("rate", rate), ("erase", erase), ("gate", gate)];
        let present = optional.into_iter().filter_map(|(name, stream)| Some((name, stream.as_ref()?)));
        [("q", q), ("k", k), ("v", v), ("log_decay", log_decay)].into_iter().chain(present)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.named().map(|(_, stream)| stream)
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Streams<U> {
        let [q, k, v, log_decay] = [self.q, self.k, self.v, self.log_decay].map(&mut change);
        let [rate, erase, gate] = [self.rate, self.erase, self.gate].map(|stream| stream.map(&mut change));
        Streams { q, k, v, log_decay, rate, erase, gate }
    }
}
