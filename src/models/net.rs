//! A graph under construction, with the model's settings and GGUF's names for simple layers.

use crate::error::{Result, ensure, error};
use crate::format::{Container, Metadata};
use crate::graph::{Builder, Expr, GatherIndex, Norm, NormKind, ValueId};

/// Bounds every width and count, so that products of a few of them cannot overflow.
const MAX_SIZE: u32 = 1 << 24;
const MAX_LAYERS: u32 = 1024;

pub struct Net<'a> {
    pub graph: Builder<'a>,
    pub width: u32,
    pub layers: u32,
    metadata: &'a Metadata,
    family: &'static str,
}

impl<'a> Net<'a> {
    pub fn new(container: &'a Container, family: &'static str) -> Result<Self> {
        let mut net =
            Self { graph: Builder::new(container), width: 0, layers: 0, metadata: &container.metadata, family };
        (net.width, net.layers) = (net.size("embedding_length")?, net.size("block_count")?);
        ensure!(net.layers <= MAX_LAYERS, Unsupported, "{} layers are over the limit of {MAX_LAYERS}", net.layers);
        Ok(net)
    }

    fn key(&self, setting: &str) -> String {
        format!("{}.{setting}", self.family)
    }

    pub fn required<T>(&self, setting: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| error!(InvalidModel, "metadata {} is missing", self.key(setting)))
    }

    pub fn int(&self, setting: &str) -> Result<Option<u32>> {
        self.metadata.int(&self.key(setting))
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

    pub fn embedding(&mut self, name: &str, index: GatherIndex) -> Result<ValueId> {
        let table = self.graph.weight(&format!("{name}.weight"), self.width, None)?;
        Ok(self.graph.gather(table, index))
    }

    /// `name.weight`, and `name.bias` if the file has it.
    pub fn linear(&mut self, name: &str, x: ValueId, outputs: u32) -> Result<ValueId> {
        let weight = self.graph.weight(&format!("{name}.weight"), self.graph.width(x), Some(outputs))?;
        let product = self.graph.matmul(x, weight)?;
        match self.graph.optional_vector(&format!("{name}.bias"), outputs)? {
            Some(bias) => self.graph.map(Expr::from(product) + Expr::vector(bias)),
            None => Ok(product),
        }
    }

    /// Normalises each run of `size` columns.
    pub fn norm(&mut self, name: &str, x: ValueId, kind: NormKind, size: u32) -> Result<ValueId> {
        let setting = match kind {
            NormKind::Rms => "attention.layer_norm_rms_epsilon",
            NormKind::Layer => "attention.layer_norm_epsilon",
        };
        let epsilon = self.required(setting, self.float(setting)?)? as f32;
        let weight = self.graph.vector(&format!("{name}.weight"), size)?;
        let bias = self.graph.optional_vector(&format!("{name}.bias"), size)?;
        self.graph.norm(x, Norm { kind, size, epsilon, weight, bias })
    }

    pub fn add(&mut self, a: ValueId, b: ValueId) -> Result<ValueId> {
        self.graph.map(Expr::from(a) + b)
    }
}
