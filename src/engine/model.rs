//! A loaded model.

use super::runner::Runner;
use super::{GenerateOptions, Generation, Message, chat};
use crate::error::Result;
use crate::text::{ChatTemplate, Specials, Tokenizer};

/// A language model in GPU or host memory. Dropping it frees that memory.
///
/// It remembers the last tokens that it ran, so a chat that grows by a turn computes only what is new.
pub struct Model {
    pub(crate) runner: Runner,
    /// A model without these can still give logits, so their errors wait until text is asked for.
    pub(crate) tokenizer: Result<Tokenizer>,
    pub(crate) template: Result<ChatTemplate>,
}

impl Model {
    /// Starts the assistant's answer to `messages`, through the model's own chat template.
    pub fn chat(&mut self, messages: &[Message], options: &GenerateOptions) -> Result<Generation<'_>> {
        let tokenizer = self.tokenizer.as_ref().map_err(Clone::clone)?;
        let prompt = chat::prompt(messages, self.template.as_ref().map_err(Clone::clone)?, tokenizer)?;
        Generation::new(&mut self.runner, tokenizer, prompt, options)
    }

    /// Starts a continuation of `text`, with no template. Control tokens that it spells count as such.
    pub fn complete(&mut self, text: &str, options: &GenerateOptions) -> Result<Generation<'_>> {
        let tokenizer = self.tokenizer.as_ref().map_err(Clone::clone)?;
        let prompt = tokenizer.with_bos(tokenizer.encode(text, Specials::Parsed));
        Generation::new(&mut self.runner, tokenizer, prompt, options)
    }

    /// The token ids of `text`, with control tokens parsed and no BOS added.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.as_ref().map_err(Clone::clone)?.encode(text, Specials::Parsed))
    }

    /// The logits after each of `tokens`, run from position 0. All are finite.
    pub async fn logits(&mut self, tokens: &[u32]) -> Result<Vec<Vec<f32>>> {
        let mut rows = Vec::new();
        let keep = |_, logits: &[f32]| {
            rows.push(logits.to_vec());
            Ok(())
        };
        self.runner.evaluate(tokens, 0, None, keep).await?;
        Ok(rows)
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
