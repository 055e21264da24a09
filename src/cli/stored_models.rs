//! `weft pull`, `weft list` and `weft rm`.

use super::io::{note, say};
use crate::LoadOptions;
use crate::error::Result;
use crate::hub::cached::{self, Removal};
use crate::locate::pull;
use clap::Args;
use indicatif::DecimalBytes;

/// The job, the size of the download and the name.
const RECOMMENDED: [[&str; 3]; 12] = [
    ["Trying Weft", "0.3 GB", "HuggingFaceTB/SmolLM2-135M-Instruct"],
    ["Chat and tools", "0.7 GB", "LiquidAI/LFM2.5-1.2B-Instruct-GGUF:Q4_K_M"],
    ["Chat and tools", "3.1 GB", "unsloth/gemma-4-E2B-it-GGUF:Q4_K_M"],
    ["Chat, tools and pictures", "0.7 GB", "unsloth/Qwen3.5-0.8B-GGUF:Q4_K_M"],
    ["Chat, tools and pictures", "1.9 GB", "unsloth/Qwen3.5-2B-GGUF:Q4_K_M"],
    ["Chat, tools and pictures", "3.4 GB", "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"],
    ["Chat, tools and pictures", "6.6 GB", "unsloth/Qwen3.5-9B-GGUF:Q4_K_M"],
    ["Pictures, on any device", "0.5 GB", "HuggingFaceTB/SmolVLM-256M-Instruct"],
    ["Speech to text", "0.3 GB", "openai/whisper-base"],
    ["Speech to text", "1.6 GB", "openai/whisper-large-v3-turbo"],
    ["Embeddings, in English", "0.1 GB", "sentence-transformers/all-MiniLM-L6-v2"],
    ["Embeddings, in any language", "0.6 GB", "Qwen/Qwen3-Embedding-0.6B-GGUF:Q8_0"],
];

#[derive(Args)]
pub struct Pull {
    /// Hub ids or URLs. Without any, a few recommended models are listed
    #[arg(value_name = "MODEL")]
    models: Vec<String>,
}

impl Pull {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        if self.models.is_empty() {
            for [job, size, name] in [["FOR", "ABOUT", "MODEL"]].into_iter().chain(RECOMMENDED) {
                say!("{job:28} {size:>7}  {name}")?;
            }
            note("\n`weft pull MODEL` downloads one, and `weft run MODEL` chats with it.");
        }
        for name in &self.models {
            pull(name, &options).await?;
            note(format_args!("{name} is ready"));
        }
        Ok(())
    }
}

pub fn list() -> Result<()> {
    let models = cached::list();
    if models.is_empty() {
        note("No model has been downloaded. `weft pull` recommends a few.");
    }
    let width = models.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    models.iter().try_for_each(|(name, &bytes)| say!("{name:width$}  {:>10}", DecimalBytes(bytes).to_string()))
}

#[derive(Args)]
pub struct Remove {
    /// owner/repo is all that is cached of that repository; owner/repo:TAG, owner/repo/file.gguf or a URL is one file
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
}

impl Remove {
    pub fn run(self) -> Result<()> {
        // Nothing goes unless every name is right.
        let removals = self.models.iter().map(|name| Removal::of(name)).collect::<Result<Vec<_>>>()?;
        for (name, removal) in self.models.iter().zip(removals) {
            removal.carry_out()?;
            match removal {
                Removal::Gguf { id, file } => note(format_args!("removed {id}/{file}")),
                Removal::Folder(_) => note(format_args!("removed {name}")),
            }
        }
        Ok(())
    }
}
