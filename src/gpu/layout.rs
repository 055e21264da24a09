//! Where a model's weights, constants and state lie in GPU buffers.

use super::choice::ProjectionKernel;
use super::pages::PageFormat;
use super::repack::UNIT_COLUMNS;
use super::shards::{self, Shard};
use super::slots::Slots;
use super::{AttentionPath, Capabilities, choice};
use crate::error::{Result, ensure};
use crate::format::codebooks::{self, Codebook};
use crate::graph::fuse::{self, Feed, HeadInput, MAX_FEED_HOMES, Program, Stage};
use crate::graph::*;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// The most rows in a step of an encoder. A grid has up to 65,535 workgroups a dimension.
const MAX_ENCODER_ROWS: u32 = 1 << 15;
/// Logits for many rows come in slices of about this size.
const LOGITS_SLICE_BYTES: u64 = 32 << 20;

/// One buffer of a layer's page pool.
#[derive(Clone, Debug)]
pub struct CacheShard {
    pub pages: Range<u32>,
    pub format: PageFormat,
}

impl CacheShard {
    pub fn bytes(&self) -> u64 {
        self.pages.len() as u64 * self.format.bytes()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Vector(Vec<WeightId>),
    Rope(Rope),
    /// Those of the IQ types. Kernels expect them first.
    Codebooks,
}

#[derive(Clone)]
pub struct Layout {
    pub graph: Graph,
    pub program: Program,
    pub capabilities: Capabilities,
    pub config: StateConfig,
    pub shards: Vec<Shard>,
    /// The shards of each list of joined or paired matrices. A tied embedding is found twice and stored once.
    shard_ranges: HashMap<(Vec<WeightId>, bool), Range<usize>>,
    /// Each with its offset in words.
    pub constants: Vec<(Constant, u32)>,
    pub constant_words: u32,
    pub caches: Vec<CacheShard>,
    /// By state, its shards.
    pub pools: Vec<Range<usize>>,
    pub slots: Slots,
    /// Checks and benchmarks change this, to force either form of a recurrence.
    pub chunked_from: u32,
    pub attention: AttentionPath,
    /// Checks set this, to run the arithmetic of a ballot of any width without subgroups.
    pub emulated_lanes: u32,
    /// Checks set this, to run a model's own kernel on a matrix of few rows.
    pub forced_projection: Option<ProjectionKernel>,
}

impl Layout {
    pub fn new(graph: Graph, capabilities: Capabilities, config: StateConfig) -> Result<Self> {
        graph.check_kv_type(config.kv)?;
        let mut program = fuse::fuse(&graph);
        let stages = program.stages.clone();
        for (made, stage) in &stages {
            if let Stage::Select { heads, .. } = stage {
                program.places[made.0].shape.width =
                    (config.pages * PAGE_ROWS).div_ceil(graph.cache(heads.cache).stride);
            }
        }
        let mut layout = Self {
            graph,
            program,
            capabilities,
            config,
            shards: Vec::new(),
            shard_ranges: HashMap::new(),
            constants: Vec::new(),
            constant_words: 0,
            caches: Vec::new(),
            pools: Vec::new(),
            slots: Slots::default(),
            chunked_from: choice::CHUNKED_FROM,
            attention: AttentionPath::Auto,
            emulated_lanes: 0,
            forced_projection: None,
        };
        if layout.graph.weights.iter().any(|weight| Codebook::of(weight.tensor.dtype).is_some()) {
            layout.add_constant(Constant::Codebooks);
        }
        for (_, stage) in &stages {
            layout.add_stage(stage)?;
        }
        for state in layout.graph.states.clone() {
            layout.add_pool(state)?;
        }
        let constant_bytes = 4 * u64::from(layout.constant_words);
        ensure!(
            constant_bytes <= capabilities.binding_bytes.max(Capabilities::BASELINE.binding_bytes),
            Unsupported,
            "the model's norms and biases, {constant_bytes} bytes, are too large for this GPU's bindings"
        );
        let largest = layout.slots.bytes(config.state_slots).into_iter().max().unwrap_or(0);
        ensure!(
            largest <= capabilities.binding_bytes,
            Unsupported,
            "a layer's recurrent state, {largest} bytes, is too large for this GPU's bindings"
        );
        Ok(layout)
    }

    /// The same, with the LoRA's matrices in further shards.
    pub fn with_lora(&self, lora: &Lora) -> Result<Self> {
        let mut layout = self.clone();
        fuse::apply_lora(&mut layout.graph, &mut layout.program, lora)?;
        for (_, stage) in &layout.program.stages.clone() {
            if matches!(stage, Stage::Gather { .. } | Stage::Project(_)) {
                layout.add_stage(stage)?;
            }
        }
        Ok(layout)
    }

