//! Runs a model's graphs: sequences a step at a time, embeddings, and the transfer of saved state.

pub mod embedding;
mod graphs;
mod input;
mod logits;
pub mod saved;
mod step;

pub use graphs::{GraphName, Graphs};
pub use logits::non_finite;

use crate::backend::AnyBackend;
use crate::engine::cache::SequenceCache;
use crate::engine::cache::raw::RawRows;
use crate::engine::load::recovery::Recovery;
use crate::engine::load::{LanguageGraph, LoadOptions};
use crate::engine::speculate::DraftPolicy;
use crate::error::Error;
use crate::graph::{KvType, Precision, StateSize};
use crate::models::towers::PositionRule;

/// State slots that steps in flight leave to checkpoints, where there are enough.
const CHECKPOINT_SLOTS: u32 = 4;

pub struct Runner {
    pub graphs: Graphs,
    pub cache: SequenceCache,
    pub raw: RawRows,
    pub draft_policy: DraftPolicy,
    /// What the caller has chosen for every step. Without it, only answers are fast.
    pub precision: Option<Precision>,
    /// Without it, a lost device fails every later call.
    pub recovery: Option<Recovery>,
    pub context: u32,
    pub vocabulary: u32,
    pub is_encoder: bool,
    /// The rows of its encoder, if the model transcribes speech.
    pub encoder_rows: Option<u32>,
    /// The rows of a picture attend to one another, and so must share a step.
    pub sees_whole_pictures: bool,
    /// A sequence of more tokens has the long factors of LongRoPE.
    pub short_length: usize,
    pub size: StateSize,
    pub kv: KvType,
    /// The most draws in flight. With recurrent state, each holds a slot.
    pub max_in_flight: usize,
    /// The most answers that can be written at once.
    pub max_running: u32,
    /// Rows of all the steps so far.
    pub rows_run: usize,
    /// Steps of the token loop so far.
    pub steps_run: usize,
}

impl Runner {
    pub fn new(language: LanguageGraph, position_rule: PositionRule, options: &LoadOptions) -> Self {
        let LanguageGraph { backend, config, context } = language;
        let graph = backend.graph();
        let size = StateSize::of(&graph.states);
        let max_in_flight = match config.state_slots {
            // The host must see a token to fetch its row.
            _ if graph.fetched.is_some() => 1,
            0 => usize::MAX,
            slots => slots.saturating_sub(CHECKPOINT_SLOTS).max(2) as usize,
        };
        // Each answer needs a state slot to read and one to write, and one is left for the prefix that they share.
        let with_slots = config.state_slots.checked_sub(1).map_or(u32::MAX, |slots| slots / 2);
        Self {
            cache: SequenceCache::new(config, &size),
            raw: RawRows::new(graph.raw_width(), position_rule),
            draft_policy: DraftPolicy::new(options.speculation),
            precision: options.precision,
            recovery: None,
            context,
            vocabulary: graph.vocabulary(),
            is_encoder: graph.is_encoder(),
            encoder_rows: graph.encoder_rows(),
            sees_whole_pictures: graph.sees_whole_pictures(),
            short_length: graph.short_length(),
            size,
            kv: config.kv,
            max_in_flight,
            max_running: config.slots.min(with_slots).min(backend.max_draws()).max(1),
            rows_run: 0,
            steps_run: 0,
            graphs: Graphs::new(backend),
        }
    }

    pub fn answer_precision(&self, has_logprobs: bool) -> Precision {
        self.precision.unwrap_or(if has_logprobs { Precision::Exact } else { Precision::Fast })
    }

    /// Why the device is lost, if it is and another can be opened.
    pub fn recoverable_fault(&self) -> Option<Error> {
        match (&self.graphs.language, &self.recovery) {
            (AnyBackend::Gpu(backend), Some(_)) => backend.gpu.fault().cloned(),
            _ => None,
        }
    }

    /// A result has arrived that no loss of the device can take back.
    pub fn note_progress(&mut self) {
        if let Some(recovery) = &mut self.recovery {
            recovery.losses = 0;
        }
    }

    /// Frees the raw rows that no sequence holds any more. Call it before inserting new ones.
    pub fn forget_unheld_rows(&mut self) {
        self.raw.keep(self.cache.tokens());
    }
}
