//! A graph under construction, with the model's settings.
//!
//! A setting is a GGUF metadata key without the family's prefix. Each read is recorded, so that `unread` can find the
//! settings that the graph ignores.

use crate::error::{Result, ensure, error};
use crate::format::{Container, Metadata, Value};
use crate::graph::{Builder, Mask, Output, WeightId};
use std::cell::RefCell;
use std::collections::HashSet;

/// Bounds every width and count, so that products of a few of them cannot overflow.
const MAX_SIZE: u32 = 1 << 24;
pub const MAX_LAYERS: u32 = 1024;

pub struct Net<'a> {
    pub graph: Builder<'a>,
    pub width: u32,
    pub layers: u32,
    /// How many of the first layers get DeepStack features added: a further slice of each raw (image) row.
    pub deepstack: u32,
    /// The family's RoPE base, for a file that states none.
    pub rope_base: f64,
    /// Whether YaRN's ramp starts and ends at whole pairs, for a file that does not say.
    pub truncates_yarn: bool,
    /// The most tokens that the graph is right for, and why.
    pub context_limit: Option<(u32, &'static str)>,
    /// What the value that the family's `build` returns is.
    pub last_output: Output,
    /// A table so large, and so little read, that it may stay in its file.
    pub large_table: Option<WeightId>,
    /// The keys that the last indexer picked, which later layers may reuse.
    pub last_indexer_mask: Option<Mask>,
    /// Prefixes of the tensors that are known to have no part in decoding.
    pub ignored: Vec<String>,
    metadata: &'a Metadata,
    pub family: &'static str,
    /// The metadata keys that have been read so far.
    read_keys: RefCell<HashSet<String>>,
}

impl<'a> Net<'a> {
    pub fn new(container: &'a Container, family: &'static str) -> Result<Self> {
        let mut net = Self {
            graph: Builder::new(container),
            width: 0,
            layers: 0,
            deepstack: 0,
            rope_base: 10_000.0,
            truncates_yarn: true,
            context_limit: None,
            last_output: Output::Logits,
            large_table: None,
            last_indexer_mask: None,
            ignored: Vec::new(),
            metadata: &container.metadata,
            family,
            read_keys: RefCell::default(),
        };
        net.width = net.size("embedding_length")?;
        net.layers = net.size("block_count")?;
        ensure!(net.layers <= MAX_LAYERS, Unsupported, "{} layers are over the limit of {MAX_LAYERS}", net.layers);
        Ok(net)
    }

    fn key(&self, setting: &str) -> String {
        let key = format!("{}.{setting}", self.family);
        self.read_keys.borrow_mut().insert(key.clone());
        key
    }

    /// The family's settings that nothing has asked for: each key, the same without the family, and its value.
    pub fn unread_settings(&self) -> impl Iterator<Item = (&'a str, &'a str, &'a Value)> {
        let unread = self.metadata.0.iter().filter(|(key, _)| !self.read_keys.borrow().contains(*key));
        unread.filter_map(|(key, value)| Some((&**key, key.strip_prefix(self.family)?.strip_prefix('.')?, value)))
    }

    /// A long sliding window that nothing has read. Within it nothing slides, so it need only bound the context.
    pub fn long_window(&self) -> Result<Option<u32>> {
        let shortest = self.size("context_length")?.min(4096);
        let window = self.unread_settings().find_map(|(_, setting, value)| match value {
            Value::Int(window) if setting == "attention.sliding_window" => u32::try_from(*window).ok(),
            _ => None,
        });
        Ok(window.filter(|&window| window >= shortest))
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

    /// For a key that is not the family's.
    pub fn own_flag(&self, key: &str) -> Result<Option<bool>> {
        self.metadata.flag(key)
    }

    pub fn layer_flag(&self, setting: &str, layer: u32) -> Result<Option<bool>> {
        self.metadata.layer_flag(&self.key(setting), layer)
    }

    pub fn float(&self, setting: &str) -> Result<Option<f64>> {
        self.metadata.float(&self.key(setting))
    }

    /// A number that is either shared by all layers or given for each.
    pub fn layer_float(&self, setting: &str, layer: u32) -> Result<Option<f64>> {
        match self.floats(setting) {
            Ok(Some(all)) => self.required(setting, all.get(layer as usize).copied()).map(Some),
            _ => self.float(setting),
        }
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
        if let Some(name) = self.text("hidden_activation")? {
            ensure!(
                names.contains(&name),
                Unsupported,
                "{} = {name:?} is not supported",
                self.key("hidden_activation")
            );
        }
        Ok(())
    }

    /// Leaves out the last blocks, which do multi-token prediction (MTP).
    pub fn skip_mtp_layers(&mut self) -> Result<()> {
        let mtp_layers = self.int("nextn_predict_layers")?.unwrap_or(0);
        ensure!(
            mtp_layers < self.layers,
            InvalidModel,
            "nextn_predict_layers {mtp_layers} leaves none of {} layers",
            self.layers
        );
        // DeepSeek-V4's files may state MTP layers that they neither count nor hold.
        let last = format!("blk.{}.nextn.eh_proj.weight", self.layers - mtp_layers);
        let mtp_layers = if self.family == "deepseek4" && !self.graph.has(&last) { 0 } else { mtp_layers };
        self.layers -= mtp_layers;
        let skipped = (self.layers..self.layers + mtp_layers).map(|layer| format!("blk.{layer}."));
        self.ignored.extend(skipped.chain(["mtp.".into()]));
        Ok(())
    }
}

/// Multiplies two sizes from a file, and refuses a result that no real model has.
pub fn product([a, b]: [u32; 2]) -> Result<u32> {
    a.checked_mul(b)
        .filter(|&product| product <= 4 * MAX_SIZE)
        .ok_or_else(|| error!(InvalidModel, "sizes of {a} by {b} make no sense"))
}
