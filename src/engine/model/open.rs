//! From a model's headers to a [`Model`].

use super::Model;
use crate::engine::execute::Runner;
use crate::engine::load::reranker::Reranker;
use crate::engine::load::{LoadOptions, Opened, SamplingSettings};
use crate::engine::media::Media;
use crate::engine::speech::Speech;
use crate::error::{Result, error};
use crate::format::Fingerprint;
use crate::gpu::Gpu;
use crate::models::retrieval::Prompts;
use crate::text::{ChatTemplate, Grammars};
use std::collections::BTreeSet;
use std::sync::Arc;

impl Opened {
    /// Without `gpu`, it runs on the CPU.
    pub async fn load(&self, gpu: Option<Arc<Gpu>>, options: &LoadOptions) -> Result<Model> {
        let language = self.load_language(gpu.clone(), options).await?;
        let metadata = &self.container.metadata;
        let fingerprint = Fingerprint::of(&self.container)?;
        let media = Media::new(metadata, gpu);
        let mut runner = Runner::new(language, media.position_rule(), options);
        let tokenizer = self.tokenizer().map(Arc::new);
        let graph = runner.graphs.language.graph();
        let reranker = tokenizer.clone().and_then(|tokenizer| Reranker::of(&self.container, graph, &tokenizer));
        let speech = match runner.encoder_rows {
            Some(_) => tokenizer.clone().and_then(|tokenizer| Speech::new(metadata, tokenizer, &runner)).map(Arc::new),
            None => Err(error!(
                Unsupported,
                "a {} model cannot transcribe; that takes one such as Whisper", fingerprint.family
            )),
        };
        Ok(Model {
            speech,
            prompts: Prompts::of(&self.container),
            reranker,
            selected: runner.cache.open(Vec::new()),
            pooling: self.pooling(options.pooling, runner.is_encoder),
            sampling: SamplingSettings::of_model(metadata),
            told: BTreeSet::new(),
            runner,
            fingerprint,
            tokenizer,
            template: ChatTemplate::of_model(metadata),
            grammars: Grammars::default(),
            lora: None,
            media,
            options: options.clone(),
        })
    }
}
