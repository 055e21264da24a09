//! `weft convert` and `weft synth`.

use super::flags::positive;
use super::io::{keep_inputs, mebibytes, note};
use super::progress::byte_bar;
use crate::error::{Result, ensure};
use crate::format::file::OutputFile;
use crate::format::{Container, Tensor, gguf_write};
use crate::locate::locate;
use crate::models::retrieval::keys::DECODER_POOLING;
use crate::models::{self, synth};
use crate::text::import::describe_synthetic;
use crate::{LoadOptions, Quantization};
use clap::Args;
use std::path::{Path, PathBuf, absolute};

#[derive(Args)]
#[command(after_help = "Writes F16 unless given --quant.")]
pub struct Convert {
    model: String,
    #[arg(value_name = "OUT.gguf")]
    out: PathBuf,
}

impl Convert {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        let options = LoadOptions { quantize: options.quantize.or(Some(Quantization::F16)), ..options };
        check_outputs(&self.out, &options, [Path::new(&self.model)])?;
        let location = locate(&self.model, &options)?;
        ensure!(location.gguf.is_none(), InvalidInput, "{} is a file, not a Hugging Face checkpoint", self.model);
        let mut opened = location.open(&options).await?;
        models::build(&opened.container)?;
        match opened.tokenizer_error {
            Some(cause) if cause.kind() == crate::ErrorKind::Io => note(format_args!("note: {cause}")),
            Some(cause) => return Err(cause),
            None => {}
        }
        let metadata = &mut opened.container.metadata;
        if let Some(pooling) = metadata.0.remove(DECODER_POOLING) {
            let family = metadata.text("general.architecture")?.unwrap_or_default();
            metadata.set(format!("{family}.pooling_type"), pooling);
        }
        if let Some(path) = &options.mmproj {
            save(&location.open_projector(&options).await?, path.as_ref()).await?;
        }
        save(&opened.container, &self.out).await
    }
}

#[derive(Args)]
pub struct Synth {
    #[arg(help = format!("One of: {}", synth::names()))]
    preset: String,
    #[arg(value_name = "OUT.gguf")]
    out: PathBuf,
    /// Write this many layers instead of the real number
    #[arg(long, value_name = "N", value_parser = positive())]
    layers: Option<u32>,
}

impl Synth {
    pub async fn run(self, options: LoadOptions) -> Result<()> {
        check_outputs(&self.out, &options, [])?;
        let preset = synth::preset(&self.preset)?;
        let mut container = preset.container(self.layers, options.quantize.map(Quantization::dtype))?;
        describe_synthetic(preset.vocabulary, &mut container.metadata);
        if let Some(path) = &options.mmproj {
            save(&preset.projector(self.layers)?, path.as_ref()).await?;
        }
        save(&container, &self.out).await
    }
}

fn check_outputs<const N: usize>(out: &Path, options: &LoadOptions, inputs: [&Path; N]) -> Result<()> {
    let projector = options.mmproj.as_deref().map(Path::new);
    let is_same = projector.is_some_and(|projector| absolute(projector).ok() == absolute(out).ok());
    ensure!(!is_same, InvalidInput, "the model and its projector cannot both be written to {}", out.display());
    projector.into_iter().chain([out]).try_for_each(|output| keep_inputs(output, inputs))
}

async fn save(container: &Container, path: &Path) -> Result<()> {
    let total = container.tensors.values().map(Tensor::bytes).sum();
    let mut out = OutputFile::create(path)?;
    let bar = byte_bar("writing", Some(total));
    gguf_write::write(container, &mut out.writer, |bytes| bar.inc(bytes)).await?;
    drop(bar);
    out.commit()?;
    note(format_args!("wrote {} ({} of weights)", path.display(), mebibytes(total)));
    Ok(())
}
