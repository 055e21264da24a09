//! From files to a [`Model`].

use super::backend::AnyBackend;
use super::memory::{self, Memory};
use super::runner::Runner;
use super::self_test::trusted_capabilities;
use super::{Backend, Event, LoadOptions, Model};
use crate::cpu::CpuBackend;
use crate::error::{Error, Result, bail, ensure};
use crate::format::{Container, Fingerprint, Folder, Metadata, gguf, read_json};
use crate::gpu::layout::Layout;
use crate::gpu::{Capabilities, Gpu, GpuBackend, adapter};
use crate::graph::{Graph, PAGE_ROWS, StateConfig, StateSize};
use crate::models::{self, Architecture, checkpoint};
use crate::text::import::TextFiles;
use crate::text::{ChatTemplate, Tokenizer, check_pre_tokenizer, override_pre_tokenizer};
use std::sync::Arc;

const DEFAULT_CONTEXT: u32 = 4096;
const MAX_CONTEXT: u32 = 1 << 20;
const DEFAULT_STATE_MEMORY: u64 = 192 << 20;
/// Two steps in flight, the state before them, and a checkpoint for the next turn of a chat.
const MIN_STATE_SLOTS: u64 = 4;
const MAX_STATE_SLOTS: u64 = 32;

/// Where a model's files are.
pub struct Location {
    pub folder: Box<dyn Folder>,
    /// The GGUF file in the folder. Without one, the folder is a Hugging Face checkpoint.
    pub gguf: Option<String>,
}

/// A model whose headers have been read, and whose weights have not.
pub struct Opened {
    pub container: Container,
    /// Why a checkpoint's tokenizer is not in the metadata.
    pub tokenizer_error: Option<Error>,
}

impl Location {
    pub async fn open(&self, options: &LoadOptions) -> Result<Opened> {
        options.pre_tokenizer.as_deref().map(check_pre_tokenizer).transpose()?;
        let opened = self.read_headers(options).await?.with_pre_tokenizer(options)?;
        self.folder.adopt().map(|()| opened)
    }

    async fn read_headers(&self, options: &LoadOptions) -> Result<Opened> {
        let folder = self.folder.as_ref();
        if let Some(name) = &self.gguf {
            ensure!(
                options.quantize.is_none(),
                InvalidInput,
                "only a Hugging Face checkpoint can be quantised, not a GGUF"
            );
            return Ok(Opened { container: gguf::open(folder, name).await?, tokenizer_error: None });
        }
        let Some(config) = read_json(folder, "config.json").await?.map(checkpoint::language_config) else {
            bail!(InvalidModel, "there is no config.json, so this is not a Hugging Face checkpoint");
        };
        let text = TextFiles::read(folder).await?.with_pre_tokenizer(options.pre_tokenizer.clone());
        let mut container = checkpoint::open(folder, &config, options.quantize.map(|wanted| wanted.dtype())).await?;
        let tokenizer_error = text.describe(&config, &mut container.metadata).err();
        Ok(Opened { container, tokenizer_error })
    }

    /// The tokenizer's metadata and the chat template, whatever the architecture and without any weights.
    pub async fn open_text(&self, options: &LoadOptions) -> Result<Opened> {
        if self.gguf.is_some() {
            return self.open(&LoadOptions { quantize: None, ..options.clone() }).await;
        }
        let (folder, mut metadata) = (self.folder.as_ref(), Metadata::default());
        let config = checkpoint::language_config(read_json(folder, "config.json").await?.unwrap_or_default());
        let text = TextFiles::read(folder).await?.with_pre_tokenizer(options.pre_tokenizer.clone());
        let tokenizer_error = text.describe(&config, &mut metadata).err();
        Opened { container: Container { metadata, ..Container::default() }, tokenizer_error }
            .with_pre_tokenizer(options)
    }
}

impl Opened {
    fn with_pre_tokenizer(mut self, options: &LoadOptions) -> Result<Self> {
        if let (Some(name), None) = (&options.pre_tokenizer, &self.tokenizer_error) {
            override_pre_tokenizer(&mut self.container.metadata, name)?;
        }
        Ok(self)
    }

    /// What the model would need, from its headers alone.
    pub fn memory(&self, capabilities: Option<Capabilities>, options: &LoadOptions) -> Result<Memory> {
        let (graph, context, config) = self.prepare(options)?;
        Ok(Memory::of_layout(Layout::new(graph, capabilities.unwrap_or(Capabilities::BASELINE), config)?, context))
    }

    fn prepare(&self, options: &LoadOptions) -> Result<(Graph, u32, StateConfig)> {
        let architecture = models::build(&self.container)?;
        architecture.warning().iter().for_each(|warning| options.report(Event::Notice(warning)));
        let context = context(&architecture, options)?;
        let config = state_config(&architecture.graph, context, options);
        Ok((architecture.graph, context, config))
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        self.tokenizer_error.clone().map_or_else(|| Tokenizer::new(&self.container.metadata), Err)
    }

