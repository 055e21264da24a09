//! One vector for each text, from an encoder or a decoder.

use super::Model;
use crate::engine::execute::embedding::{Embedding, ProgressListener};
use crate::error::Result;
use crate::text::Specials;

/// How to embed. Start from `EmbedOptions::default()` and set what you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct EmbedOptions {
    /// A text that is longer than the context loses its end. By default it is an error.
    pub truncate: bool,
    /// Called after each step with the number of texts that are done, and of all.
    pub on_progress: Option<ProgressListener>,
}

impl Model {
    /// An embedding of unit length for each text. The model's sequences stay as they are.
    ///
    /// A text that is longer than the context is an error, and is never cut short.
    pub async fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>> {
        self.embed_with(texts, &EmbedOptions::default()).await
    }

    /// [`Self::embed`], with options.
    pub async fn embed_with(&mut self, texts: &[impl AsRef<str>], options: &EmbedOptions) -> Result<Vec<Vec<f32>>> {
        self.run_embedding(self.embedding_tokens(texts, options)?, options).await
    }

    /// [`Self::embed`] for token ids, to which nothing is added.
    pub async fn embed_tokens(&mut self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        self.run_embedding(texts.to_vec(), &EmbedOptions::default()).await
    }

    pub(crate) async fn run_embedding(
        &mut self,
        texts: Vec<Vec<u32>>,
        options: &EmbedOptions,
    ) -> Result<Vec<Vec<f32>>> {
        let mut embedding = self.embedding(texts, options)?;
        loop {
            if let Some(vectors) = embedding.step(&mut self.runner, None).await? {
                return Ok(vectors);
            }
        }
    }

    /// With the tokens that the model wants around a text. Control tokens that a text spells stay text.
    pub(crate) fn embedding_tokens(&self, texts: &[impl AsRef<str>], options: &EmbedOptions) -> Result<Vec<Vec<u32>>> {
        let encode = |text: &str| {
            let tokenizer = self.tokenizer()?;
            let mut tokens = tokenizer.encode(text, Specials::Text);
            if options.truncate {
                let around = tokenizer.with_special_tokens(Vec::new()).len();
                tokens.truncate((self.context() as usize).saturating_sub(around));
            }
            Ok(tokenizer.with_special_tokens(tokens))
        };
        texts.iter().map(|text| encode(text.as_ref())).collect()
    }

    pub(super) fn embedding(&mut self, texts: Vec<Vec<u32>>, options: &EmbedOptions) -> Result<Embedding> {
        Embedding::new(&mut self.runner, texts, self.pooling.clone()?, options.on_progress.clone())
    }
}
