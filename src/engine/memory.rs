//! The memory that a model would need, worked out from its headers alone.

use super::LoadOptions;
use super::load::{self, Opened};
use crate::error::Result;
use crate::gpu::Capabilities;
use crate::gpu::layout::Layout;
use crate::gpu::recipe::{PlanKey, Recipe};
use crate::models;

/// Bytes on the GPU. The CPU needs about as much, and takes the cache and the slots only as they are used.
pub struct Memory {
    pub layout: Layout,
    pub context: u32,
    /// The rows of the longest step.
    pub prompt_rows: u32,
    pub activations: u64,
}

impl Memory {
    pub fn of(opened: &Opened, capabilities: Option<Capabilities>, options: &LoadOptions) -> Result<Self> {
        let architecture = models::build(&opened.container)?;
        let context = load::context(&architecture, options)?;
        let config = load::state_config(&architecture.graph, context, options);
        let layout = Layout::new(architecture.graph, capabilities.unwrap_or(Capabilities::BASELINE), config)?;
        let prompt_rows = layout.step_rows().min(context);
        let scratch = Recipe::new(&layout, PlanKey::new(prompt_rows as usize, 1, true), true).scratch;
        Ok(Self { activations: scratch.iter().sum::<u64>() + layout.record_bytes(), layout, context, prompt_rows })
    }

    pub fn total(&self) -> u64 {
        self.layout.weight_bytes() + self.layout.cache_bytes() + self.layout.slot_bytes() + self.activations
    }
}
