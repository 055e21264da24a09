//! Builds a language model's graph, and puts it on a backend.

use super::memory::{self, Memory};
use super::sizes::{self, state_config};
use super::upload::load_backend;
use super::{Event, LoadOptions, Opened, Tables};
use crate::backend::AnyBackend;
use crate::error::{ErrorKind, Result};
use crate::gpu::layout::Layout;
use crate::gpu::{Capabilities, Gpu, adapter};
use crate::graph::{Graph, StateConfig};
use crate::models::{self, Architecture};
use crate::platform::MEMORY_IS_REFUSED;
use std::sync::Arc;

/// Fetching the rows of a table smaller than this saves too little.
const SMALL_TABLE_BYTES: u64 = 64 << 20;
const SMALLEST_USEFUL_CONTEXT: u32 = 512;

pub struct LanguageGraph {
    pub backend: AnyBackend,
    pub config: StateConfig,
    pub context: u32,
}

impl Opened {
    /// What the model would need, from its headers alone.
    pub fn memory(&self, capabilities: Option<Capabilities>, options: &LoadOptions) -> Result<Memory> {
        let (architecture, context) = self.architecture(options)?;
        let graph = with_tables(&architecture, prefers_file(&architecture, options))?;
        let config = state_config(&graph, context, options);
        let mut layout = Layout::new(graph, capabilities.unwrap_or(Capabilities::BASELINE), config)?;
        layout.attention = options.attention;
        Ok(Memory::of_layout(layout, context))
    }

    /// Without `gpu`, it goes on the CPU.
    pub async fn load_language(&self, gpu: Option<Arc<Gpu>>, options: &LoadOptions) -> Result<LanguageGraph> {
        let (architecture, context) = self.architecture(options)?;
        let config = state_config(&architecture.graph, context, options);
        let mut in_file = prefers_file(&architecture, options);
        let backend = loop {
            let may_fall_back = !in_file && options.tables == Tables::Auto && architecture.large_table.is_some();
            match load_backend(with_tables(&architecture, in_file)?, config, context, gpu.clone(), options).await {
                Err(cause) if cause.kind() == ErrorKind::OutOfMemory && may_fall_back => in_file = true,
                Err(cause) if cause.kind() == ErrorKind::OutOfMemory => {
                    return Err(cause.followed_by(self.what_would_fit(gpu.as_deref(), context, options).await));
                }
                backend => break backend?,
            }
        };
        if in_file && options.tables == Tables::Auto {
            options.report(Event::Notice("to save memory, the model's largest table of embeddings stays in the file"));
        }
        Ok(LanguageGraph { backend, config, context })
    }

    /// For a model whose load has run out of memory.
    async fn what_would_fit(&self, gpu: Option<&Gpu>, context: u32, options: &LoadOptions) -> String {
        let halved = |&context: &u32| Some(context / 2).filter(|&half| half >= SMALLEST_USEFUL_CONTEXT);
        let tables = if options.tables == Tables::Auto { Tables::File } else { options.tables };
        let need = |context| {
            let options = LoadOptions { context: Some(context), tables, on_event: None, ..options.clone() };
            self.memory(gpu.map(|gpu| gpu.capabilities), &options).ok()
        };
        let needs = Vec::from_iter(std::iter::successors(Some(context), halved).filter_map(need));
        let wanted = needs.first().map_or(0, Memory::total);
        let available = match gpu {
            Some(gpu) if !adapter::shares_host_memory(&gpu.device.adapter_info()) => gpu.grantable(wanted).await,
            _ => memory::grantable_host_memory(wanted),
        };
        memory::remedy(&needs, available)
    }

    /// With its context.
    pub(super) fn architecture(&self, options: &LoadOptions) -> Result<(Architecture, u32)> {
        sizes::check_concurrency(options)?;
        let architecture = models::build(&self.container)?;
        if let Some(warning) = models::warning(&architecture.unused) {
            options.report(Event::Notice(&warning));
        }
        let context = sizes::context(&architecture, options)?;
        Ok((architecture, context))
    }
}

/// Whether a large table stays in its file without memory being tried first.
fn prefers_file(Architecture { graph, large_table, .. }: &Architecture, options: &LoadOptions) -> bool {
    let Some(table) = large_table.map(|table| &graph[table]) else { return false };
    let wanted = 2 * graph.weight_bytes();
    let is_tight = || match options.device_memory {
        Some(bytes) => bytes < wanted,
        None => !MEMORY_IS_REFUSED || memory::check_host_memory(wanted).is_err(),
    };
    match options.tables {
        Tables::Auto => table.bytes() > SMALL_TABLE_BYTES && is_tight(),
        tables => tables == Tables::File,
    }
}

fn with_tables(architecture: &Architecture, in_file: bool) -> Result<Graph> {
    let mut graph = architecture.graph.clone();
    if in_file && let Some(table) = architecture.large_table {
        graph.fetch_on_demand(table)?;
    }
    Ok(graph)
}
