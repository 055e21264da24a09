//! One op of a graph as a graph of its own, whose inputs are gathered from tables.

use std::collections::{BTreeSet, HashMap};
use weft_llm::Result;
use weft_llm::internals::format::Tensor;
use weft_llm::internals::graph::*;

/// `recorded` gives the table of a value, with a row for each position.
pub fn of(whole: &Graph, node: ValueId, recorded: &dyn Fn(ValueId) -> Result<Tensor>) -> Result<Graph> {
    let graph = Graph::default();
    let mut subgraph = SubgraphBuilder { whole, graph, values: HashMap::new(), states: HashMap::new() };
    let mut computed = BTreeSet::new();
    add_with_dependencies(whole, node, &mut computed);
    let inputs = BTreeSet::from_iter(computed.iter().flat_map(|value| whole[*value].op.inputs()));
    for &input in inputs.difference(&computed) {
        let table = subgraph.graph.add_weight("recorded", recorded(input)?);
        let gather = Op::Gather { table, index: GatherIndex::Position, scale: 1.0 };
        let shape = whole[input].shape;
        let rows = subgraph.push(gather, Shape { space: Space::Tokens, ..shape });
        let rows = if shape.space == Space::Outputs { subgraph.outputs_of(rows) } else { rows };
        subgraph.values.insert(input, rows);
    }
    for value in computed {
        let mut op = whole[value].op.clone();
        subgraph.renumber(&mut op);
        let output = subgraph.push(op, whole[value].shape);
        subgraph.values.insert(value, output);
    }
    let output = subgraph.outputs_of(subgraph.values[&node]);
    subgraph.graph.outputs = vec![(Output::Hidden, output)];
    Ok(subgraph.graph)
}

/// Some ops cannot run alone. An indexer's flags and a hash's integers fit no table, and attention may read a cache
/// that an earlier op fills. Slices stay, so that those of one value still take one binding.
fn add_with_dependencies(whole: &Graph, node: ValueId, computed: &mut BTreeSet<ValueId>) {
    computed.insert(node);
    let parts_of = |value: ValueId| if let Op::Attention { parts, .. } = &whole[value].op { &parts[..] } else { &[] };
    let inputs = whole[node].op.inputs();
    let caches = caches_of(parts_of(node));
    for earlier in (0..node.0).map(ValueId) {
        let fills_cache = parts_of(earlier).iter().any(|part| part.k.is_some() && caches.contains(&part.cache));
        let stays = matches!(whole[earlier].op, Op::Select { .. } | Op::Hash { .. } | Op::Slice { .. });
        if fills_cache || (stays && inputs.contains(&earlier)) {
            add_with_dependencies(whole, earlier, computed);
        }
    }
}

struct SubgraphBuilder<'a> {
    whole: &'a Graph,
    graph: Graph,
    /// From the numbers of the whole graph to those of this one.
    values: HashMap<ValueId, ValueId>,
    states: HashMap<StateId, StateId>,
}

impl SubgraphBuilder<'_> {
    fn push(&mut self, op: Op, shape: Shape) -> ValueId {
        self.graph.nodes.push(Node { op, shape });
        ValueId(self.graph.nodes.len() - 1)
    }

    fn outputs_of(&mut self, x: ValueId) -> ValueId {
        match self.graph[x].shape {
            Shape { space: Space::Outputs, .. } => x,
            Shape { width, .. } => {
                self.push(Op::SelectRows { x, averages: false }, Shape { space: Space::Outputs, width })
            }
        }
    }

    fn values<'a>(&self, values: impl IntoIterator<Item = &'a mut ValueId>) {
        values.into_iter().for_each(|value| *value = self.values[value]);
    }

    fn weights<'a>(&mut self, weights: impl IntoIterator<Item = &'a mut WeightId>) {
        for weight in weights {
            self.graph.weights.push(self.whole.weights[weight.0].clone());
            *weight = WeightId(self.graph.weights.len() - 1);
        }
    }

    fn state(&mut self, state: &mut StateId) {
        *state = *self.states.entry(*state).or_insert_with(|| {
            self.graph.states.push(self.whole.states[state.0]);
            StateId(self.graph.states.len() - 1)
        });
    }

    fn norm(&mut self, norm: &mut Norm) {
        self.weights([&mut norm.weight].into_iter().chain(&mut norm.bias));
    }

    fn heads(&mut self, heads: &mut Heads<ValueId>) {
        *heads = heads.map(|value| self.values[&value]);
        self.state(&mut heads.cache);
    }

    fn expression(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Value(value) | Expr::Spread { value, .. } => self.values([value]),
            Expr::Lookup { value, table, .. } => {
                self.values([value]);
                self.weights([table]);
            }
            Expr::Vector(vectors) => self.weights(vectors),
            Expr::Unary(_, inner) => self.expression(inner),
            Expr::Binary(_, left, right) => {
                self.expression(left);
                self.expression(right);
            }
            Expr::Constant(_) | Expr::Product(_) => {}
        }
    }

    /// Brings in the op's weights and states.
    fn renumber(&mut self, op: &mut Op) {
        match op {
            Op::Gather { table, index, .. } => {
                self.weights([table]);
                if let GatherIndex::Listed(list) = index {
                    self.values([list]);
                }
            }
            Op::Raw { x, .. } => self.values(x),
            Op::Slice { x, .. } | Op::Sum { x } | Op::Sinkhorn { x, .. } | Op::SelectRows { x, .. } => self.values([x]),
            Op::Concat(parts) => self.values(parts),
            Op::Map(expr) => self.expression(expr),
            Op::Hash { state, .. } => self.state(state),
            Op::Norm { x, norm } => {
                self.values([x]);
                self.norm(norm);
            }
            Op::MatMul { x, weight } => {
                self.values([x]);
                self.weights([weight]);
            }
            Op::GroupedMatMul { x, weight, groups } => {
                self.values([x].into_iter().chain(&mut groups.routes));
                self.weights([weight]);
            }
            Op::Route { logits, chosen, routing } => {
                self.values([logits].into_iter().chain(chosen));
                self.weights(routing.factors.iter_mut().chain(&mut routing.bias));
            }
            Op::Rope { x, rope } => {
                self.values([x]);
                self.weights(rope.divisors.iter_mut().chain(rope.long.as_mut().map(|long| &mut long.divisors)));
            }
            Op::Attention { parts, attention } => {
                parts.iter_mut().for_each(|part| self.heads(part));
                self.values(attention.mask.as_mut().map(|mask| &mut mask.flags));
                self.weights(attention.sinks.iter_mut().chain(attention.bias.as_mut().map(|bias| &mut bias.table)));
            }
            Op::Select { heads, weights, .. } => {
                self.heads(heads);
                self.values(weights);
            }
            Op::Summarize { x, gates, summary } => {
                self.values([x].into_iter().chain(gates));
                self.weights(&mut summary.bias);
                self.state(&mut summary.state);
            }
            Op::Convolve { x, convolution } => {
                self.values([x]);
                self.weights([&mut convolution.weight]);
                self.state(&mut convolution.history);
            }
            Op::Recurrence { streams, recurrence, state } => {
                *streams = streams.map(|value| self.values[&value]);
                if let Some(norm) = &mut recurrence.norm {
                    self.norm(norm);
                }
                match &mut recurrence.rule {
                    Rule::Rwkv7 { bonus } => self.weights(bonus),
                    Rule::Mamba2 { skip, .. } => self.weights([skip]),
                    Rule::Delta { .. } | Rule::Linear { .. } => {}
                }
                self.state(state);
            }
        }
    }
}
