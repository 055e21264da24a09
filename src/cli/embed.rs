//! `weft embed`.

use super::flags::Lora;
use super::io::{read_stdin, say};
use crate::LoadOptions;
use crate::error::{Result, ensure};
use clap::Args;

#[derive(Args)]
#[command(after_help = "Prints a JSON array of unit length for each text, one to a line.")]
pub struct Embed {
    model: String,
    /// Without any, each line of stdin is a text
    texts: Vec<String>,
}

impl Embed {
    pub async fn run(mut self, options: LoadOptions, lora: &Lora) -> Result<()> {
        if self.texts.is_empty() {
            self.texts = read_stdin()?.trim_start_matches('\u{feff}').lines().map(String::from).collect();
        }
        ensure!(!self.texts.is_empty(), InvalidInput, "there is no text to embed");
        let mut model = lora.load(&self.model, &options).await?;
        // Debug formatting gives the shortest digits that read back as the same f32, and is valid JSON.
        model.embed(&self.texts).await?.iter().try_for_each(|embedding| say!("{embedding:?}"))
    }
}
