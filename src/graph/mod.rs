//! A model as typed ops on `[rows, width]` values, with no word of any backend.

mod attention;
mod batch;
mod builder;
mod experts;
mod expr;
pub mod fuse;
pub mod lifetimes;
mod lora;
mod ngrams;
mod op;
mod recurrence;
mod sampling;
mod state;

pub use attention::{Attention, Cache, Heads, Mask, PAGE_ROWS, Pool, Reach, RelativeBias, Values, caches_of};
pub use batch::{Batch, Carry, Input, NO_PAGE, Precision, Row, SequenceView, Span};
pub use builder::Builder;
pub use experts::{Groups, Routing, Scoring};
pub use expr::{Binary, Expr, MAX_EXPONENT, Unary};
pub use lora::{Delta, Lora};
pub use ngrams::{NGramHead, NGrams};
pub use op::{GatherIndex, Growth, LongRope, Norm, NormKind, Op, Pairing, Rope};
pub use recurrence::{Convolution, HeadOrder, L2_NORM_EPSILON, Recurrence, Rule, Streams, Summary};
pub use sampling::{BANNED, Draw, MASKED, SamplingRule, TokenMask, TokenRecord};
pub use state::{KvType, MAX_STEP_ROWS, State, StateConfig, StateSize};

use crate::error::{Result, bail};
use crate::format::Tensor;
use std::ops::{Index, Range};
use std::sync::Arc;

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
    /// If it is some rows of the file's tensor: which.
    pub picked: Option<Arc<[u32]>>,
}

/// The name of a value that a graph can give for each output row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    Logits,
    /// The last hidden state, after any layers that are only for embeddings. An encoder's is pooled.
    Hidden,
    /// What a reranker's head gives.
    Scores,
    /// The rows that an encoder of media gives to a language model.
    Features,
    /// Those of the heads of cross-attention that follow the speech in time, side by side.
    AlignmentKeys,
    AlignmentQueries,
}

#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub weights: Vec<Weight>,
    pub states: Vec<State>,
    /// Values of the output rows that a step can ask for. They share the nodes and weights that lead to them, and the
    /// last one ends the graph.
    pub outputs: Vec<(Output, ValueId)>,
    /// The table that gathers by [`GatherIndex::Fetched`] stand for.
    pub fetched: Option<Tensor>,
    /// In an encoder-decoder, the first node of the decoder. A step that names its output runs only that output's half,
    /// and the halves meet in the caches of cross-attention.
    pub decoder_start: Option<ValueId>,
}

impl Graph {
    /// How many tokens it takes.
    pub fn vocabulary(&self) -> u32 {
        let rows = self.nodes.iter().filter_map(|node| match node.op {
            Op::Gather { table, index: GatherIndex::Token, .. } => Some(self[table].rows()),
            _ => None,
        });
        rows.min().unwrap_or(0)
    }

    pub fn has_output(&self, name: Output) -> bool {
        self.outputs.iter().any(|(own, _)| *own == name)
    }

    /// The value of this output. Without a name, that of the last.
    pub fn output(&self, name: Option<Output>) -> ValueId {
        let found = self.outputs.iter().rfind(|(own, _)| name.is_none_or(|name| name == *own));
        found.expect("a step asks only for an output that its graph has").1
    }

    /// The numbers of the values in the same half as this one.
    pub fn half_of(&self, value: ValueId) -> Range<usize> {
        match self.decoder_start {
            Some(start) if value < start => 0..start.0,
            start => start.map_or(0, |start| start.0)..usize::MAX,
        }
    }

    /// How many rows the encoder of an encoder-decoder has.
    pub fn encoder_rows(&self) -> Option<u32> {
        self.states.iter().find_map(|state| state.cache()?.reach.encoder_rows())
    }

    /// Whether the rows of a picture must share a step.
    pub fn sees_whole_pictures(&self) -> bool {
        let sees = |node: &Node| matches!(node.op, Op::Attention { attention, .. } if attention.sees_whole_pictures);
        self.nodes.iter().any(sees)
    }

    /// The columns of a raw row.
    pub fn raw_width(&self) -> u32 {
        let end = |node: &Node| match node.op {
            Op::Raw { column, .. } => column + node.shape.width,
            Op::Gather { index: GatherIndex::Weighted(column), .. } => column + 2,
            _ => 0,
        };
        self.nodes.iter().map(end).max().unwrap_or(0)
    }

    /// Whether each sequence must be whole in its batch.
    pub fn is_encoder(&self) -> bool {
        self.states.iter().any(|state| state.cache().is_some_and(|cache| cache.reach.is_bidirectional()))
    }

    /// The most tokens of a sequence whose rows are not [`Row::is_long`].
    pub fn short_length(&self) -> usize {
        let long =
            self.nodes.iter().find_map(|node| if let Op::Rope { rope, .. } = &node.op { rope.long } else { None });
        long.map_or(usize::MAX, |long| long.short_length as usize)
    }

    pub fn cache(&self, id: StateId) -> Cache {
        self.states[id.0].cache().expect("the builder only lets attention name a cache")
    }

    /// What numbers the rows of its large table, if tokens do not.
    pub fn ngrams(&self) -> Option<&NGrams> {
        self.nodes.iter().find_map(|node| if let Op::Hash { ngrams, .. } = &node.op { Some(ngrams) } else { None })
    }

    /// Refuses a cache type whose blocks do not fit the heads.
    pub fn check_kv_type(&self, kv: KvType) -> Result<()> {
        let block = kv.dtype().block_values() as u32;
        let parts = self.nodes.iter().flat_map(|node| match &node.op {
            Op::Attention { parts, .. } => &parts[..],
            Op::Select { heads, .. } => std::slice::from_ref(heads),
            _ => &[],
        });
        match parts.map(|part| part.size).find(|size| !size.is_multiple_of(block)) {
            Some(size) => bail!(Unsupported, "a q8_0 cache needs heads of a multiple of {block} channels, not {size}"),
            None => Ok(()),
        }
    }

    /// Leaves a table that is only gathered from in its file. Its weight becomes room for the rows of one step.
    pub fn fetch_on_demand(&mut self, wanted: WeightId) -> Result<()> {
        let rows = MAX_STEP_ROWS * self.ngrams().map_or(1, |ngrams| ngrams.heads.len() as u32);
        let own = &mut self.weights[wanted.0].tensor;
        let zeros = Arc::new(vec![0; rows as usize * own.row_bytes()]);
        let room = Tensor::new(own.dtype, &[own.columns().into(), rows.into()], zeros, 0)?;
        self.fetched = Some(std::mem::replace(own, room));
        for node in &mut self.nodes {
            if let Op::Gather { table, index, .. } = &mut node.op
                && *table == wanted
            {
                *index = GatherIndex::Fetched;
            }
        }
        Ok(())
    }

    pub fn add_weight(&mut self, name: &str, tensor: Tensor) -> WeightId {
        self.weights.push(Weight { name: name.into(), tensor, picked: None });
        WeightId(self.weights.len() - 1)
    }

    pub fn output_width(&self, name: Option<Output>) -> u32 {
        self[self.output(name)].shape.width
    }

    pub fn is_quantized(&self) -> bool {
        self.weights.iter().any(|weight| weight.tensor.dtype.block_values() > 1)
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
