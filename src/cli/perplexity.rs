//! `weft perplexity`.

use super::flags::{Lora, positive};
use super::io::{note, read_file, say};
use crate::LoadOptions;
use crate::engine::perplexity;
use crate::error::Result;
use clap::Args;
use std::path::PathBuf;

/// `llama-perplexity`'s default.
const CHUNK_TOKENS: u32 = 512;

#[derive(Args)]
#[command(after_help = "Chunks are --ctx tokens long, 512 by default.")]
pub struct Perplexity {
    model: String,
    /// A UTF-8 text file
    text: PathBuf,
    /// Score at most this many chunks
    #[arg(long, value_name = "N", value_parser = positive())]
    chunks: Option<u32>,
}

impl Perplexity {
    pub async fn run(self, options: LoadOptions, lora: &Lora) -> Result<()> {
        // The figure should not depend on the system that saved the file.
        let text = read_file(&self.text)?.replace("\r\n", "\n");
        let options = LoadOptions { context: options.context.or(Some(CHUNK_TOKENS)), ..options };
        let mut model = lora.load(&self.model, &options).await?;
        let progress = |so_far: &perplexity::Perplexity| {
            note(format_args!("chunk {} of {}: {:.4}", so_far.chunks, so_far.total_chunks, so_far.value()));
        };
        let result =
            perplexity::measure(&mut model, &text, self.chunks.map(|chunks| chunks as usize), progress).await?;
        say!("PPL = {:.4} +/- {:.4}", result.value(), result.standard_error())
    }
}
