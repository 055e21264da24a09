//! `weft embed`.

use super::flags::Lora;
use super::io::{note, say, stdin_lines};
use super::progress::count_bar;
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
}

impl Embed {
    pub async fn run(mut self, options: LoadOptions, lora: &Lora) -> Result<()> {
        let unit = if self.texts.is_empty() { "line" } else { "text" };
        if self.texts.is_empty() {
            self.texts = stdin_lines().collect::<Result<_>>()?;
        }
        ensure!(!self.texts.is_empty(), InvalidInput, "there is no text to embed");
        let mut model = lora.load(&self.model, &options).await?;
        let mut options = EmbedOptions { truncate: self.truncate, on_progress: None };
        let mut texts = model.embedding_tokens(&self.texts, &options)?;
        let are_empty = Vec::from_iter(texts.iter().map(Vec::is_empty));
        for (tokens, number) in texts.iter().zip(1..) {
            if tokens.is_empty() {
                note(format_args!("note: {unit} {number} is empty, so its embedding is null"));
            } else {
                model.runner.check_text(tokens).map_err(|cause| cause.about(format_args!("{unit} {number}")))?;
            }
        }
        texts.retain(|tokens| !tokens.is_empty());
        let bar = count_bar("embedding", texts.len());
        options.on_progress = Some(Arc::new(move |done, _| bar.set_position(done as u64)));
        let mut vectors = model.run_embedding(texts, &options).await?.into_iter();
        drop(options);
        // Debug formatting gives the shortest digits that read back as the same f32, and is valid JSON.
        are_empty.into_iter().try_for_each(|is_empty| match if is_empty { None } else { vectors.next() } {
            Some(embedding) => say!("{embedding:?}"),
            None => say!("null"),
        })
    }
}
