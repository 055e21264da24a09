//! `weft embed`.

use super::flags::Lora;
use super::io::{note, say, stdin_lines};
use super::progress::count_bar;
use crate::engine::execute::embedding::Text;
use crate::error::{Result, ensure};
use crate::{EmbedOptions, LoadOptions};
use clap::Args;
use std::sync::Arc;

#[derive(Args)]
#[command(after_help = "Prints a JSON array of unit length for each text, one to a line.")]
pub struct Embed {
    model: String,
    /// Without any, each line of stdin is a text
    texts: Vec<String>,
    /// Cut a text that is longer than the context, which is otherwise an error
    #[arg(long)]
    truncate: bool,
    /// Put the model's prompt of this name before each text: query, document, or another that it has
    #[arg(long, value_name = "NAME")]
    prompt: Option<String>,
}

impl Embed {
    pub async fn run(mut self, options: LoadOptions, lora: &Lora) -> Result<()> {
        let unit = if self.texts.is_empty() { "line" } else { "text" };
        if self.texts.is_empty() {
            self.texts = stdin_lines().collect::<Result<_>>()?;
        }
        ensure!(!self.texts.is_empty(), InvalidInput, "there is no text to embed");
        let mut model = lora.load(&self.model, &options).await?;
        let mut options = EmbedOptions { truncate: self.truncate, prompt: self.prompt, on_progress: None };
        let mut texts = model.embedding_texts(&self.texts, &options)?;
        let are_empty = Vec::from_iter(texts.iter().map(|text| text.tokens.is_empty()));
        for (Text { tokens, .. }, number) in texts.iter().zip(1..) {
            if tokens.is_empty() {
                note(format_args!("note: {unit} {number} is empty, so its embedding is null"));
            } else {
                model.runner.check_text(tokens).map_err(|cause| cause.about(format_args!("{unit} {number}")))?;
            }
        }
        texts.retain(|text| !text.tokens.is_empty());
        let bar = count_bar("embedding", texts.len());
        options.on_progress = Some(Arc::new(move |done, _| bar.set_position(done as u64)));
        let embedding = model.embedding(texts, &options)?;
        drop(options);
        let mut vectors = model.run_embedding(embedding).await?.into_iter();
        // Debug formatting gives the shortest digits that read back as the same f32, and is valid JSON.
        are_empty.into_iter().try_for_each(|is_empty| match if is_empty { None } else { vectors.next() } {
            Some(embedding) => say!("{embedding:?}"),
            None => say!("null"),
        })
    }
}