    /// The shard that takes each step's rows of the table that stays in its file.
    pub fn fetched_shard(&self) -> Option<usize> {
        self.graph.fetched.as_ref()?;
        self.program.stages.iter().find_map(|(_, stage)| match stage {
            Stage::Gather { table, index: GatherIndex::Fetched, .. } => Some(self.table_shards(*table).start),
            _ => None,
        })
    }

    /// The indices in `shards` of these matrices.
    pub fn shards_of(&self, weights: &[WeightId], paired: bool) -> Range<usize> {
        self.shard_ranges[&(weights.to_vec(), paired)].clone()
    }

    /// The indices in `shards` of an embedding table.
    pub fn table_shards(&self, table: WeightId) -> Range<usize> {
        self.shards_of(&[table], false)
    }

    pub fn page_format(&self, cache: StateId) -> PageFormat {
        PageFormat { cache: self.graph.cache(cache), kv: self.config.kv }
    }

    pub fn constant(&self, constant: &Constant) -> Option<u32> {
        self.constants.iter().find(|(known, _)| known == constant).map(|(_, offset)| *offset)
    }

    pub fn weight_bytes(&self) -> u64 {
        self.shards.iter().map(|shard| shard.bytes).sum::<u64>() + 4 * u64::from(self.constant_words)
    }

    pub fn cache_bytes(&self) -> u64 {
        self.caches.iter().map(CacheShard::bytes).sum()
    }

    pub fn slot_bytes(&self) -> u64 {
        self.slots.bytes(self.config.state_slots).iter().sum()
    }

    pub fn record_bytes(&self) -> u64 {
        u64::from(self.graph.output_width(None)) * size_of::<TokenRecord>() as u64
    }

    pub fn mask_bytes(&self) -> u64 {
        4 * u64::from(self.graph.output_width(None).div_ceil(32))
    }

    /// The most output rows that one run of the head takes: a power of two.
    pub fn slice_rows(&self, output: Option<Output>) -> u32 {
        let width = self.graph.output_width(output);
        let rows = LOGITS_SLICE_BYTES.min(self.capabilities.binding_bytes) / (4 * u64::from(width));
        1 << (rows as u32).clamp(1, MAX_STEP_ROWS).ilog2()
    }

    /// The most token rows whose activations fit bindings: a power of two.
    pub fn step_rows(&self) -> u32 {
        let is_sliced = |shape: &Shape| shape.space == Space::Outputs && shape.width >= self.graph.output_width(None);
        let widths = self.program.places.iter().map(|place| place.shape).filter(|shape| !is_sliced(shape));
        let widest = widths.map(|shape| shape.width).fold(self.graph.raw_width().max(1), u32::max);
        let temporaries = self.program.stages.iter().map(|(_, stage)| match stage {
            Stage::Recurrence { recurrence, .. } => u64::from(choice::chunk_record_values(recurrence)),
            Stage::Attention { parts, attention: Attention { heads, mask, .. } } => {
                // Queries, or a partial result for each shard.
                let shards: usize = caches_of(parts).iter().map(|cache| self.pools[cache.0].len()).sum();
                let partials = u64::from(heads * (self.graph.cache(parts[0].cache).key_size + 8)) * shards as u64;
                partials.max(mask.map_or(0, |mask| 1 + u64::from(mask.bound.min(self.config.pages * PAGE_ROWS))))
            }
            _ => 0,
        });
        let fitting = self.capabilities.binding_bytes / (4 * temporaries.fold(widest.into(), u64::max));
        let limit = match self.graph.encoder_rows() {
            Some(rows) => rows.next_power_of_two().clamp(MAX_STEP_ROWS, MAX_ENCODER_ROWS),
            None if self.graph.is_encoder() => {
                (self.config.pages * PAGE_ROWS).next_power_of_two().min(MAX_ENCODER_ROWS)
            }
            None => MAX_STEP_ROWS,
        };
        let rows = fitting.min(limit.into()) as u32;
        1 << rows.max(1).ilog2()
    }

