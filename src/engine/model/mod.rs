//! The public types: a loaded model, and the same shared among tasks. They check input, and call the other folders.

mod answer;
mod embed;
mod generation;
mod images;
mod logits;
mod lora;
mod open;
mod recovery;
mod rerank;
mod sequences;
mod shared;
mod task;
mod transcribe;

pub use answer::Answer;
pub use embed::EmbedOptions;
pub use generation::Generation;
pub use rerank::{Ranked, RerankOptions};
pub use shared::{Call, Exclusive, SharedModel};
pub use task::Input;
pub use transcribe::Transcription;

use crate::engine::cache::Sequence;
use crate::engine::execute::Runner;
use crate::engine::load::reranker::Reranker;
use crate::engine::load::{LoadOptions, Pooling, SamplingSettings};
use crate::engine::media::Media;
use crate::engine::speech::Speech;
use crate::error::Result;
use crate::format::Fingerprint;
use crate::models::retrieval::Prompts;
use crate::text::{ChatTemplate, Grammars, Specials, Tokenizer};
use lora::AppliedLora;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A language model in GPU or host memory. Dropping it frees that memory.
///
/// Its calls work on one selected [`Sequence`], which remembers the last tokens that it ran. So a chat that grows by a
/// turn computes only what is new.
pub struct Model {
    pub(crate) runner: Runner,
    /// The public calls pass this on. Nothing below them has a selected sequence.
    pub(crate) selected: Sequence,
    pub(crate) fingerprint: Fingerprint,
    /// A model without these can still give logits, so their errors wait until text is asked for.
    tokenizer: Result<Arc<Tokenizer>>,
    template: Result<ChatTemplate>,
    grammars: Grammars,
    pooling: Result<Pooling>,
    prompts: Result<Prompts>,
    reranker: Result<Reranker>,
    speech: Result<Arc<Speech>>,
    /// What the model's files recommend.
    sampling: SamplingSettings,
    /// The notices that requests have caused so far.
    told: BTreeSet<String>,
    lora: Option<AppliedLora>,
    media: Media,
    /// Those that it was loaded with, for the files that load later.
    pub(crate) options: LoadOptions,
}

impl Model {
    pub(crate) fn tokenizer(&self) -> Result<Arc<Tokenizer>> {
        self.tokenizer.clone()
    }

    /// The token ids of `text`, with control tokens parsed and no BOS added.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer()?.encode(text, Specials::Parsed))
    }

    /// The most tokens that a prompt and its answer can have together.
    pub fn context(&self) -> u32 {
        self.runner.context
    }

    /// The adapter that the model runs on, or `CPU`.
    pub fn device_name(&self) -> String {
        self.runner.graphs.language.name()
    }
}
