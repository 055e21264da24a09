//! A model as typed ops on `[rows, width]` values, with no word of any backend.

mod batch;
mod builder;
mod expr;
pub mod fuse;
pub mod lifetimes;
mod op;
mod recurrence;
mod sampling;
mod state;

pub use batch::{Batch, Carry, Input, Row, SequenceView, Span};
pub use builder::Builder;
pub use expr::{Binary, Expr, MAX_EXPONENT, Unary};
pub use op::{Attention, GatherIndex, Norm, NormKind, Op, Pairing, Rope};
pub use recurrence::{Convolution, HeadOrder, LEAST_SQUARES, Recurrence, Rule, Streams};
pub use sampling::{BANNED, Draw, SamplingRule, TokenRecord};
pub use state::{KvType, PAGE_ROWS, State, StateConfig, StateSize};

use crate::format::Tensor;
use std::ops::Index;

/// The result of one node. Nodes are in an order in which they can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WeightId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StateId(pub usize);

/// What the rows of a value stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Every row of the batch.
    Tokens,
    /// The rows whose logits are wanted.
    Outputs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub space: Space,
    pub width: u32,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub shape: Shape,
}

#[derive(Clone)]
pub struct Weight {
    pub name: String,
    pub tensor: Tensor,
}

#[derive(Clone)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub weights: Vec<Weight>,
    pub states: Vec<State>,
    /// The logits: a value of the output rows.
    pub output: ValueId,
}

impl Graph {
    pub fn output_width(&self) -> u32 {
        self[self.output].shape.width
    }

    pub fn weight_bytes(&self) -> u64 {
        self.weights.iter().map(|weight| weight.tensor.bytes()).sum()
    }
}

impl Index<ValueId> for Graph {
    type Output = Node;

    fn index(&self, id: ValueId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Index<WeightId> for Graph {
    type Output = Tensor;

    fn index(&self, id: WeightId) -> &Tensor {
        &self.weights[id.0].tensor
    }
}
