//! What a caller can choose when loading a model.

use super::{Location, Sampling};
use crate::format::DType;
use crate::gpu::AttentionPath;
use crate::graph::{KvType, Precision};
use std::sync::Arc;

/// Where a model runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// A hardware GPU if there is one, and its kernels pass their check. Otherwise the CPU, with an [`Event::Notice`].
    #[default]
    Auto,
    /// The best adapter, even a software one.
    Gpu,
    /// The CPU.
    Cpu,
}

impl Backend {
    pub(crate) const NAMES: &[(&str, Self)] = &[("auto", Self::Auto), ("gpu", Self::Gpu), ("cpu", Self::Cpu)];
}

/// What a Hugging Face checkpoint's matrices are converted to while they load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(non_camel_case_types)]
pub enum Quantization {
    /// 32 bits a weight.
    F32,
    /// 16 bits a weight.
    F16,
    /// 16 bits a weight, with the range of F32.
    BF16,
    /// 8.5 bits a weight.
    Q8_0,
    /// 4.5 bits a weight. The output matrix stays in Q8_0.
    Q4_0,
}

impl Quantization {
    pub(crate) const NAMES: &[(&str, Self)] =
        &[("Q8_0", Self::Q8_0), ("Q4_0", Self::Q4_0), ("F16", Self::F16), ("BF16", Self::BF16), ("F32", Self::F32)];

    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F16 => DType::F16,
            Self::BF16 => DType::BF16,
            Self::Q8_0 => DType::Q8_0,
            Self::Q4_0 => DType::Q4_0,
        }
    }
}

/// Where a table goes that is large and of which a token reads little: Gemma 4's embeddings for each layer, or Qwen4's
/// for n-grams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tables {
    /// In memory if the device has twice what the weights take, and otherwise in the file.
    #[default]
    Auto,
    /// With the other weights.
    Memory,
    /// It stays in the file. Decoding then waits for each token, to read its row.
    File,
}

impl Tables {
    pub(crate) const NAMES: &[(&str, Self)] = &[("auto", Self::Auto), ("memory", Self::Memory), ("file", Self::File)];
}

/// Whether an answer that repeats earlier text drafts its next tokens from that text, and verifies several in one step.
/// The tokens are the same either way, but for near-ties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Speculation {
    /// While draft tokens are accepted, and steps that verify them are measured to save time.
    #[default]
    Auto,
    /// Whenever there is a draft.
    Always,
    /// Never.
    Off,
}

impl Speculation {
    pub(crate) const NAMES: &[(&str, Self)] = &[("auto", Self::Auto), ("always", Self::Always), ("off", Self::Off)];
}

/// Whether a model's first load times a few kernels on its shapes, and stores the fastest for later loads.
/// That adds at most 2 seconds to the load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Autotune {
    /// On a hardware GPU, if there is a place to store the result.
    #[default]
    Auto,
    /// On a software adapter too.
    Always,
    /// Never. What earlier loads have stored is not used either.
    Off,
}

impl Autotune {
    pub(crate) const NAMES: &[(&str, Self)] = &[("auto", Self::Auto), ("always", Self::Always), ("off", Self::Off)];
}

/// How the hidden states of a text's tokens become its embedding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// Their mean.
    Mean,
    /// That of the first token, which is BERT's `[CLS]`.
    First,
    /// That of the last token.
    Last,
}

impl Pooling {
    /// In the order of GGUF's `pooling_type`, from 1.
    pub(crate) const NAMES: &[(&str, Self)] = &[("mean", Self::Mean), ("first", Self::First), ("last", Self::Last)];
}

/// Something worth showing while a model loads.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A file is being downloaded.
    Download {
        /// Its name.
        file: &'a str,
        /// Bytes so far.
        done: u64,
        /// Its size, if the server gave it.
        total: Option<u64>,
    },
    /// Weights are being read into memory.
    Load {
        /// Bytes so far.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// A fact that the user should know, such as a fall back to the CPU.
    Notice(&'a str),
}

type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// How to load a model. Start from `LoadOptions::default()` and set what you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Where the model runs. `adapter`, `baseline` and `device` each turn [`Backend::Auto`] into the GPU.
    pub backend: Backend,
    /// Use the adapter whose name contains this.
    pub adapter: Option<String>,
    /// Use WebGPU's default limits and no optional feature.
    pub baseline: bool,
    /// Run on the program's own device. Its error and device-lost handlers are left as they are.
    pub device: Option<(wgpu::Device, wgpu::Queue)>,
    /// The most tokens in a sequence. The default is 4,096, or the trained length if that is less.
    pub context: Option<u32>,
    /// How the attention cache stores its numbers.
    pub kv: KvType,
    /// Forces either way to attend where an indexer has chosen the keys.
    pub attention: AttentionPath,
    /// Whether answers draft tokens from earlier text.
    pub speculation: Speculation,
    /// Whether activations may be rounded to 8 bits. By default they may in answers, but not for logits, log
    /// probabilities or embeddings.
    pub precision: Option<Precision>,
    /// Whether the first load on a GPU chooses among kernels by timing them.
    pub autotune: Autotune,
    /// Bytes for copies of a recurrent model's state: for steps in flight, and for checkpoints to rewind to.
    /// The default is 192 MiB. Whatever it is, there are 4 to 32 copies.
    pub state_memory: Option<u64>,
    /// The most answers that a [`SharedModel`](crate::SharedModel) writes at once, from 1 to 32. The default is 8.
    /// A recurrent model needs two copies of its state for each.
    pub concurrency: Option<u32>,
    /// Convert a Hugging Face checkpoint while loading it.
    pub quantize: Option<Quantization>,
    /// How byte-level BPE splits text, such as `llama-bpe` or `qwen2`, in place of what the model's files say.
    pub pre_tokenizer: Option<String>,
    /// The text of a Jinja chat template, in place of the model's own.
    pub chat_template: Option<String>,
    /// When answers take the sampling settings of the model's files.
    pub sampling: Sampling,
    /// The vision projector: a GGUF file, hub id or URL. By default the first image finds the model's own.
    pub mmproj: Option<String>,
    /// Images are scaled down to at most this many pixels. The default is 1,048,576, which is 1,024 rows.
    pub image_pixels: Option<u32>,
    /// Where a large table of embeddings goes.
    pub tables: Tables,
    /// The device's memory in bytes, for [`Tables::Auto`]. WebGPU does not tell it.
    pub device_memory: Option<u64>,
    /// For [`Model::embed`](crate::Model::embed). The default is what the model's files say, or else the mean for an
    /// encoder and the last token for a decoder.
    pub pooling: Option<Pooling>,
    /// Called with progress and notices.
    pub on_event: Option<Listener>,
    /// The caller gives token ids alone, so a tokenizer that Weft lacks is no reason to refuse a download.
    pub(crate) needs_no_text: bool,
    /// Only the caches are read, and no request is made.
    pub(crate) is_offline: bool,
    /// Is given the start of a GGUF file while the rest is downloaded.
    #[cfg_attr(not(feature = "hub"), allow(dead_code))]
    pub(crate) on_headers: Option<Arc<dyn Fn(Location) + Send + Sync>>,
}

impl LoadOptions {
    /// Whether falling back to the CPU would go against them.
    pub(crate) fn insists_on_gpu(&self) -> bool {
        self.backend == Backend::Gpu || self.baseline || self.adapter.is_some() || self.device.is_some()
    }

    pub(crate) fn report(&self, event: Event<'_>) {
        if let Some(listener) = &self.on_event {
            listener(event);
        }
    }
}
