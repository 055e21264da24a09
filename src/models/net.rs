//! A graph under construction, with the model's settings and GGUF's names for simple layers.

use crate::error::{Result, ensure, error};
use crate::format::{Container, Metadata, Value};
use crate::graph::{Builder, Expr, GatherIndex, Norm, NormKind, Unary, ValueId, WeightId};
use std::cell::RefCell;
use std::collections::HashSet;

/// Bounds every width and count, so that products of a few of them cannot overflow.
const MAX_SIZE: u32 = 1 << 24;
pub const MAX_LAYERS: u32 = 1024;

pub struct Net<'a> {
    pub graph: Builder<'a>,
    pub width: u32,
    pub layers: u32,
    /// After each of this many first layers, a further slice of a raw row is added.
    pub deepstack: u32,
    /// A table so large, and so little read, that it may stay in its file.
    pub large_table: Option<WeightId>,
    /// Prefixes of the tensors that are known to have no part in decoding.
    pub ignored: Vec<String>,
    metadata: &'a Metadata,
    family: &'static str,
    /// The keys asked for so far.
    asked: RefCell<HashSet<String>>,
}

impl<'a> Net<'a> {
    pub fn new(container: &'a Container, family: &'static str) -> Result<Self> {
        let mut net = Self {
            graph: Builder::new(container),
            width: 0,
            layers: 0,
            deepstack: 0,
            large_table: None,
            ignored: Vec::new(),
            metadata: &container.metadata,
            family,
            asked: RefCell::default(),
        };
        (net.width, net.layers) = (net.size("embedding_length")?, net.size("block_count")?);
        ensure!(net.layers <= MAX_LAYERS, Unsupported, "{} layers are over the limit of {MAX_LAYERS}", net.layers);
        Ok(net)
    }

    fn key(&self, setting: &str) -> String {
        let key = format!("{}.{setting}", self.family);
        self.asked.borrow_mut().insert(key.clone());
        key
    }

    /// The family's settings that nothing has asked for: each key, the same without the family, and its value.
    pub fn unread_settings(&self) -> impl Iterator<Item = (&'a str, &'a str, &'a Value)> {
        let unread = self.metadata.0.iter().filter(|(key, _)| !self.asked.borrow().contains(*key));
        unread.filter_map(|(key, value)| Some((&**key, key.strip_prefix(self.family)?.strip_prefix('.')?, value)))
    }

