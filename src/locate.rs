//! What a model's name means on a desktop: a path, a hub id or a URL.

use crate::engine::load::kernels::{prepare_early, works_ahead};
use crate::engine::load::{Location, choose_gpu};
use crate::engine::{Event, LoadOptions, Model};
use crate::error::{Result, bail};
use crate::format::file::Directory;
use crate::gpu::Gpu;
use crate::models::towers;
use crate::platform::Background;
use std::path::Path;
use std::sync::{Arc, OnceLock};

impl Model {
    /// Loads a model, downloading it first if need be. Reading files and downloading block the calling thread.
    ///
    /// `name` is a GGUF file (or its first shard), a Hugging Face folder, a hub id (`owner/repo`,
    /// `owner/repo:Q4_K_M`, `owner/repo/file.gguf`) or a URL.
    pub async fn load(name: &str, options: &LoadOptions) -> Result<Self> {
        let gpu = choose_gpu(options).await?;
        let early = gpu.as_ref().and_then(|gpu| EarlyWork::new(gpu, options));
        let on_headers = early.as_ref().map(EarlyWork::listener);
        let location = locate(name, &LoadOptions { on_headers, ..options.clone() })?;
        let projector = options.mmproj.as_deref().map(|name| locate(name, options));
        let projector = projector.transpose()?;
        let opened = location.open(options).await?;
        drop(early);
        let mut model = opened.load(gpu, options).await?;
        model.set_files(location);
        if let Some(projector) = projector {
            model.set_projector(projector);
        }
        Ok(model)
    }

    /// Applies a LoRA adapter, in place of any other. `name` is a GGUF file, a hub id or a URL, and a `scale` of 1
    /// applies it as it was trained. The model's own weights are not read again.
    ///
    /// Sequences keep their tokens, and their state is computed again. After a failure, nothing has changed.
    pub async fn load_adapter(&mut self, name: &str, scale: f32) -> Result<()> {
        let location = locate(name, &self.options)?;
        self.set_lora(location, scale).await.map_err(|cause| cause.about(name))
    }
}

/// Gets the kernels ready during the download. Dropping it stops that.
struct EarlyWork {
    gpu: Arc<Gpu>,
    options: LoadOptions,
    running: OnceLock<Background<Result<()>>>,
}

impl EarlyWork {
    fn new(gpu: &Arc<Gpu>, options: &LoadOptions) -> Option<Arc<Self>> {
        let work = || Arc::new(Self { gpu: gpu.clone(), options: options.clone(), running: OnceLock::new() });
        works_ahead(gpu, options.autotune).then(work)
    }

    /// The model's folder keeps it, for later downloads that are no concern of this.
    fn listener(self: &Arc<Self>) -> Arc<dyn Fn(Location) + Send + Sync> {
        let work = Arc::downgrade(self);
        Arc::new(move |location| {
            let Some(work) = work.upgrade() else { return };
            work.running
                .get_or_init(|| Background::start(prepare_early(work.gpu.clone(), location, work.options.clone())));
        })
    }
}

/// Checks a model, and downloads all that it could need later, which includes its vision projector.
pub async fn pull(name: &str, options: &LoadOptions) -> Result<()> {
    let location = locate(name, options)?;
    let opened = location.open_checked(options, |opened| opened.check(options)).await?;
    if let Some(projector) = &options.mmproj {
        return locate(projector, options)?.open_gguf().await.map(drop);
    }
    if towers::takes_pictures(&opened.container.metadata)
        && let Err(cause) = location.open_projector(options).await
    {
        options.report(Event::Notice(&format!("{name} will take no pictures: {cause}")));
    }
    Ok(())
}

pub fn locate(name: &str, options: &LoadOptions) -> Result<Location> {
    let path = Path::new(name);
    if path.is_dir() {
        return Ok(Location { folder: Box::new(Directory(path.into())), gguf: None });
    }
    match (path.parent(), path.file_name().map(|file| file.to_string_lossy())) {
        (Some(parent), Some(file)) if path.exists() => {
            if file.ends_with(".safetensors") || file.ends_with("config.json") {
                bail!(InvalidInput, "{name} is one part of a checkpoint; give the folder that holds it");
            }
            Ok(Location { folder: Box::new(Directory(parent.into())), gguf: Some(file.into_owned()) })
        }
        (Some(parent), _) if path.is_absolute() || (parent.is_dir() && name.ends_with(".gguf")) => {
            bail!(Io, "{name} was not found")
        }
        _ => remote(name, options),
    }
}

#[cfg(feature = "hub")]
use crate::hub::locate as remote;

#[cfg(not(feature = "hub"))]
fn remote(name: &str, _: &LoadOptions) -> Result<Location> {
    bail!(Io, "{name} was not found, and downloads need the crate's `hub` feature")
}
