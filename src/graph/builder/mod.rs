//! Builds a graph over a file's tensors, checking every shape.

mod attention;
mod experts;
mod recurrent;

use super::*;
use crate::error::{Result, bail, ensure};
use crate::format::Container;
use std::collections::BTreeSet;

/// The most values that one element-wise expression reads, which keeps a kernel within 8 storage buffers.
pub(super) const MAX_OPERANDS: usize = 3;
/// The same with those that are spread, where all slices of a value count as one.
const MAX_SOURCES: usize = 4;

#[derive(Default)]
pub struct Builder<'a> {
    /// Without one, weights can only be added by hand.
    container: Option<&'a Container>,
    nodes: Vec<Node>,
    weights: Vec<Weight>,
    states: Vec<State>,
    /// Those on the way to the last, which [`Self::finish_as`] names.
    pub outputs: Vec<(Output, ValueId)>,
    decoder_start: Option<ValueId>,
}

impl<'a> Builder<'a> {
    pub fn new(container: &'a Container) -> Self {
        Self { container: Some(container), ..Self::default() }
    }

    pub fn find(&self, name: &str) -> Option<&'a Tensor> {
        self.container?.tensors.get(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The tensor `name`, which must have these columns, and these rows if they are given.
    pub fn tensor(&self, name: &str, columns: u32, rows: Option<u32>) -> Result<&'a Tensor> {
        let Some(tensor) = self.find(name) else { bail!(InvalidModel, "tensor {name} is missing") };
        let rows = rows.unwrap_or(tensor.rows());
        ensure!(
            (tensor.columns(), tensor.rows()) == (columns, rows),
            InvalidModel,
            "tensor {name} has shape {:?}, but the model's settings call for [{columns}, {rows}]",
            tensor.shape
        );
        Ok(tensor)
    }

    /// That tensor, as a weight.
    pub fn weight(&mut self, name: &str, columns: u32, rows: Option<u32>) -> Result<WeightId> {
        let tensor = self.tensor(name, columns, rows)?;
        let known = self.weights.iter().position(|weight| weight.name == name);
        Ok(known.map_or_else(|| self.add_weight(name, tensor.clone()), WeightId))
    }

    /// A weight that is not looked up in the file. One that is made from a tensor of the file takes its name.
    pub fn add_weight(&mut self, name: &str, tensor: Tensor) -> WeightId {
        self.weights.push(Weight { name: name.to_owned(), tensor, picked: None });
        WeightId(self.weights.len() - 1)
    }

    /// A vector of ones, or several as a matrix.
    pub fn ones(&mut self, columns: u32, rows: u32) -> Result<WeightId> {
        let name = format!("{rows} by {columns} ones");
        if let Some(known) = self.weights.iter().position(|weight| weight.name == name) {
            return Ok(WeightId(known));
        }
        let ones = Tensor::from_values(&[columns.into(), rows.into()], &vec![1.0; columns as usize * rows as usize])?;
        Ok(self.add_weight(&name, ones))
    }

    /// These rows of the matrix `name`, in this order.
    pub fn picked_weight(
        &mut self,
        name: &str,
        [columns, all]: [u32; 2],
        rows: impl Iterator<Item = u32>,
    ) -> Result<WeightId> {
        let tensor = self.tensor(name, columns, Some(all))?;
        let rows = Vec::from_iter(rows);
        let weight = self.add_weight(name, tensor.pick_rows(rows.iter().copied())?);
        self.weights[weight.0].picked = Some(rows.into());
        Ok(weight)
    }

    pub fn vector(&mut self, name: &str, length: u32) -> Result<WeightId> {
        self.weight(name, length, Some(1))
    }

    pub fn optional_vector(&mut self, name: &str, length: u32) -> Result<Option<WeightId>> {
        self.has(name).then(|| self.vector(name, length)).transpose()
    }

    /// Makes reading this vector fail if it is all zeros, as the part of a file that was never downloaded is.
    pub fn expect_values(&mut self, vector: WeightId) {
        self.weights[vector.0].tensor.refuses_zeros = true;
    }

    pub fn weight_names(&self) -> impl Iterator<Item = &str> {
        self.weights.iter().map(|weight| weight.name.as_str())
    }

    pub fn rows(&self, weight: WeightId) -> u32 {
        self.weights[weight.0].tensor.rows()
    }

