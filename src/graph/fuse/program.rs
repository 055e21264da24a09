//! What fusion makes: stages, and the places of their values.

use crate::graph::*;

/// The most matrices that one projection joins.
pub const MAX_JOINED: usize = 4;
/// The most buffers that a stage's feeds read, which keeps its kernels within 8 storage buffers.
pub const MAX_FEED_HOMES: usize = 4;

#[derive(Clone, Debug)]
pub enum Stage {
    Gather {
        table: WeightId,
        index: GatherIndex,
        scale: f32,
    },
    Raw {
        x: Option<ValueId>,
        column: u32,
        adds: bool,
    },
    Norm {
        x: ValueId,
        norm: Norm,
        epilogue: Expr,
    },
    Project(Projection),
    Map(Expr),
    Rope {
        x: ValueId,
        rope: Rope,
    },
    /// `term` is as wide as the sum's input, and the sum is product 0 of the epilogue.
    Sum {
        term: Expr,
        count: u32,
        epilogue: Expr,
    },
    Attention {
        parts: Vec<Heads<HeadInput>>,
        attention: Attention,
    },
    Select {
        heads: Box<Heads<HeadInput>>,
        weights: Option<ValueId>,
        keep: u32,
    },
    /// An op that nothing fuses with: [`Op::Route`], [`Op::Sinkhorn`], [`Op::Summarize`] or [`Op::Hash`].
    Unfused(Op),
    Convolve(Feed),
    Recurrence {
        feeds: Box<Streams<Feed>>,
        recurrence: Recurrence,
        state: StateId,
    },
    SelectRows {
        x: ValueId,
        averages: bool,
    },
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
    pub groups: Option<Groups>,
}

impl Projection {
    pub fn bare(x: ValueId, weight: WeightId, groups: Option<Groups>) -> Self {
        Self { x, norm: None, weights: vec![weight], paired: false, epilogue: Expr::Product(0), groups }
    }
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
            Self::Gather { index, .. } => index.list().into_iter().collect(),
            Self::Unfused(op) => op.inputs(),
            Self::Sum { term, epilogue, .. } => [term.values(), epilogue.values()].concat(),
            Self::Raw { x, .. } => x.iter().copied().collect(),
            Self::Norm { x, epilogue, .. } => [vec![*x], epilogue.values()].concat(),
            Self::Rope { x, .. } | Self::SelectRows { x, .. } => vec![*x],
            Self::Project(Projection { x, epilogue, groups, .. }) => {
                [*x].into_iter().chain(epilogue.values()).chain(groups.and_then(|groups| groups.routes)).collect()
            }
            Self::Map(expr) => expr.values(),
            Self::Attention { attention, .. } => {
                self.heads().map(|head| head.x).chain(attention.mask.map(|mask| mask.flags)).collect()
            }
            Self::Select { weights, .. } => self.heads().map(|head| head.x).chain(*weights).collect(),
            Self::Convolve(_) | Self::Recurrence { .. } => self.feeds().into_iter().flat_map(Feed::values).collect(),
        }
    }

    /// What it stages for its caches.
    pub fn parts(&self) -> &[Heads<HeadInput>] {
        match self {
            Self::Attention { parts, .. } => parts,
            Self::Select { heads, .. } => std::slice::from_ref(heads),
            _ => &[],
        }
    }

    pub fn heads(&self) -> impl Iterator<Item = &HeadInput> {
        self.parts().iter().flat_map(Heads::iter)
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

    /// The stages that end in one of the graph's outputs.
    pub fn until(&self, graph: &Graph, output: ValueId) -> Self {
        // A norm has moved into the projection after it.
        let (x, norm) = if let Op::Norm { x, norm } = graph[output].op { (x, Some(norm)) } else { (output, None) };
        let last = self.stages.iter().rposition(|(result, _)| self.place(*result).home == self.place(x).home);
        let mut stages = self.stages[..last.map_or(0, |last| last + 1)].to_vec();
        stages.extend(norm.map(|norm| (output, Stage::Norm { x, norm, epilogue: Expr::Product(0) })));

        let half = graph.half_of(output);
        // Joined projections make a value that is no node.
        let node_of = |(result, stage): &(ValueId, Stage)| match stage {
            Stage::Project(projection) => projection.x,
            _ => *result,
        };
        stages.retain(|stage| half.contains(&node_of(stage).0));
        // Rows may be selected for another output alone.
        let read = stages.iter().flat_map(|(_, stage)| stage.inputs()).chain([output]);
        let homes = Vec::from_iter(read.map(|value| self.place(value).home));
        stages.retain(|(result, stage)| {
            !matches!(stage, Stage::SelectRows { .. }) || homes.contains(&self.place(*result).home)
        });
        Self { stages, places: self.places.clone(), output }
    }

    pub(super) fn sort_stages(&mut self) {
        let places = &self.places;
        self.stages.sort_by_key(|(result, stage)| {
            let is_on_outputs = places[result.0].shape.space == Space::Outputs;
            let reads_tokens = matches!(stage, Stage::Gather { .. } | Stage::Unfused(Op::Hash { .. }));
            (is_on_outputs, !reads_tokens)
        });
    }
}
