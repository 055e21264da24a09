//! Runs the unfused graph. With exact precision, it is all in f32 and the specification of every op. It is also the
//! fallback without a GPU.

mod attention;
mod buffers;
mod cache;
mod convolve;
mod experts;
#[cfg_attr(target_feature = "simd128", path = "exponentials_wasm.rs")]
mod exponentials;
mod gather;
#[cfg_attr(target_feature = "simd128", path = "loops_wasm.rs")]
mod loops;
mod lora;
mod map;
mod math;
mod matmul;
mod norm;
mod recurrence;
mod rope;
pub mod sample;
mod select;
mod simd;
mod state;
mod streams;
mod summarize;
mod weights;

use crate::error::Result;
use crate::graph::{
    Batch, Draw, Graph, Input, Lora, Node, Op, Precision, Space, StateConfig, TokenMask, TokenRecord, ValueId,
    caches_of, lifetimes,
};
use crate::platform::{Threads, with_threads};
use attention::AttentionOp;
use gather::Inputs;
use lora::LoadedLora;
use state::States;
use std::collections::VecDeque;
use weights::Weights;

#[cfg(target_feature = "simd128")]
pub use simd::wasm::IS_RELAXED;

/// Is given the results of the nodes so far, and then that of the next node, which it may replace.
pub type Visitor<'a> = dyn FnMut(&[Vec<f32>], &mut Vec<f32>) + 'a;

pub struct CpuBackend {
    pub graph: Graph,
    loaded_lora: Option<LoadedLora>,
    /// By node, the values that no later node reads.
    dead_after: Vec<Vec<ValueId>>,
    weights: Weights,
    pub states: States,
    slots: Vec<Slot>,
    sampled: VecDeque<Vec<Option<u32>>>,
    _threads: Threads,
}

#[derive(Clone, Default)]
struct Slot {
    last_token: u32,
    records: Vec<TokenRecord>,
}

impl CpuBackend {
    /// `loaded` is told the bytes of each piece of weights read.
    pub async fn load(graph: Graph, config: StateConfig, loaded: impl FnMut(u64)) -> Result<Self> {
        graph.check_kv_type(config.kv)?;
        let threads = Threads::shared();
        let weights = Weights::load(&graph, loaded).await?;
        Ok(Self {
            states: States::new(&graph.states, config),
            dead_after: lifetimes::of_graph(&graph),
            slots: vec![Slot::default(); config.slots as usize],
            sampled: VecDeque::new(),
            loaded_lora: None,
            _threads: threads,
            weights,
            graph,
        })
    }

    /// After a failure, the LoRA is as it was.
    pub async fn set_lora(&mut self, lora: Option<&Lora>) -> Result<()> {
        self.loaded_lora = match lora {
            Some(lora) => Some(LoadedLora::load(lora).await?),
            None => None,
        };
        Ok(())
    }

    pub fn scale_lora(&mut self, scale: f32) {
        if let Some(loaded) = &mut self.loaded_lora {
            loaded.lora.scale = scale;
        }
    }

    fn output_width(&self) -> usize {
        self.graph.output_width(None) as usize
    }

    /// Whether the batch's activations are rounded to 8 bits.
    pub fn rounds(&self, batch: &Batch) -> bool {
        batch.precision == Precision::Fast && self.graph.is_quantized()
    }

    /// The logits of the batch's output rows.
    pub fn logits(&mut self, batch: &Batch) -> Result<Vec<f32>> {
        with_threads(|| self.logits_with_visitor(batch, &mut |_, _| {}))
    }