    pub fn width(&self, x: ValueId) -> u32 {
        self.shape(x).width
    }

    fn shape(&self, x: ValueId) -> Shape {
        self.nodes[x.0].shape
    }

    pub fn columns(&self, weight: WeightId) -> u32 {
        self.weights[weight.0].tensor.columns()
    }

    fn push(&mut self, op: Op, shape: Shape) -> ValueId {
        self.nodes.push(Node { op, shape });
        ValueId(self.nodes.len() - 1)
    }

    pub fn gather(&mut self, table: WeightId, index: GatherIndex) -> ValueId {
        self.scaled_gather(table, index, 1.0)
    }

    pub fn scaled_gather(&mut self, table: WeightId, index: GatherIndex, scale: f32) -> ValueId {
        let width = self.columns(table).saturating_mul(index.list().map_or(1, |list| self.width(list)));
        self.push(Op::Gather { table, index, scale }, Shape { space: Space::Tokens, width })
    }

    /// Columns of the raw rows, for a graph that takes no other kind.
    pub fn raw(&mut self, column: u32, width: u32) -> ValueId {
        self.push(Op::Raw { x: None, column, adds: false }, Shape { space: Space::Tokens, width })
    }

    /// `x`, which nothing else may read, with columns of the raw rows in place of its own or added to them.
    pub fn splice(&mut self, x: ValueId, column: u32, adds: bool) -> Result<ValueId> {
        ensure!(self.shape(x).space == Space::Tokens, InvalidModel, "raw rows enter after rows were selected");
        Ok(self.push(Op::Raw { x: Some(x), column, adds }, self.shape(x)))
    }

    /// Values that nothing else reads, side by side.
    pub fn concat(&mut self, parts: Vec<ValueId>) -> ValueId {
        let shape = Shape { width: parts.iter().map(|part| self.width(*part)).sum(), ..self.shape(parts[0]) };
        self.push(Op::Concat(parts), shape)
    }

    pub fn norm(&mut self, x: ValueId, norm: Norm) -> Result<ValueId> {
        let fits = [Some(norm.weight), norm.bias].into_iter().flatten().all(|vector| self.columns(vector) == norm.size);
        ensure!(fits && self.width(x).is_multiple_of(norm.size), InvalidModel, "a norm does not fit its input");
        ensure!(norm.epsilon >= 0.0, InvalidModel, "a norm's epsilon is negative");
        Ok(self.push(Op::Norm { x, norm }, self.shape(x)))
    }

    pub fn matmul(&mut self, x: ValueId, weight: WeightId) -> Result<ValueId> {
        let name = &self.weights[weight.0].name;
        ensure!(self.columns(weight) == self.width(x), InvalidModel, "tensor {name} does not fit its input");
        Ok(self.push(Op::MatMul { x, weight }, Shape { width: self.rows(weight), ..self.shape(x) }))
    }

    pub fn map(&mut self, expr: Expr) -> Result<ValueId> {
        let whole =
            expr.leaves().into_iter().find_map(|leaf| if let Expr::Value(id) = leaf { Some(*id) } else { None });
        let Some(whole) = whole else { bail!(InvalidModel, "an expression has no width") };
        self.map_to(expr, self.width(whole))
    }

    /// `x` as an operand of a wider expression, with each of its columns taken `each` times over.
    pub fn spread(&self, x: ValueId, each: u32) -> Expr {
        Expr::Spread { value: x, each, width: self.width(x) }
    }

    /// [`Self::map`] for an expression whose values may all be spread.
    pub fn map_to(&mut self, expr: Expr, width: u32) -> Result<ValueId> {
        let source = |mut value: ValueId| {
            while let Op::Slice { x, .. } = self.nodes[value.0].op {
                value = x;
            }
            value
        };
        let values = expr.values();
        let leaves = expr.leaves();
        let whole = BTreeSet::from_iter(values.iter().filter(|&&value| leaves.contains(&&value.into())));
        let sources = BTreeSet::from_iter(values.iter().copied().map(source));
        let is_small = whole.len() <= MAX_OPERANDS && (1..=MAX_SOURCES).contains(&sources.len());
        ensure!(is_small, InvalidModel, "an expression reads 1 to 3 values");
        let shape = Shape { width, ..self.shape(values[0]) };
        let fits = expr.leaves().into_iter().all(|leaf| match leaf {
            Expr::Value(id) => self.shape(*id) == shape,
            Expr::Spread { value, each, .. } => {
                self.shape(*value).space == shape.space && width.is_multiple_of(each.saturating_mul(self.width(*value)))
            }
            Expr::Lookup { value, each, table } => {
                let runs = self.shape(*value);
                let is_whole = self.columns(*table).is_multiple_of(*each);
                runs.space == shape.space && width.div_ceil(*each) <= runs.width && is_whole
            }
            Expr::Vector(parts) => parts.iter().map(|part| self.columns(*part)).sum::<u32>() == shape.width,
            Expr::Constant(constant) => constant.is_finite(),
            _ => false,
        });
        ensure!(fits, InvalidModel, "the operands of an element-wise op differ in shape");
        Ok(self.push(Op::Map(expr), shape))
    }

