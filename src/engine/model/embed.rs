//! One vector for each text, from an encoder or a decoder.

use super::Model;
use crate::engine::execute::embedding::{Embedding, ProgressListener, Readout, Text};
use crate::error::Result;
use crate::text::Specials;

/// How to embed. Start from `EmbedOptions::default()` and set what you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct EmbedOptions {
    /// A text that is longer than the context loses its end. By default it is an error.
    pub truncate: bool,
    /// The name of the model's prompt to put before each text. Every model has `query` and `document`, which are empty
    /// where it needs none.
    pub prompt: Option<String>,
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
        let embedding = self.embedding(self.embedding_texts(texts, options)?, options)?;
        self.run_embedding(embedding).await
    }

    /// [`Self::embed`] for token ids, to which nothing is added.
    pub async fn embed_tokens(&mut self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let embedding = self.embedding(texts.iter().cloned().map(Text::from).collect(), &EmbedOptions::default())?;
        self.run_embedding(embedding).await
    }

    pub(crate) async fn run_embedding(&mut self, mut embedding: Embedding) -> Result<Vec<Vec<f32>>> {
        loop {
            if let Some(vectors) = embedding.step(&mut self.runner, None).await? {
                return Ok(vectors);
            }
        }
    }

    /// With the prompt, and the tokens that the model wants around a text. Control tokens that a text spells stay text.
    pub(crate) fn embedding_texts(&self, texts: &[impl AsRef<str>], options: &EmbedOptions) -> Result<Vec<Text>> {
        let prompts = self.prompts.as_ref().map_err(Clone::clone)?;
        let prompt = prompts.get(options.prompt.as_deref())?;
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let tokenizer = self.tokenizer()?;
        let encode = |text: &str| match prompts.lowercases {
            true => tokenizer.encode(&text.to_lowercase(), Specials::Text),
            false => tokenizer.encode(text, Specials::Text),
        };
        let unpooled =
            if prompts.are_pooled || prompt.is_empty() { 0 } else { tokenizer.with_bos(encode(prompt)).len() };
        let around = tokenizer.with_special_tokens(Vec::new()).len();
        let text = |text: &str| {
            let mut tokens = encode(&[prompt, text].concat());
            if options.truncate {
                tokens.truncate((self.context() as usize).saturating_sub(around));
            }
            Text { tokens: tokenizer.with_special_tokens(tokens), unpooled, second_segment: None }
        };
        Ok(texts.iter().map(|own| text(own.as_ref())).collect())
    }

    pub(crate) fn embedding(&mut self, texts: Vec<Text>, options: &EmbedOptions) -> Result<Embedding> {
        Embedding::new(&mut self.runner, texts, self.pooling.clone()?, Readout::Embedding, options.on_progress.clone())
    }
}
