//! Fusion: turns a graph into fewer, larger stages. Any family gets it without asking.

mod lora;
mod program;
mod recurrent;

pub use lora::apply_lora;
pub use program::*;

use super::builder::MAX_OPERANDS;
use super::*;

pub fn fuse(graph: &Graph) -> Program {
    let mut pass = Pass::new(graph);
    let passes: [fn(&mut Pass, usize); 12] = [
        Pass::inline_maps,
        Pass::fold_terms,
        Pass::fold_into_sum,
        Pass::fold_convolved,
        Pass::fold_into_convolution,
        Pass::fold_feeds,
        Pass::fold_epilogue,
        Pass::fold_into_norm,
        Pass::join,
        Pass::fold_norm,
        Pass::fold_heads,
        Pass::pack_feeds,
    ];
    for rewrite in passes {
        for at in 0..graph.nodes.len() {
            rewrite(&mut pass, at);
        }
    }
    pass.finish()
}

struct Pass {
    /// By node: its stage and the value that the stage makes. Empty once folded into another.
    stages: Vec<Option<(ValueId, Stage)>>,
    places: Vec<Place>,
    /// How often each value is read.
    reads: Vec<usize>,
    output: ValueId,
}

impl Pass {
    fn new(graph: &Graph) -> Self {
        let reads = vec![0; graph.nodes.len()];
        let mut pass = Self { stages: Vec::new(), places: Vec::new(), reads, output: graph.output(None) };
        pass.reads[graph.output(None).0] += 1;
        for (at, Node { op, shape }) in graph.nodes.iter().enumerate() {
            for input in op.inputs() {
                pass.reads[input.0] += 1;
            }
            let mut place = Place { home: ValueId(at), offset: 0, shape: *shape };
            let head = |x| HeadInput { x, norm: None, rope: None };
            let stage = match op.clone() {
                Op::Gather { table, index, scale } => Some(Stage::Gather { table, index, scale }),
                Op::Raw { x, column, adds } => {
                    place.home = x.unwrap_or(place.home);
                    Some(Stage::Raw { x, column, adds })
                }
                Op::Norm { x, norm } => Some(Stage::Norm { x, norm, epilogue: Expr::Product(0) }),
                Op::MatMul { x, weight } => Some(Stage::Project(Projection::bare(x, weight, None))),
                Op::GroupedMatMul { x, weight, groups } => {
                    Some(Stage::Project(Projection::bare(x, weight, Some(groups))))
                }
                Op::Sum { x } => Some(Stage::Sum {
                    term: x.into(),
                    count: graph[x].shape.width / shape.width,
                    epilogue: Expr::Product(0),
                }),
                op @ (Op::Route { .. } | Op::Sinkhorn { .. } | Op::Summarize { .. } | Op::Hash { .. }) => {
                    Some(Stage::Unfused(op))
                }
                Op::Map(expr) => {
                    // What is spread must stay a value of its own, as if something else read it too.
                    for leaf in expr.leaves() {
                        if let Expr::Spread { value, .. } | Expr::Lookup { value, .. } = leaf {
                            pass.reads[value.0] += 1;
                        }
                    }
                    Some(Stage::Map(expr))
                }
                Op::Rope { x, rope } => Some(Stage::Rope { x, rope }),
                Op::Attention { parts, attention } => {
                    Some(Stage::Attention { parts: parts.into_iter().map(|part| part.map(head)).collect(), attention })
                }
                Op::Select { heads, weights, keep } => {
                    Some(Stage::Select { heads: heads.map(head).into(), weights, keep })
                }
                Op::Convolve { x, convolution } => {
                    let convolved = Some((x.into(), convolution));
                    Some(Stage::Convolve(Feed { convolved, expr: Expr::Product(0), width: shape.width }))
                }
                Op::Recurrence { streams, recurrence, state } => {
                    let feeds = streams.map(|x| Feed { convolved: None, expr: x.into(), width: graph[x].shape.width });
                    Some(Stage::Recurrence { feeds: Box::new(feeds), recurrence, state })
                }
                Op::SelectRows { x, averages } => Some(Stage::SelectRows { x, averages }),
                Op::Concat(parts) => {
                    let mut offset = 0;
                    for part in parts {
                        pass.places[part.0].home = place.home;
                        pass.places[part.0].offset = offset;
                        offset += graph[part].shape.width;
                    }
                    None
                }
                Op::Slice { x, offset } => {
                    place.home = x;
                    place.offset = offset;
                    None
                }
            };
            pass.places.push(place);
            pass.stages.push(stage.map(|stage| (ValueId(at), stage)));
        }
        pass
    }

