//! What fusion makes: stages, and the places of their values.

use crate::graph::*;

/// The most matrices that one projection joins.
pub const MAX_JOINED: usize = 4;
/// The most buffers that a stage's feeds read, which keeps its kernels within 8 storage buffers.
pub const MAX_FEED_HOMES: usize = 4;

#[derive(Clone, Debug)]
pub enum Stage {
    Gather { table: WeightId, index: GatherIndex, scale: f32 },
    Raw { x: Option<ValueId>, column: u32, adds: bool },
    Norm { x: ValueId, norm: Norm, epilogue: Expr },
    Project(Projection),
    Map(Expr),
    Rope { x: ValueId, rope: Rope },
    Attention { q: HeadInput, stored: Option<Box<[HeadInput; 2]>>, attention: Attention },
    Convolve(Feed),
    Recurrence { feeds: Box<Streams<Feed>>, recurrence: Recurrence, state: StateId },
    SelectRows { x: ValueId },
}

/// A value that a kernel computes as it needs it.
#[derive(Clone, Debug)]
pub struct Feed {
    /// A convolution and its input. Its result is product 0 of `expr`.
    pub convolved: Option<(Expr, Convolution)>,
    pub expr: Expr,
    pub width: u32,
}

impl Feed {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.convolved.iter().map(|(input, _)| input).chain([&self.expr])
    }

    pub fn values(&self) -> Vec<ValueId> {
        self.exprs().flat_map(Expr::values).collect()
    }
}

/// Matrices applied to one input, with what comes just before and after.
#[derive(Clone, Debug)]
pub struct Projection {
    pub x: ValueId,
    /// An RMS norm of the whole row, applied first.
    pub norm: Option<Norm>,
    pub weights: Vec<WeightId>,
    /// Paired: two matrices give products 0 and 1 of each column. Otherwise their columns stand side by side.
    pub paired: bool,
    pub epilogue: Expr,
}

/// Queries, keys or values, with what is still to be done to each head.
#[derive(Clone, Debug)]
pub struct HeadInput {
    pub x: ValueId,
    pub norm: Option<Norm>,
    pub rope: Option<Rope>,
}

impl Stage {
    pub fn inputs(&self) -> Vec<ValueId> {
        match self {
            Self::Gather { .. } => Vec::new(),
            Self::Raw { x, .. } => x.iter().copied().collect(),
            Self::Norm { x, epilogue, .. } => [vec![*x], epilogue.values()].concat(),
            Self::Rope { x, .. } | Self::SelectRows { x } => vec![*x],
            Self::Project(projection) => [vec![projection.x], projection.epilogue.values()].concat(),
            Self::Map(expr) => expr.values(),
            Self::Attention { .. } => self.heads().into_iter().map(|head| head.x).collect(),
            Self::Convolve(_) | Self::Recurrence { .. } => self.feeds().into_iter().flat_map(Feed::values).collect(),
        }
    }

    /// Queries, then keys and values if it stores any.
    pub fn heads(&self) -> Vec<&HeadInput> {
        match self {
            Self::Attention { q, stored, .. } => {
                [q].into_iter().chain(stored.iter().flat_map(|kv| kv.iter())).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn feeds(&self) -> Vec<&Feed> {
        match self {
            Self::Convolve(feed) => vec![feed],
            Self::Recurrence { feeds, .. } => feeds.iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// Where a value's columns are found: within the value `home`, which has a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub home: ValueId,
    pub offset: u32,
    pub shape: Shape,
}

/// Stages in running order: gathers, the rest of the token rows, then the output rows.
#[derive(Clone, Debug)]
pub struct Program {
    pub stages: Vec<(ValueId, Stage)>,
    /// By value. Joins add values that the graph does not have.
    pub places: Vec<Place>,
    pub output: ValueId,
}

impl Program {
    pub fn place(&self, value: ValueId) -> Place {
        self.places[value.0]
    }

    /// The stages that end in the graph's last hidden state.
    pub fn until_hidden(&self, graph: &Graph) -> Self {
        let Some((hidden, &Op::Norm { x, norm })) = graph.hidden.map(|hidden| (hidden, &graph[hidden].op)) else {
            return self.clone();
        };
        let last = self.stages.iter().rposition(|(made, _)| self.place(*made).home == self.place(x).home);
        let mut stages = self.stages[..last.map_or(0, |last| last + 1)].to_vec();
        stages.push((hidden, Stage::Norm { x, norm, epilogue: Expr::Product(0) }));
        Self { stages, places: self.places.clone(), output: hidden }
    }

    pub(super) fn put_in_order(&mut self) {
        let places = &self.places;
        self.stages.sort_by_key(|(made, stage)| {
            (places[made.0].shape.space == Space::Outputs, !matches!(stage, Stage::Gather { .. }))
        });
    }
}
