//! The flags that every command takes.

use super::io::read_file;
use super::progress::Progress;
use crate::locate::locate;
use crate::{
    AttentionPath, Autotune, Backend, KvType, LoadOptions, Model, Pooling, Precision, Quantization, Result, Sampling,
    Speculation, Tables,
};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::path::PathBuf;
use std::sync::Arc;

pub fn one_of<T: Copy + Send + Sync + 'static>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).try_map(|given| {
        choices
            .iter()
            .find(|choice| choice.0.eq_ignore_ascii_case(&given))
            .map(|choice| choice.1)
            .ok_or("unknown value")
    })
}

pub fn positive() -> impl TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..)
}

const MODEL: &str = "Model options";
const TUNING: &str = "Speed and memory options";

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// Where to run; auto takes the CPU when there is no hardware GPU [default: auto; gpu for bench and check]
    #[arg(long, global = true, ignore_case = true, value_parser = one_of(Backend::NAMES))]
    backend: Option<Backend>,
    /// Use the adapter whose name contains this
    #[arg(long, global = true, value_name = "NAME")]
    adapter: Option<String>,
    /// Use WebGPU's default limits and no optional feature
    #[arg(long, global = true, help_heading = TUNING)]
    baseline: bool,
    /// Context length in tokens [default: 4096, or the trained length if that is less]
    #[arg(long, global = true, value_name = "N", value_parser = positive())]
    ctx: Option<u32>,
    /// Type of the attention cache
    #[arg(long, global = true, help_heading = TUNING, ignore_case = true, default_value = "f16", value_parser = one_of(KvType::NAMES))]
    kv: KvType,
    /// How the GPU attends where an indexer has chosen the keys; auto goes by the depth
    #[arg(long, global = true, help_heading = TUNING, ignore_case = true, default_value = "auto", value_parser = one_of(AttentionPath::NAMES))]
    attention: AttentionPath,
    /// Whether an answer that repeats earlier text checks several tokens a step; auto goes by measured time
    #[arg(long, global = true, help_heading = TUNING, ignore_case = true, default_value = "auto", value_parser = one_of(Speculation::NAMES))]
    speculation: Speculation,
    /// fast may round activations to 8 bits [default: fast for run and bench, and otherwise exact]
    #[arg(long, global = true, help_heading = TUNING, ignore_case = true, value_parser = one_of(Precision::NAMES))]
    precision: Option<Precision>,
    /// Whether a model's first load times a few kernels and keeps the fastest; auto does on a hardware GPU
    #[arg(long, global = true, help_heading = TUNING, ignore_case = true, default_value = "auto", value_parser = one_of(Autotune::NAMES))]
    autotune: Autotune,
    /// Memory for checkpoints of a recurrent model's state [default: 192]
    #[arg(long, global = true, help_heading = TUNING, value_name = "MIB")]
    state_memory: Option<u32>,
    /// Convert a Hugging Face checkpoint to this type while loading it
    #[arg(long, global = true, ignore_case = true, value_name = "TYPE", value_parser = one_of(Quantization::NAMES))]
    quant: Option<Quantization>,
    /// Split text as this pre-tokenizer does, such as llama-bpe or qwen2, whatever the model says
    #[arg(long, global = true, help_heading = MODEL, value_name = "NAME")]
    pre_tokenizer: Option<String>,
    /// Use this Jinja chat template in place of the model's own
    #[arg(long, global = true, help_heading = MODEL, value_name = "FILE")]
    chat_template: Option<PathBuf>,
    /// When the model's own sampling settings apply: auto is if no sampling flag or seed is given, and model is always
    /// [default: auto; model for serve]
    #[arg(long, global = true, help_heading = MODEL, ignore_case = true, value_parser = one_of(Sampling::NAMES))]
    sampling: Option<Sampling>,
    /// The vision projector [default: the model's own]; convert and synth write it here
    #[arg(long, global = true, help_heading = MODEL, value_name = "FILE")]
    mmproj: Option<String>,
    /// Scale images down to at most this many pixels [default: 1048576]
    #[arg(long, global = true, help_heading = MODEL, value_name = "N", value_parser = positive())]
    image_pixels: Option<u32>,
    /// Where the large table of Gemma 4 or Qwen4 goes; auto chooses by the device's memory
    #[arg(long, global = true, help_heading = TUNING, ignore_case = true, default_value = "auto", value_parser = one_of(Tables::NAMES))]
    tables: Tables,
    /// How embed makes one vector of a text [default: the model's own way]
    #[arg(long, global = true, help_heading = MODEL, ignore_case = true, value_parser = one_of(Pooling::NAMES))]
    pooling: Option<Pooling>,
    #[command(flatten)]
    pub lora: Lora,
}

#[derive(Args, Clone)]
pub struct Lora {
    /// Apply this LoRA adapter, a GGUF file
    #[arg(long, global = true, help_heading = MODEL, value_name = "FILE")]
    lora: Option<String>,
    /// How much of the adapter applies
    #[arg(
        long,
        global = true, help_heading = MODEL,
        value_name = "X",
        default_value_t = 1.0,
        requires = "lora",
        allow_negative_numbers = true
    )]
    lora_scale: f32,
}

impl Lora {
    pub fn is_given(&self) -> bool {
        self.lora.is_some()
    }

    /// Downloads the adapter, if it is not here.
    pub async fn pull(&self, options: &LoadOptions) -> Result<()> {
        let Some(name) = &self.lora else { return Ok(()) };
        locate(name, options)?.open_adapter().await.map(drop).map_err(|cause| cause.about(name))
    }

    pub async fn apply(&self, mut model: Model) -> Result<Model> {
        if let Some(name) = &self.lora {
            model.load_adapter(name, self.lora_scale).await?;
        }
        Ok(model)
    }

    pub async fn load(&self, model: &str, options: &LoadOptions) -> Result<Model> {
        self.apply(Model::load(model, options).await?).await
    }
}

impl Shared {
    pub fn options(&self) -> Result<LoadOptions> {
        let progress = Progress::default();
        Ok(LoadOptions {
            backend: self.backend.unwrap_or_default(),
            adapter: self.adapter.clone(),
            baseline: self.baseline,
            device: None,
            context: self.ctx,
            kv: self.kv,
            attention: self.attention,
            speculation: self.speculation,
            precision: self.precision,
            autotune: self.autotune,
            state_memory: self.state_memory.map(|mebibytes| u64::from(mebibytes) << 20),
            concurrency: None,
            quantize: self.quant,
            pre_tokenizer: self.pre_tokenizer.clone(),
            chat_template: self.chat_template.as_deref().map(read_file).transpose()?,
            sampling: self.sampling.unwrap_or_default(),
            mmproj: self.mmproj.clone(),
            image_pixels: self.image_pixels,
            tables: self.tables,
            device_memory: None,
            pooling: self.pooling,
            on_event: Some(Arc::new(move |event| progress.show(event))),
            needs_no_text: false,
            is_offline: false,
            on_headers: None,
        })
    }

    pub fn preferring_models_sampling(&self, options: LoadOptions) -> LoadOptions {
        LoadOptions { sampling: self.sampling.unwrap_or(Sampling::Model), ..options }
    }

    pub fn preferring_gpu(&self, options: LoadOptions) -> LoadOptions {
        LoadOptions { backend: self.backend.unwrap_or(Backend::Gpu), ..options }
    }
}
