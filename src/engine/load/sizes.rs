//! The context and the sizes of a model's state, from its options.

use super::{Event, LoadOptions};
use crate::error::{Result, ensure};
use crate::gpu::Capabilities;
use crate::graph::{Graph, MAX_STEP_ROWS, PAGE_ROWS, Pool, StateConfig, StateSize};
use crate::models::Architecture;

const DEFAULT_CONTEXT: u32 = 4096;
const MAX_CONTEXT: u32 = 1 << 20;
const DEFAULT_CONCURRENCY: u32 = 8;
const MAX_CONCURRENCY: u32 = 32;
const DEFAULT_STATE_MEMORY: u64 = 192 << 20;
/// Two steps in flight, the state before them, and a checkpoint for the next turn of a chat.
const MIN_STATE_SLOTS: u64 = 4;
const MAX_STATE_SLOTS: u64 = 32;
/// Each text in a step takes a page of its own.
const ENCODER_PAGES: u32 = 64;
/// The values that the caches of cross-attention may hold, unless the concurrency is given. Each recording that is
/// decoded at once has its own.
const CROSS_ATTENTION_VALUES: u64 = 96 << 20;

pub fn check_concurrency(options: &LoadOptions) -> Result<()> {
    let concurrency = options.concurrency.unwrap_or(DEFAULT_CONCURRENCY);
    ensure!(
        (1..=MAX_CONCURRENCY).contains(&concurrency),
        InvalidInput,
        "the concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}"
    );
    Ok(())
}

pub fn default_context(architecture: &Architecture) -> u32 {
    DEFAULT_CONTEXT.min(architecture.trained_context).min(architecture.context_limit.map_or(u32::MAX, |limit| limit.0))
}

pub fn context(architecture: &Architecture, options: &LoadOptions) -> Result<u32> {
    let trained = architecture.trained_context;
    let (limit, why) = architecture
        .context_limit
        .filter(|limit| limit.0 < MAX_CONTEXT)
        .unwrap_or((MAX_CONTEXT, "that is Weft's limit"));
    let context = options.context.unwrap_or(default_context(architecture));
    ensure!(
        (1..=limit).contains(&context),
        InvalidInput,
        "this model's context is 1 to {limit} tokens, not {context}: {why}"
    );
    if context > trained {
        options.report(Event::Notice(&format!(
            "the context of {context} exceeds the {trained} that the model was trained on"
        )));
    }
    Ok(context)
}

pub fn state_config(graph: &Graph, context: u32, options: &LoadOptions) -> StateConfig {
    if let Some(rows) = graph.encoder_rows() {
        return state_config_of_speech(graph, [rows, context], options);
    }
    let affordable =
        options.state_memory.unwrap_or(DEFAULT_STATE_MEMORY).checked_div(4 * StateSize::of(&graph.states).slot);
    // A layer's matrices and histories, in all slots, share one binding.
    let largest = graph.states.iter().map(|state| 4 * state.slot_values() as u64).fold(1, u64::max);
    let bindable = Capabilities::BASELINE.binding_bytes / (2 * largest);
    let state_slots = affordable.map_or(0, |slots| slots.min(bindable).clamp(MIN_STATE_SLOTS, MAX_STATE_SLOTS) as u32);
    let pages = context.div_ceil(PAGE_ROWS).max(if graph.is_encoder() { ENCODER_PAGES } else { 0 });
    // The window that a step starts with, the step's own rows, and the window at a checkpoint. Each may straddle a page.
    let window = StateSize::of(&graph.states).window;
    let ring_pages = if window == 0 { 0 } else { (2 * window + MAX_STEP_ROWS).div_ceil(PAGE_ROWS) + 5 };
    let slots = if graph.is_encoder() { 1 } else { options.concurrency.unwrap_or(DEFAULT_CONCURRENCY) };
    StateConfig { kv: options.kv, pages, ring_pages: ring_pages.min(pages), slots, state_slots }
}

/// Each slot has pages of its own, for the encoder's rows and for the tokens.
fn state_config_of_speech(graph: &Graph, [rows, context]: [u32; 2], options: &LoadOptions) -> StateConfig {
    let affordable = CROSS_ATTENTION_VALUES / StateSize::of(&graph.states).cached(Pool::Ring, rows);
    let slots = options.concurrency.unwrap_or(affordable.clamp(1, DEFAULT_CONCURRENCY.into()) as u32);
    let [ring_pages, pages] = [rows, context].map(|rows| slots * rows.div_ceil(PAGE_ROWS));
    StateConfig { kv: options.kv, pages, ring_pages, slots, state_slots: 0 }
}