    fn stage(&self, at: usize) -> Option<&Stage> {
        self.stages[at].as_ref().map(|(_, stage)| stage)
    }

    fn replace(&mut self, at: usize, stage: Stage) {
        self.stages[at] = self.stages[at].take().map(|(result, _)| (result, stage));
    }

    /// The stage that makes `value`, if only one reader needs it.
    fn single_use_producer(&self, value: ValueId) -> Option<&Stage> {
        self.stage(value.0).filter(|_| self.reads[value.0] == 1)
    }

    /// Chains of element-wise ops become one expression.
    fn inline_maps(&mut self, at: usize) {
        let Some(Stage::Map(mut expr)) = self.stage(at).cloned() else { return };
        for value in expr.values() {
            let Some(Stage::Map(inner)) = self.single_use_producer(value) else { continue };
            let merged = expr.substitute(value, inner);
            if merged.values().len() <= MAX_OPERANDS {
                expr = merged;
                self.stages[value.0] = None;
            }
        }
        self.replace(at, Stage::Map(expr));
    }

    /// A sum computes its own terms.
    fn fold_terms(&mut self, at: usize) {
        if let Some(Stage::Sum { term: Expr::Value(x), count, epilogue }) = self.stage(at).cloned()
            && let Some(Stage::Map(term)) = self.single_use_producer(x).cloned()
        {
            self.stages[x.0] = None;
            self.replace(at, Stage::Sum { term, count, epilogue });
        }
    }

    /// An expression becomes the epilogue of a sum that it reads.
    fn fold_into_sum(&mut self, at: usize) {
        let Some(Stage::Map(expr)) = self.stage(at).cloned() else { return };
        for value in expr.values() {
            if let Some(Stage::Sum { term, count, epilogue: Expr::Product(0) }) =
                self.single_use_producer(value).cloned()
                && term.values().len() + expr.values().len() <= 2 * MAX_OPERANDS
            {
                self.stages[value.0] = None;
                let epilogue = expr.substitute(value, &Expr::Product(0));
                return self.replace(at, Stage::Sum { term, count, epilogue });
            }
        }
    }

    /// An expression becomes the epilogue of a product that it reads, or of two products of one input.
    fn fold_epilogue(&mut self, at: usize) {
        let Some(Stage::Map(expr)) = self.stage(at) else { return };
        let bare_product = |value| match self.single_use_producer(value) {
            Some(Stage::Project(bare)) if bare.epilogue == Expr::Product(0) => Some((value, bare.clone())),
            _ => None,
        };
        let mut products: Vec<_> = expr.values().into_iter().filter_map(bare_product).collect();
        let Some(&(_, Projection { x, groups, .. })) = products.last() else { return };
        products.retain(|(_, projection)| projection.x == x && projection.groups == groups);
        products.truncate(2);
        let mut epilogue = expr.clone();
        for (slot, (value, _)) in products.iter().enumerate() {
            epilogue = epilogue.substitute(*value, &Expr::Product(slot));
            self.stages[value.0] = None;
        }
        self.reads[x.0] -= products.len() - 1;
        let weights = products.iter().map(|(_, projection)| projection.weights[0]).collect();
        let paired = products.len() == 2;
        self.replace(at, Stage::Project(Projection { x, norm: None, weights, paired, epilogue, groups }));
    }