    /// Adds up the `count` slices of `x`.
    pub fn sum(&mut self, x: ValueId, count: u32) -> Result<ValueId> {
        ensure!(count > 0 && self.width(x).is_multiple_of(count), InvalidModel, "a sum does not fit its input");
        Ok(self.push(Op::Sum { x }, Shape { width: self.width(x) / count, ..self.shape(x) }))
    }

    pub fn sinkhorn(&mut self, x: ValueId, iterations: u32, epsilon: f32) -> Result<ValueId> {
        ensure!(self.width(x) == 16, Unsupported, "Sinkhorn mixing is for four streams");
        ensure!(
            (1..=1000).contains(&iterations),
            Unsupported,
            "Sinkhorn mixing has 1 to 1000 iterations, not {iterations}"
        );
        Ok(self.push(Op::Sinkhorn { x, iterations, epsilon }, self.shape(x)))
    }

    pub fn slice(&mut self, x: ValueId, offset: u32, width: u32) -> Result<ValueId> {
        ensure!(offset.saturating_add(width) <= self.width(x), InvalidModel, "a slice lies outside its input");
        Ok(self.push(Op::Slice { x, offset }, Shape { width, ..self.shape(x) }))
    }

    pub fn rope(&mut self, x: ValueId, rope: &Rope) -> Result<ValueId> {
        ensure!(
            self.width(x).is_multiple_of(rope.head_size) && rope.offset + 2 * rope.pairs() <= rope.head_size,
            InvalidModel,
            "RoPE over {} channels does not fit heads of {}",
            2 * rope.pairs(),
            rope.head_size
        );
        Ok(self.push(Op::Rope { x, rope: rope.clone() }, self.shape(x)))
    }

    fn declare(&mut self, state: State) -> StateId {
        self.states.push(state);
        StateId(self.states.len() - 1)
    }

    /// `x` on the output rows alone.
    pub fn select_rows(&mut self, x: ValueId) -> ValueId {
        match self.shape(x) {
            Shape { space: Space::Outputs, .. } => x,
            Shape { width, .. } => self.push_selection(x, false, width),
        }
    }

    /// Each output row and those after it, `count` in all, side by side.
    pub fn merge_rows(&mut self, x: ValueId, count: u32) -> ValueId {
        self.push_selection(x, false, count * self.width(x))
    }

    /// For each output row, the mean of its [`Row::pooled`] rows.
    pub fn pool_rows(&mut self, x: ValueId) -> ValueId {
        self.push_selection(x, true, self.width(x))
    }

    fn push_selection(&mut self, x: ValueId, averages: bool, width: u32) -> ValueId {
        self.push(Op::SelectRows { x, averages }, Shape { space: Space::Outputs, width })
    }

    /// The op that made `x`, once more. What reads the copy is not fused with what reads `x`.
    pub fn recomputed(&mut self, x: ValueId) -> ValueId {
        self.push(self.nodes[x.0].op.clone(), self.shape(x))
    }

    /// Ends the encoder of an encoder-decoder. No later op may read its values.
    pub fn start_decoder(&mut self) {
        self.decoder_start = Some(ValueId(self.nodes.len()));
    }

    pub fn finish(self, logits: ValueId) -> Graph {
        self.finish_as(Output::Logits, logits)
    }

    pub fn finish_as(mut self, name: Output, output: ValueId) -> Graph {
        let output = self.select_rows(output);
        self.outputs.push((name, output));
        let Self { nodes, weights, states, outputs, decoder_start, .. } = self;
        Graph { nodes, weights, states, outputs, fetched: None, decoder_start }
    }
}
