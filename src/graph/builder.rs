//! Builds a graph over a file's tensors, checking every shape.

use super::*;
use crate::error::{Result, bail, ensure};
use crate::format::Container;

/// What the attention kernels can hold in 16 KiB of workgroup memory.
const MAX_HEAD_SIZE: u32 = 512;
/// What the recurrence kernels can hold in registers and workgroup memory.
const MAX_RECURRENT_HEAD_SIZE: u32 = 128;
const MAX_TAPS: u32 = 16;
/// The most values that one element-wise expression reads, which keeps a kernel within 8 storage buffers.
pub(super) const MAX_OPERANDS: usize = 3;

#[derive(Default)]
pub struct Builder<'a> {
    /// Without one, weights can only be added by hand.
    container: Option<&'a Container>,
    nodes: Vec<Node>,
    weights: Vec<Weight>,
    states: Vec<State>,
    /// See [`Graph::hidden`].
    pub hidden: Option<ValueId>,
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

    /// These rows of the matrix `name`, in this order.
    pub fn picked_weight(
        &mut self,
        name: &str,
        [columns, all]: [u32; 2],
        rows: impl Iterator<Item = u32>,
    ) -> Result<WeightId> {
        let (tensor, rows) = (self.tensor(name, columns, Some(all))?, Vec::from_iter(rows));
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

    fn columns(&self, weight: WeightId) -> u32 {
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
        self.push(Op::Gather { table, index, scale }, Shape { space: Space::Tokens, width: self.columns(table) })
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
        let mut values = expr.values();
        values.sort();
        values.dedup();
        ensure!((1..=MAX_OPERANDS).contains(&values.len()), InvalidModel, "an expression reads 1 to 3 values");
        let shape = self.shape(values[0]);
        let fits = expr.leaves().into_iter().all(|leaf| match leaf {
            Expr::Value(id) => self.shape(*id) == shape,
            Expr::Vector(parts) => parts.iter().map(|part| self.columns(*part)).sum::<u32>() == shape.width,
            Expr::Constant(constant) => constant.is_finite(),
            _ => false,
        });
        ensure!(fits, InvalidModel, "the operands of an element-wise op differ in shape");
        Ok(self.push(Op::Map(expr), shape))
    }

    pub fn slice(&mut self, x: ValueId, offset: u32, width: u32) -> Result<ValueId> {
        ensure!(offset.saturating_add(width) <= self.width(x), InvalidModel, "a slice lies outside its input");
        Ok(self.push(Op::Slice { x, offset }, Shape { width, ..self.shape(x) }))
    }

    pub fn rope(&mut self, x: ValueId, rope: &Rope) -> Result<ValueId> {
        ensure!(
            self.width(x).is_multiple_of(rope.head_size) && 2 * rope.pairs() <= rope.head_size,
            InvalidModel,
            "RoPE over {} channels does not fit heads of {}",
            2 * rope.pairs(),
            rope.head_size
        );
        Ok(self.push(Op::Rope { x, rope: rope.clone() }, self.shape(x)))
    }

    /// Declares a key-value cache and attends over it.
    pub fn attention(&mut self, [q, k, v]: [ValueId; 3], head_size: u32, scale: f32, reach: Reach) -> Result<ValueId> {
        ensure!(head_size <= MAX_HEAD_SIZE, Unsupported, "heads of {head_size} are over the limit of {MAX_HEAD_SIZE}");
        let whole = |x| self.shape(x).space == Space::Tokens && self.width(x).is_multiple_of(head_size);
        ensure!(whole(q) && whole(k) && self.shape(k) == self.shape(v), InvalidModel, "attention inputs do not fit");
        let state = State::KeyValue { heads: self.width(k) / head_size, head_size, reach };
        // No later step needs the keys of a whole sequence, so such layers take turns in one cache.
        let shared = self.states.iter().position(|known| reach == Reach::Whole && *known == state);
        let cache = shared.map_or_else(|| self.declare(state), StateId);
        self.attend(q, Some([k, v]), head_size, scale, cache)
    }

    /// Attends over the last cache that was declared with this reach.
    pub fn shared_attention(&mut self, q: ValueId, head_size: u32, scale: f32, reach: Reach) -> Result<ValueId> {
        let Some(cache) = self.states.iter().rposition(|state| state.reach() == Some(reach)) else {
            bail!(InvalidModel, "a layer shares keys and values, but no layer of its kind comes before it");
        };
        self.attend(q, None, head_size, scale, StateId(cache))
    }

    fn attend(
        &mut self,
        q: ValueId,
        stored: Option<[ValueId; 2]>,
        size: u32,
        scale: f32,
        cache: StateId,
    ) -> Result<ValueId> {
        let State::KeyValue { heads: kv_heads, head_size, reach } = self.states[cache.0] else { unreachable!() };
        let heads = self.width(q) / head_size;
        ensure!(size == head_size, InvalidModel, "heads of {size} cannot share key heads of {head_size}");
        ensure!(heads.is_multiple_of(kv_heads), InvalidModel, "{heads} heads cannot share {kv_heads} key heads");
        let attention = Attention { heads, kv_heads, head_size, scale, cache, reach };
        Ok(self.push(Op::Attention { q, stored, attention }, self.shape(q)))
    }

    /// Declares a history and convolves over it. `weight` is laid out as [`Convolution`] says.
    pub fn convolve(&mut self, x: ValueId, weight: WeightId, taps: u32) -> Result<ValueId> {
        ensure!((2..=MAX_TAPS).contains(&taps), Unsupported, "a convolution has 2 to {MAX_TAPS} taps, not {taps}");
        let (Shape { space, width: channels }, length) = (self.shape(x), self.columns(weight));
        let fits = space == Space::Tokens && self.rows(weight) == 1 && length.is_multiple_of(taps * channels);
        ensure!(fits, InvalidModel, "tensor {} does not fit its input", self.weights[weight.0].name);
        let history = self.declare(State::History { rows: taps - 1, width: channels });
        let convolution = Convolution { taps, channels, weight, history };
        Ok(self.push(Op::Convolve { x, convolution }, Shape { space, width: length / taps }))
    }

    /// Declares a matrix for each head and runs the recurrence over them.
    pub fn recur(&mut self, streams: Streams<ValueId>, recurrence: Recurrence) -> Result<ValueId> {
        let Recurrence { rule, heads, head_size, norm, .. } = recurrence;
        ensure!(
            (4..=MAX_RECURRENT_HEAD_SIZE).contains(&head_size) && head_size.is_multiple_of(4),
            Unsupported,
            "recurrent heads have a multiple of 4 channels, up to {MAX_RECURRENT_HEAD_SIZE}, not {head_size}"
        );
        ensure!((1..=4096).contains(&heads), Unsupported, "a recurrence has 1 to 4096 heads, not {heads}");
        let (width, widths) = (recurrence.width(), streams.map(|x| self.width(x)));
        let shared = |own: u32| own > 0 && own.is_multiple_of(head_size) && width.is_multiple_of(own);
        ensure!(
            [widths.q, widths.k, widths.v].into_iter().all(shared),
            InvalidModel,
            "{heads} recurrent heads cannot share {} key heads and {} value heads",
            widths.k / head_size,
            widths.v / head_size
        );
        let fits_rule = match (rule, widths.rate, widths.erase) {
            (Rule::Delta { epsilon }, Some(rate), None) => {
                epsilon > 0.0 && rate == heads && [heads, width].contains(&widths.log_decay)
            }
            (Rule::Linear { .. }, None, None) => widths.log_decay == width,
            (Rule::Rwkv7 { bonus }, Some(rate), Some(erase)) => {
                [rate, erase, widths.log_decay, bonus.map_or(width, |bonus| self.columns(bonus))] == [width; 4]
            }
            _ => false,
        };
        let fits_norm = norm.is_none_or(|Norm { size, epsilon, weight, bias, .. }| {
            let lengths = [weight, bias.unwrap_or(weight)].map(|vector| self.columns(vector));
            size == head_size && epsilon >= 0.0 && (lengths == [size; 2] || lengths == [width; 2])
        });
        let on_tokens = streams.iter().all(|x| self.shape(*x).space == Space::Tokens);
        let fits = fits_rule && fits_norm && on_tokens && widths.gate.is_none_or(|gate| gate == width);
        ensure!(fits, InvalidModel, "the inputs of a recurrence do not fit");
        let state = self.declare(State::Matrices { heads, head_size });
        Ok(self.push(Op::Recurrence { streams, recurrence, state }, Shape { space: Space::Tokens, width }))
    }

    fn declare(&mut self, state: State) -> StateId {
        self.states.push(state);
        StateId(self.states.len() - 1)
    }

    /// `x` on the output rows alone.
    pub fn select_rows(&mut self, x: ValueId) -> ValueId {
        match self.shape(x) {
            Shape { space: Space::Outputs, .. } => x,
            Shape { width, .. } => self.push(Op::SelectRows { x }, Shape { space: Space::Outputs, width }),
        }
    }

    /// Each output row and those after it, `count` in all, side by side.
    pub fn merge_rows(&mut self, x: ValueId, count: u32) -> ValueId {
        self.push(Op::SelectRows { x }, Shape { space: Space::Outputs, width: count * self.width(x) })
    }

    pub fn finish(mut self, output: ValueId) -> Graph {
        let output = self.select_rows(output);
        Graph {
            nodes: self.nodes,
            weights: self.weights,
            states: self.states,
            output,
            hidden: self.hidden,
            fetched: None,
        }
    }
}