    /// The same, on the calling thread, to which a vendor's GPU context may be bound.
    pub fn logits_with_visitor(&mut self, batch: &Batch, visit: &mut Visitor) -> Result<Vec<f32>> {
        self.states.reserve(batch)?;
        let tokens: Vec<u32> = batch
            .rows
            .iter()
            .map(|row| match row.input {
                Input::Token(token) => token,
                Input::Raw(_) => 0,
                Input::Sampled => self.slots[batch.sequence_of(row).slot as usize].last_token,
            })
            .collect();
        let Self { graph, dead_after, weights, states, loaded_lora, .. } = self;
        let spans = batch.spans();
        let inputs = Inputs { batch, tokens, raw_width: graph.raw_width() as usize };
        let result = graph.output(batch.output);
        let vocabulary = graph.output_width(None) as usize;
        let first = batch.output.map_or(0, |_| graph.half_of(result).start);
        let mut values: Vec<Vec<f32>> = vec![Vec::new(); first];
        for (Node { op, shape }, dead) in graph.nodes[first..=result.0].iter().zip(&dead_after[first..]) {
            let rows = batch.rows_in(shape.space).len();
            let width = shape.width as usize;
            let value = |x: ValueId| &values[x.0][..];
            let rows_of = |x: &ValueId| values[x.0].chunks_exact(graph[*x].shape.width as usize);
            let mut output = match op {
                Op::Gather { table, index, scale } => inputs.gather(weights.matrix(*table), *index, *scale, &values),
                Op::Hash { ngrams, state } => inputs.hash(ngrams, states.slot_state(*state)),
                Op::Raw { x, column, adds } => inputs.raw(x.map(|x| &values[x.0][..]), width, *column, *adds),
                Op::Norm { x, norm } => norm::norm(&values[x.0], norm, weights),
                Op::MatMul { x, weight } if shape.space == Space::Outputs => {
                    let product = if width == vocabulary { matmul::logits } else { matmul::in_two_parts };
                    product(&values[x.0], weights.matrix(*weight), batch.precision)
                }
                Op::MatMul { x, weight } => matmul::matmul(&values[x.0], weights.matrix(*weight), batch.precision),
                Op::Map(expr) => map::map(expr, [rows, width], &values, weights),
                Op::Slice { x, offset } => {
                    rows_of(x).flat_map(|row| &row[*offset as usize..][..width]).copied().collect()
                }
                Op::Rope { x, rope } => rope::rope(&values[x.0], rope, batch, *shape, weights),
                Op::Attention { parts, attention } if attention.heads == 0 => {
                    parts.iter().for_each(|part| states.store(part.map(value), batch));
                    vec![0.0; rows]
                }
                Op::Attention { parts, attention } => {
                    let parts = Vec::from_iter(parts.iter().map(|part| part.map(value)));
                    for part in &parts {
                        states.store(*part, batch);
                    }
                    let caches = caches_of(&parts).into_iter().map(|cache| states.pages(cache)).collect();
                    let sinks = attention.sinks.map(|sinks| weights.vector(sinks));
                    let flags = attention.mask.map(|mask| value(mask.flags));
                    let biases = attention.bias.map_or(&[][..], |bias| weights.vector(bias.table));
                    AttentionOp { attention, caches, sinks, flags, biases }.run(&parts, batch, shape.space)
                }
                Op::Select { heads, weights, keep } => {
                    states.store(heads.map(value), batch);
                    let q = heads.q.map(value).unwrap_or_default();
                    select::select(q, weights.map(value), *keep, states.pages(heads.cache), batch)
                }
                Op::Route { logits, chosen, routing } => {
                    let experts = graph[*logits].shape.width as usize;
                    experts::route(value(*logits), experts, chosen.map(value), routing, weights)
                }
                Op::GroupedMatMul { x, weight, groups } => {
                    let routes = groups.routes.map(value);
                    experts::grouped_matmul(value(*x), rows, weights.matrix(*weight), groups, routes, batch.precision)
                }
                Op::Sum { x } => streams::sum(value(*x), graph[*x].shape.width as usize, width),
                Op::Sinkhorn { x, iterations, epsilon } => streams::sinkhorn(value(*x), *iterations, *epsilon),
                Op::Summarize { x, gates, summary } => {
                    let gates = gates.map(value).zip(summary.bias.map(|bias| weights.vector(bias)));
                    summarize::summarize(value(*x), gates, summary, batch, states.slot_state(summary.state))
                }
                Op::Convolve { x, convolution } => {
                    let taps = weights.vector(convolution.weight);
                    let history = states.slot_state(convolution.history);
                    convolve::convolve(&values[x.0], convolution, taps, &spans, history)
                }
                Op::Recurrence { streams, recurrence, state } => {
                    let streams = streams.map(|x| (&values[x.0][..], graph[x].shape.width as usize));
                    recurrence::recur(&streams, recurrence, weights, &spans, states.slot_state(*state))
                }
                Op::SelectRows { x, averages: true } => streams::pool(value(*x), width, batch),
                Op::SelectRows { x, averages: false } => {
                    let row = |&row: &u32| &values[x.0][row as usize * graph[*x].shape.width as usize..][..width];
                    batch.outputs.iter().flat_map(row).copied().collect()
                }
                Op::Concat(parts) => {
                    let mut joined = Vec::with_capacity(rows * width);
                    for row in 0..rows {
                        for part in parts {
                            joined.extend_from_slice(rows_of(part).nth(row).unwrap_or_default());
                        }
                    }
                    joined
                }
            };
            if let Some(lora) = loaded_lora {
                lora.add(op, &inputs, &values, &mut output);
            }
            visit(&values, &mut output);
            values.push(output);
            for value in dead {
                values[value.0] = Vec::new();
            }
        }
        Ok(values.swap_remove(result.0))
    }

    /// Runs the batch and draws a token for each output row.
    pub fn submit(&mut self, batch: &Batch, draws: &[Draw], masks: &[TokenMask]) -> Result<()> {
        let logits = self.logits(batch)?;
        let rows = logits.chunks_exact(self.output_width());
        let tokens = rows.zip(draws).map(|(logits, draw)| {
            let slot = &mut self.slots[draw.slot as usize];
            let mask = masks.iter().find(|mask| mask.slot == draw.slot).map_or(&[][..], |mask| &mask.words);
            let token = sample::sample(logits, draw, &mut slot.records, mask);
            slot.last_token = token.unwrap_or(0);
            token
        });
        if !draws.is_empty() {
            self.sampled.push_back(tokens.collect());
        }
        Ok(())
    }

    /// The tokens of the oldest step that drew any. `None` stands for a row with a non-finite logit.
    pub fn take_tokens(&mut self) -> Vec<Option<u32>> {
        self.sampled.pop_front().unwrap_or_default()
    }

    pub fn discard_tokens(&mut self) {
        self.sampled.clear();
    }

    pub fn set_records(&mut self, slot: u32, records: &[TokenRecord]) {
        self.slots[slot as usize].records = records.to_vec();
    }
}
