//! `--model`: a forward pass as a table of cases, one for each op.
//!
//! The CPU runs the model once, and leaves each op's result in a file. A case is then one op on those inputs, so an
//! error shows in the op that makes it, and not in all that follow.

mod subgraph;

use crate::arguments::Arguments;
use crate::error::Result;
use pollster::block_on;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use weft_llm::LoadOptions;
use weft_llm::internals::check::{Case, GraphTest};
use weft_llm::internals::cpu::CpuBackend;
use weft_llm::internals::engine::load::default_context;
use weft_llm::internals::format::Tensor;
use weft_llm::internals::graph::*;
use weft_llm::internals::random::Random;
use weft_llm::internals::{locate, models};

/// The largest NMSE of a row. WGSL's sine needs this much.
const TOLERANCE: f64 = 1e-6;
/// The same for attention, when backends may round into the cache in different directions.
const ROUNDED_TOLERANCE: f64 = 1e-4;

#[derive(Clone)]
pub struct Replay {
    graph: Rc<Graph>,
    config: StateConfig,
    /// Every row is an output, so a value has the same rows in either space.
    steps: Vec<Batch>,
    folder: PathBuf,
}

impl Replay {
    /// Reads only the headers. Without `--model` there is none.
    pub fn open(arguments: &Arguments, folder: &Path) -> Result<Option<Self>> {
        let Some(name) = &arguments.model else { return Ok(None) };
        let options = LoadOptions::default();
        let architecture = models::build(&block_on(locate::locate(name, &options)?.open(&options))?.container)?;
        if architecture.graph.decoder_start.is_some() {
            return Err("--model takes models of text, and this is one of speech".into());
        }
        // A prompt takes the kernels for many rows, and the token after it those for one.
        let rows: &[u32] = if architecture.graph.is_encoder() { &[arguments.tokens] } else { &[arguments.tokens, 1] };
        let length = rows.iter().sum::<u32>();
        let context = default_context(&architecture);
        if length > context {
            return Err(format!("{length} tokens do not fit the model's context of {context}; lower --tokens").into());
        }
        let graph = architecture.graph;
        let pages = length.div_ceil(PAGE_ROWS);
        let config = StateConfig { kv: arguments.kv.into(), pages, ring_pages: pages, slots: 1, state_slots: 2 };
        graph.check_kv_type(config.kv)?;
        let steps = seeded_steps(rows, pages, graph.vocabulary());
        Ok(Some(Self { graph: Rc::new(graph), config, steps, folder: folder.into() }))
    }

    fn file(&self, value: ValueId) -> PathBuf {
        self.folder.join(format!("node-{}.f32", value.0))
    }

    /// The cases can run once this has, in any process.
    pub fn record(&self) -> Result<()> {
        let mut cpu = block_on(CpuBackend::load(Graph::clone(&self.graph), self.config, |_| {}))?;
        let mut written = Ok(());
        for batch in &self.steps {
            cpu.logits_with_visitor(batch, &mut |earlier, output| {
                if written.is_ok() {
                    let file = File::options().create(true).append(true).open(self.file(ValueId(earlier.len())));
                    written = file.and_then(|mut file| file.write_all(bytemuck::cast_slice(output)));
                }
            })?;
        }
        Ok(written.map_err(|cause| format!("cannot keep the model's values in {:?}: {cause}", self.folder))?)
    }

    /// A table with the value's row for each position.
    fn recorded(&self, value: ValueId) -> weft_llm::Result<Tensor> {
        let rows = self.steps.iter().map(|batch| batch.rows.len() as u64).sum();
        // A file that has gone is refused as one that is cut short.
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(&fs::read(self.file(value)).unwrap_or_default());
        Tensor::from_values(&[self.graph[value].shape.width.into(), rows], &values)
    }

    /// In the order of the pass. Each is named by the last weight that the pass has read, which tells its layer.
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        let mut last_weight = "";
        for (at, node) in self.graph.nodes.iter().enumerate() {
            let Some((op, weight)) = describe(&node.op) else { continue };
            last_weight = weight.map_or(last_weight, |weight| &self.graph.weights[weight.0].name);
            let name = format!("node {at} {} {last_weight}", if weight.is_some() { "with" } else { "after" });
            let replay = self.clone();
            cases.push(Case { op, name, build: Box::new(move || replay.test_of(ValueId(at))) });
        }
        cases
    }

    fn test_of(&self, node: ValueId) -> weft_llm::Result<GraphTest> {
        let graph = subgraph::of(&self.graph, node, &|value| self.recorded(value))?;
        let rounds = self.config.kv != KvType::F32 && matches!(self.graph[node].op, Op::Attention { .. });
        let tolerance = if rounds { ROUNDED_TOLERANCE } else { TOLERANCE };
        Ok(GraphTest::new(graph, self.config, self.steps.iter().cloned(), tolerance))
    }
}

fn seeded_steps(rows: &[u32], pages: u32, vocabulary: u32) -> Vec<Batch> {
    let mut random = Random::new(0);
    let mut start = 0;
    let step = |(number, &rows): (u32, &u32)| {
        let pages = Vec::from_iter(0..pages);
        let carry = Carry { from: number.checked_sub(1), to: number };
        let view = SequenceView { slot: 0, ring: pages.clone(), pages, carry };
        let mut batch = Batch { outputs: (0..rows).collect(), ..Batch::default() };
        batch.push_text(view, start, (0..rows).map(|_| Input::Token(random.below(vocabulary))));
        start += rows;
        batch
    };
    (0..).zip(rows).map(step).collect()
}

/// The op's name in the table of cases, and its main weight. Ops that only move values have no case, and those whose
/// results are not rows of numbers are part of the cases that read them.
fn describe(op: &Op) -> Option<(&'static str, Option<WeightId>)> {
    Some(match op {
        Op::Gather { table, .. } => ("gather", Some(*table)),
        Op::Norm { norm, .. } => ("norm", Some(norm.weight)),
        Op::MatMul { weight, .. } => ("matmul", Some(*weight)),
        Op::GroupedMatMul { weight, .. } => ("experts", Some(*weight)),
        Op::Convolve { convolution, .. } => ("convolve", Some(convolution.weight)),
        Op::Map(_) => ("map", None),
        Op::Rope { .. } => ("rope", None),
        Op::Attention { .. } => ("attention", None),
        Op::Route { .. } => ("route", None),
        Op::Sum { .. } | Op::Sinkhorn { .. } => ("streams", None),
        Op::Summarize { .. } => ("summarize", None),
        Op::Recurrence { recurrence, .. } => match recurrence.rule {
            Rule::Delta { .. } => ("gated_delta", None),
            Rule::Linear { .. } => ("gated_linear", None),
            Rule::Mamba2 { .. } => ("mamba2", None),
            Rule::Rwkv7 { .. } => ("rwkv7", None),
        },
        Op::Raw { .. } | Op::Slice { .. } | Op::SelectRows { .. } | Op::Concat(_) => return None,
        Op::Select { .. } | Op::Hash { .. } => return None,
    })
}