    /// An expression becomes the epilogue of a norm that it reads.
    fn fold_into_norm(&mut self, at: usize) {
        let Some(Stage::Map(expr)) = self.stage(at).cloned() else { return };
        for value in expr.values() {
            if let Some(&Stage::Norm { x, norm, epilogue: Expr::Product(0) }) = self.single_use_producer(value) {
                self.stages[value.0] = None;
                return self.replace(at, Stage::Norm { x, norm, epilogue: expr.substitute(value, &Expr::Product(0)) });
            }
        }
    }

    /// Later projections of the same input join this one, and their results become slices of its result.
    fn join(&mut self, at: usize) {
        let Some(Stage::Project(mut joined)) = self.stage(at).cloned() else { return };
        let mut members = vec![at];
        for later in at + 1..self.stages.len() {
            if let Some(Stage::Project(other)) = self.stage(later)
                && (other.x == joined.x && !other.paired && !joined.paired && members.len() < MAX_JOINED)
                && (other.groups.is_none() && joined.groups.is_none())
                && let Some(epilogue) = joined.epilogue.beside(&other.epilogue)
            {
                joined.weights.extend(&other.weights);
                joined.epilogue = epilogue;
                members.push(later);
            }
        }
        if members.len() == 1 {
            return;
        }
        let home = ValueId(self.places.len());
        let mut width = 0;
        for &member in &members {
            self.places[member].home = home;
            self.places[member].offset = width;
            width += self.places[member].shape.width;
            self.stages[member] = None;
        }
        self.places.push(Place { home, offset: 0, shape: Shape { width, ..self.places[at].shape } });
        self.reads[joined.x.0] -= members.len() - 1;
        self.stages[at] = Some((home, Stage::Project(joined)));
    }

    /// Removes and returns the unbiased RMS norm over `size` columns that makes `value`.
    fn take_rms_norm(&mut self, value: ValueId, size: u32) -> (ValueId, Option<Norm>) {
        match self.single_use_producer(value) {
            Some(&Stage::Norm { x, norm, epilogue: Expr::Product(0) })
                if norm.kind == NormKind::Rms && norm.size == size && norm.bias.is_none() =>
            {
                self.stages[value.0] = None;
                (x, Some(norm))
            }
            _ => (value, None),
        }
    }

    fn fold_norm(&mut self, at: usize) {
        let Some(Stage::Project(projection @ Projection { groups: None, .. })) = self.stage(at).cloned() else {
            return;
        };
        let (x, norm) = self.take_rms_norm(projection.x, self.places[projection.x.0].shape.width);
        self.replace(at, Stage::Project(Projection { x, norm, ..projection }));
    }

    /// Head norms and RoPE happen as queries are staged and keys are cached.
    fn fold_heads(&mut self, at: usize) {
        let stage = match self.stage(at).cloned() {
            Some(Stage::Attention { parts, attention }) => Stage::Attention {
                parts: parts.into_iter().map(|part| self.take_norm_and_rope(part)).collect(),
                attention,
            },
            Some(Stage::Select { heads, weights, keep }) => {
                Stage::Select { heads: self.take_norm_and_rope(*heads).into(), weights, keep }
            }
            _ => return,
        };
        self.replace(at, stage);
    }

    fn take_norm_and_rope(&mut self, heads: Heads<HeadInput>) -> Heads<HeadInput> {
        let size = heads.size;
        heads.map(|HeadInput { x: value, .. }| {
            let (x, rope) = match self.single_use_producer(value).cloned() {
                Some(Stage::Rope { x, rope }) if rope.head_size == size => {
                    self.stages[value.0] = None;
                    (x, Some(rope))
                }
                _ => (value, None),
            };
            let (x, norm) = self.take_rms_norm(x, size);
            HeadInput { x, norm, rope }
        })
    }

    /// The same place, within the outermost value that holds it.
    fn resolve(&self, mut place: Place) -> Place {
        while self.places[place.home.0].home != place.home {
            let outer = self.places[place.home.0];
            place.home = outer.home;
            place.offset += outer.offset;
        }
        place
    }

    fn finish(self) -> Program {
        let places: Vec<_> = self.places.iter().map(|place| self.resolve(*place)).collect();
        let mut program = Program { stages: self.stages.into_iter().flatten().collect(), places, output: self.output };
        program.sort_stages();
        program
    }
}