    /// `gpu` is what [`choose_gpu`] gave.
    pub async fn load(&self, gpu: Option<Arc<Gpu>>, options: &LoadOptions) -> Result<Model> {
        let (graph, context, config) = self.prepare(options)?;
        let size = StateSize::of(&graph.states);
        let (vocabulary, total, mut done) = (graph.output_width(), graph.weight_bytes(), 0);
        let loaded = |bytes| {
            done += bytes;
            options.report(Event::Load { done: done.min(total), total });
        };
        let backend = match gpu {
            Some(gpu) => {
                let layout = Layout::new(graph, trusted_capabilities(&gpu, options).await?, config)?;
                let memory = Memory::of_layout(layout, context);
                let (needed, name) = (memory.total(), gpu.name());
                if adapter::shares_host_memory(&gpu.device.adapter_info()) {
                    memory::admit_to_host(needed)?;
                }
                let backend = GpuBackend::load(gpu, memory.layout, loaded).await;
                AnyBackend::Gpu(Box::new(backend.map_err(|cause| memory::with_need(cause, needed, context, &name))?))
            }
            None => {
                memory::admit_to_host(total)?;
                AnyBackend::Cpu(Box::new(CpuBackend::load(graph, config, loaded).await?))
            }
        };
        options.report(Event::Load { done: total, total });
        let (tokenizer, template) = (self.tokenizer().map(Arc::new), ChatTemplate::of_model(&self.container.metadata));
        let runner = Runner::new(backend, config, size, context, vocabulary);
        Ok(Model { runner, fingerprint: Fingerprint::of(&self.container)?, tokenizer, template })
    }
}

pub fn default_context(architecture: &Architecture) -> u32 {
    DEFAULT_CONTEXT.min(architecture.trained_context).min(architecture.context_limit.map_or(u32::MAX, |limit| limit.0))
}

fn context(architecture: &Architecture, options: &LoadOptions) -> Result<u32> {
    let trained = architecture.trained_context;
    let (limit, why) = architecture
        .context_limit
        .filter(|limit| limit.0 < MAX_CONTEXT)
        .unwrap_or((MAX_CONTEXT, "that is Weft's limit"));
    let context = options.context.unwrap_or(default_context(architecture));
    ensure!(
        (1..=limit).contains(&context),
        InvalidInput,
        "this model's context is 1 to {limit} tokens, not {context}: {why}"
    );
    if context > trained {
        options.report(Event::Notice(&format!(
            "the context of {context} exceeds the {trained} that the model was trained on"
        )));
    }
    Ok(context)
}

pub fn state_config(graph: &Graph, context: u32, options: &LoadOptions) -> StateConfig {
    let affordable =
        options.state_memory.unwrap_or(DEFAULT_STATE_MEMORY).checked_div(4 * StateSize::of(&graph.states).slot);
    // A layer's matrices and histories, in all slots, share one binding.
    let largest = graph.states.iter().map(|state| 4 * state.slot_values() as u64).fold(1, u64::max);
    let bindable = Capabilities::BASELINE.binding_bytes / (2 * largest);
    let state_slots = affordable.map_or(0, |slots| slots.min(bindable).clamp(MIN_STATE_SLOTS, MAX_STATE_SLOTS) as u32);
    StateConfig { kv: options.kv, pages: context.div_ceil(PAGE_ROWS), slots: 1, state_slots }
}

/// The device that the options ask for, or `None` for the CPU. Call it before any download.
pub async fn choose_gpu(options: &LoadOptions) -> Result<Option<Arc<Gpu>>> {
    choose_gpu_through(|| Ok(adapter::Search::new(false)), options).await
}

pub async fn choose_gpu_through(
    search: impl FnOnce() -> Result<adapter::Search>,
    options: &LoadOptions,
) -> Result<Option<Arc<Gpu>>> {
    let picks_adapter = options.baseline || options.adapter.is_some();
    let insists = picks_adapter || options.device.is_some();
    if options.backend == Backend::Cpu {
        ensure!(!insists, InvalidInput, "an adapter, a device or the baseline cannot be combined with the CPU backend");
        return Ok(None);
    }
    if let Some((device, queue)) = options.device.clone() {
        ensure!(
            !picks_adapter,
            InvalidInput,
            "an adapter or the baseline cannot be combined with a device of your own"
        );
        return Ok(Some(Arc::new(Gpu::new(device, queue)?)));
    }
    let insists = insists || options.backend == Backend::Gpu;
    let opened = async {
        let found = adapter::find(search()?, options.adapter.as_deref()).await?;
        let name = adapter::describe(&found.get_info());
        ensure!(insists || !adapter::is_software(&found.get_info()), NoAdapter, "the only adapter is {name}");
        adapter::open(&found, options.baseline).await
    };
    match opened.await {
        Ok(gpu) => Ok(Some(Arc::new(gpu))),
        Err(cause) if insists => Err(cause),
        Err(cause) => {
            options.report(Event::Notice(&format!("running on the CPU: {cause}")));
            Ok(None)
        }
    }
}