    pub fn required<T>(&self, setting: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| error!(InvalidModel, "metadata {} is missing", self.key(setting)))
    }

    pub fn int(&self, setting: &str) -> Result<Option<u32>> {
        self.metadata.int(&self.key(setting))
    }

    pub fn layer_int(&self, setting: &str, layer: u32) -> Result<Option<u32>> {
        self.metadata.layer_int(&self.key(setting), layer)
    }

    pub fn ints(&self, setting: &str) -> Result<Option<&'a [i64]>> {
        self.metadata.ints(&self.key(setting))
    }

    pub fn floats(&self, setting: &str) -> Result<Option<&'a [f64]>> {
        self.metadata.floats(&self.key(setting))
    }

    pub fn flag(&self, setting: &str) -> Result<Option<bool>> {
        self.metadata.flag(&self.key(setting))
    }

    pub fn layer_flag(&self, setting: &str, layer: u32) -> Result<Option<bool>> {
        self.metadata.layer_flag(&self.key(setting), layer)
    }

    pub fn float(&self, setting: &str) -> Result<Option<f64>> {
        self.metadata.float(&self.key(setting))
    }

    pub fn text(&self, setting: &str) -> Result<Option<&'a str>> {
        self.metadata.text(&self.key(setting))
    }

    /// A positive setting that may differ by layer.
    pub fn layer_size(&self, setting: &str, layer: u32) -> Result<Option<u32>> {
        let key = self.key(setting);
        let size = self.metadata.layer_int(&key, layer)?;
        let sane = size.is_none_or(|size| (1..=MAX_SIZE).contains(&size));
        ensure!(sane, InvalidModel, "metadata {key} is not between 1 and {MAX_SIZE}");
        Ok(size)
    }

    pub fn size(&self, setting: &str) -> Result<u32> {
        self.required(setting, self.layer_size(setting, 0)?)
    }

    /// Refuses a file that names another activation than the family's, which has these names.
    pub fn expect_activation(&self, names: &[&str]) -> Result<()> {
        let other = self.text("hidden_activation")?.filter(|name| !names.contains(name));
        other.map_or(Ok(()), |name| {
            Err(error!(Unsupported, "{} = {name:?} is not supported", self.key("hidden_activation")))
        })
    }

    /// The batch's rows: each token's embedding times `scale`, and raw rows as they are.
    pub fn inputs(&mut self, scale: f32) -> Result<ValueId> {
        let tokens = self.embedding("token_embd", GatherIndex::Token, scale)?;
        self.graph.splice(tokens, 0, false)
    }

    pub fn embedding(&mut self, name: &str, index: GatherIndex, scale: f32) -> Result<ValueId> {
        let table = self.graph.weight(&format!("{name}.weight"), self.width, None)?;
        let rows = self.graph.scaled_gather(table, index, scale);
        self.scaled(name, rows)
    }

    /// `x`, which `name.weight` made, times `name.scale` if the file has it.
    pub fn scaled(&mut self, name: &str, x: ValueId) -> Result<ValueId> {
        self.times_scalar(&format!("{name}.scale"), x)
    }

    /// `x` times the one number in the tensor `name`, if the file has it.
    pub fn times_scalar(&mut self, name: &str, x: ValueId) -> Result<ValueId> {
        if !self.graph.has(name) {
            return Ok(x);
        }
        // As a vector, so that projections with different scales still join.
        let width = self.graph.width(x);
        let repeated = move |scale: Vec<f32>| scale.repeat(width as usize);
        let scale = self.graph.tensor(name, 1, Some(1))?.to_vector(width.into(), repeated)?;
        let scale = self.graph.add_weight(name, scale);
        self.graph.map(Expr::from(x) * Expr::vector(scale))
    }

    /// `name.weight`, and `name.scale` and `name.bias` if the file has them.
    pub fn linear(&mut self, name: &str, x: ValueId, outputs: u32) -> Result<ValueId> {
        let weight = self.graph.weight(&format!("{name}.weight"), self.graph.width(x), Some(outputs))?;
        let product = self.graph.matmul(x, weight)?;
        let product = self.scaled(name, product)?;
        match self.graph.optional_vector(&format!("{name}.bias"), outputs)? {
            Some(bias) => self.graph.map(Expr::from(product) + Expr::vector(bias)),
            None => Ok(product),
        }
    }

    /// Two linear layers with these outputs, and an activation between them.
    pub fn two_layers(&mut self, names: [&str; 2], x: ValueId, outputs: [u32; 2], between: Unary) -> Result<ValueId> {
        let first = self.linear(names[0], x, outputs[0])?;
        let activated = self.graph.map(Expr::from(first).then(between))?;
        self.linear(names[1], activated, outputs[1])
    }

    /// Down to the rank that the first matrix has, and up to the model's width.
    pub fn low_rank(&mut self, [down, up]: [&str; 2], x: ValueId, between: Option<Unary>) -> Result<ValueId> {
        let rank = self.graph.tensor(&format!("{down}.weight"), self.width, None)?.rows();
        let mut narrow = self.linear(down, x, rank)?;
        if let Some(function) = between {
            narrow = self.graph.map(Expr::from(narrow).then(function))?;
        }
        self.linear(up, narrow, self.width)
    }

    pub fn vector(&mut self, name: &str, length: u32) -> Result<Expr> {
        self.graph.vector(name, length).map(Expr::vector)
    }

    /// Consecutive slices of these widths.
    pub fn split<const N: usize>(&mut self, x: ValueId, widths: [u32; N]) -> Result<[ValueId; N]> {
        let (mut parts, mut offset) = ([x; N], 0);
        for (part, width) in parts.iter_mut().zip(widths) {
            *part = self.graph.slice(x, offset, width)?;
            offset += width;
        }
        Ok(parts)
    }

    /// Normalises each run of `size` columns.
    pub fn norm(&mut self, name: &str, x: ValueId, kind: NormKind, size: u32) -> Result<ValueId> {
        let norm = self.norm_weights(name, kind, size)?;
        self.graph.norm(x, norm)
    }

    pub fn norm_weights(&mut self, name: &str, kind: NormKind, size: u32) -> Result<Norm> {
        let setting = match kind {
            NormKind::Rms => "attention.layer_norm_rms_epsilon",
            NormKind::Layer => "attention.layer_norm_epsilon",
        };
        let epsilon = self.required(setting, self.float(setting)?)? as f32;
        let weight = self.graph.vector(&format!("{name}.weight"), size)?;
        if size == self.width {
            self.graph.expect_values(weight);
        }
        let bias = self.graph.optional_vector(&format!("{name}.bias"), size)?;
        Ok(Norm { kind, size, epsilon, weight, bias })
    }

    pub fn add(&mut self, a: ValueId, b: ValueId) -> Result<ValueId> {
        self.graph.map(Expr::from(a) + b)
    }
}
