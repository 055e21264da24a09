//! A loaded model.

use super::adapter::Attached;
use super::chat::Prompter;
use super::decode::Prompt;
use super::runner::Runner;
use super::vision::Vision;
use super::{GenerateOptions, Generation, Message, Pooling, Row};
use crate::error::{Result, ensure};
use crate::format::Fingerprint;
use crate::text::{ChatTemplate, Specials, Tokenizer};
use serde_json::{Map, Value as Json};
use std::sync::Arc;

/// A language model in GPU or host memory. Dropping it frees that memory.
///
/// Its calls work on one selected [`Sequence`](super::Sequence), which remembers the last tokens that it ran. So a
/// chat that grows by a turn computes only what is new.
pub struct Model {
    pub(crate) runner: Runner,
    pub(crate) fingerprint: Fingerprint,
    /// A model without these can still give logits, so their errors wait until text is asked for.
    pub(crate) tokenizer: Result<Arc<Tokenizer>>,
    pub(crate) template: Result<ChatTemplate>,
    pub(crate) pooling: Result<Pooling>,
    pub(crate) adapter: Option<Attached>,
    pub(crate) vision: Vision,
}

impl Model {
    /// Starts the assistant's answer to `messages`, through the model's own chat template.
    pub fn chat(&mut self, messages: &[Message], options: &GenerateOptions) -> Result<Generation<'_>> {
        self.chat_with(messages, &Map::new(), options)
    }

    /// With `variables` for the template.
    pub(crate) fn chat_with(
        &mut self,
        messages: &[Message],
        variables: &Map<String, Json>,
        options: &GenerateOptions,
    ) -> Result<Generation<'_>> {
        self.runner.admit_decoding()?;
        self.runner.forget_unheld_rows();
        let (tokenizer, template) =
            (self.tokenizer.as_ref().map_err(Clone::clone)?, self.template.as_ref().map_err(Clone::clone)?);
        let tokens = Prompter { template, variables, tokenizer, raw: &mut self.runner.raw }.prompt(messages)?;
        self.runner.admit(&tokens, 1)?;
        let marks = match self.runner.store.live.takes_marks() {
            true => {
                let cached = self.runner.reusable(&tokens, tokens.len());
                Prompter { template, variables, tokenizer, raw: &mut self.runner.raw }.marks(messages, &tokens, cached)
            }
            false => Vec::new(),
        };
        // An answer is a text of its own.
        let stream = tokenizer.stream(&[], &options.stop);
        Generation::new(&mut self.runner, tokenizer, Tokenizer::ends_turn, stream, Prompt { tokens, marks }, options)
    }

    /// Starts a continuation of `text`, with no template. Control tokens that it spells count as such.
    pub fn complete(&mut self, text: &str, options: &GenerateOptions) -> Result<Generation<'_>> {
        self.complete_after(0, text, options)
    }

    /// Like [`Self::complete`], but `text`, which may be empty, follows the tokens of the selected sequence.
    pub fn resume(&mut self, text: &str, options: &GenerateOptions) -> Result<Generation<'_>> {
        self.complete_after(self.tokens().len(), text, options)
    }

    fn complete_after(&mut self, kept: usize, text: &str, options: &GenerateOptions) -> Result<Generation<'_>> {
        let tokenizer = self.tokenizer.as_ref().map_err(Clone::clone)?;
        let tokens = match kept {
            0 => tokenizer.with_bos(tokenizer.encode(text, Specials::Parsed)),
            _ => [&self.tokens()[..kept], &tokenizer.encode_continuation(text)].concat(),
        };
        self.complete_tokens(tokens, options)
    }

    pub(crate) fn complete_tokens(&mut self, tokens: Vec<u32>, options: &GenerateOptions) -> Result<Generation<'_>> {
        let tokenizer = self.tokenizer.as_ref().map_err(Clone::clone)?;
        // The same text may be continued again.
        let marks = vec![tokens.len()];
        let stream = tokenizer.stream(&tokens, &options.stop);
        Generation::new(&mut self.runner, tokenizer, Tokenizer::ends_text, stream, Prompt { tokens, marks }, options)
    }

    /// The token ids of `text`, with control tokens parsed and no BOS added.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.as_ref().map_err(Clone::clone)?.encode(text, Specials::Parsed))
    }

    /// The logits after each of `tokens`, which replace the selected sequence. All are finite.
    pub async fn logits(&mut self, tokens: &[u32]) -> Result<Vec<Vec<f32>>> {
        let mut rows = Vec::new();
        let keep = |_, logits: &[f32]| {
            rows.push(logits.to_vec());
            Ok(())
        };
        self.runner.evaluate(tokens, 0, None, keep).await?;
        Ok(rows)
    }

    /// Like [`Self::logits`], for any mix of tokens, embeddings and images. An image gives logits for each of its rows.
    pub async fn logits_of(&mut self, rows: &[Row]) -> Result<Vec<Vec<f32>>> {
        let ids = self.ids_of(rows)?;
        self.logits(&ids).await
    }

    /// The tokens, with stand-in ids for the other rows. Those hold until the next such call, or while a sequence
    /// has them.
    pub(crate) fn ids_of(&mut self, rows: &[Row]) -> Result<Vec<u32>> {
        self.runner.admit_decoding()?;
        self.runner.forget_unheld_rows();
        let (graph, count, context) = (self.runner.backend.graph(), rows.len(), self.runner.context);
        ensure!(count <= context as usize, ContextFull, "the input has {count} rows, but the context holds {context}");
        self.runner.raw.ids_of(rows, graph[graph.result(true)].shape.width as usize)
    }

    /// The most tokens that a prompt and its answer can have together.
    pub fn context(&self) -> u32 {
        self.runner.context
    }

    /// The adapter that the model runs on, or `CPU`.
    pub fn device_name(&self) -> String {
        self.runner.backend.name()
    }
}