    fn add_stage(&mut self, stage: &Stage) -> Result<()> {
        match stage {
            Stage::Gather { table, .. } => self.add_shards(&[*table], false, None)?,
            Stage::Norm { norm, epilogue, .. } => {
                self.add_norm(norm);
                self.add_expr_vectors(epilogue);
            }
            Stage::Project(projection) => {
                self.add_shards(&projection.weights, projection.paired, projection.groups)?;
                if let Some(norm) = &projection.norm {
                    self.add_norm(norm);
                }
                self.add_expr_vectors(&projection.epilogue);
            }
            Stage::Map(expr) => self.add_expr_vectors(expr),
            Stage::Rope { rope, .. } => self.add_constant(Constant::Rope(rope.clone())),
            Stage::Sum { term, epilogue, .. } => {
                self.add_expr_vectors(term);
                self.add_expr_vectors(epilogue);
            }
            Stage::Unfused(Op::Route { routing, .. }) => {
                self.add_vector(routing.bias);
                self.add_vector(routing.factors.iter().copied());
            }
            Stage::Unfused(Op::Summarize { summary, .. }) => {
                self.add_vector(summary.bias);
                self.slots.add(&[summary.state], &self.graph.states);
            }
            Stage::Unfused(Op::Hash { state, .. }) => self.slots.add(&[*state], &self.graph.states),
            Stage::Attention { .. } | Stage::Select { .. } => {
                if let Stage::Attention { attention, .. } = stage {
                    self.add_vector(attention.sinks);
                    self.add_vector(attention.bias.map(|bias| bias.table));
                }
                for HeadInput { norm, rope, .. } in stage.heads() {
                    if let Some(norm) = norm {
                        self.add_norm(norm);
                    }
                    if let Some(rope) = rope {
                        self.add_constant(Constant::Rope(rope.clone()));
                    }
                }
            }
            Stage::Convolve(_) => self.add_feeds(stage, None)?,
            Stage::Recurrence { recurrence, state, .. } => {
                if let Some(norm) = &recurrence.norm {
                    self.add_norm(norm);
                }
                self.add_vector(recurrence.bypass());
                self.add_feeds(stage, Some(*state))?;
            }
            Stage::Raw { .. } | Stage::SelectRows { .. } | Stage::Unfused(_) => {}
        }
        Ok(())
    }

    fn add_feeds(&mut self, stage: &Stage, matrices: Option<StateId>) -> Result<()> {
        let homes: HashSet<_> = stage.inputs().into_iter().map(|value| self.program.place(value).home).collect();
        ensure!(homes.len() <= MAX_FEED_HOMES, Unsupported, "a recurrence reads more buffers than a kernel can bind");
        for expr in stage.feeds().into_iter().flat_map(Feed::exprs) {
            self.add_expr_vectors(expr);
        }
        let mut states = Vec::from_iter(matrices);
        for (_, convolution) in stage.feeds().into_iter().flat_map(|feed| &feed.convolved) {
            self.add_constant(Constant::Vector(vec![convolution.weight]));
            states.push(convolution.history);
        }
        self.slots.add(&states, &self.graph.states);
        Ok(())
    }

    fn add_norm(&mut self, norm: &Norm) {
        for vector in [Some(norm.weight), norm.bias].into_iter().flatten() {
            self.add_constant(Constant::Vector(vec![vector]));
        }
    }

    /// These vectors end to end, if there are any.
    fn add_vector(&mut self, parts: impl IntoIterator<Item = WeightId>) {
        let parts = Vec::from_iter(parts);
        if !parts.is_empty() {
            self.add_constant(Constant::Vector(parts));
        }
    }

    fn add_expr_vectors(&mut self, expr: &Expr) {
        for leaf in expr.leaves() {
            match leaf {
                Expr::Vector(parts) => self.add_vector(parts.iter().copied()),
                Expr::Lookup { table, .. } => self.add_vector([*table]),
                _ => {}
            }
        }
    }

    fn add_constant(&mut self, constant: Constant) {
        if self.constant(&constant).is_none() {
            let words: u32 = match &constant {
                Constant::Vector(parts) => parts.iter().map(|part| self.graph[*part].columns()).sum(),
                Constant::Rope(rope) => 2 * rope.pairs() + 5,
                Constant::Codebooks => codebooks::TABLE.len() as u32 / 4,
            };
            self.constants.push((constant, self.constant_words));
            self.constant_words += words.next_multiple_of(UNIT_COLUMNS);
        }
    }

    fn add_shards(&mut self, weights: &[WeightId], paired: bool, groups: Option<Groups>) -> Result<()> {
        let key = (weights.to_vec(), paired);
        let first = self.shards.len();
        let limit = self.capabilities.binding_bytes;
        if !self.shard_ranges.contains_key(&key) {
            self.shards.extend(match groups {
                Some(groups) => shards::by_matrices(&self.graph, weights, groups.matrices, limit)?,
                None => shards::by_rows(&self.graph, weights, paired, limit)?,
            });
            self.shard_ranges.insert(key, first..self.shards.len());
        }
        Ok(())
    }

    fn add_pool(&mut self, state: State) -> Result<()> {
        let State::Cache(cache @ Cache { reach, .. }) = state else {
            self.pools.push(0..0);
            return Ok(());
        };
        let format = PageFormat { cache, kv: self.config.kv };
        let shard_pages = (self.capabilities.binding_bytes / format.bytes()).min(1 << 20) as u32;
        ensure!(shard_pages > 0, Unsupported, "a page of the attention cache is too large for this GPU's bindings");
        let first = self.caches.len();
        let pages = self.config.pages_of(reach.pool());
        let shard = |start: u32| CacheShard { pages: start..pages.min(start + shard_pages), format };
        self.caches.extend((0..pages).step_by(shard_pages as usize).map(shard));
        self.pools.push(first..self.caches.len());
        Ok(())
    }
}
