//! The flags that every command takes.

use super::progress::Progress;
use crate::{Backend, KvType, LoadOptions, Quantization};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::sync::Arc;

const KV_TYPES: &[(&str, KvType)] = &[("f16", KvType::F16), ("f32", KvType::F32)];

fn one_of<T: Copy + Send + Sync + 'static>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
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
    #[arg(long, global = true)]
    baseline: bool,
    /// Context length in tokens [default: 4096, or the trained length if that is less]
    #[arg(long, global = true, value_name = "N", value_parser = positive())]
    ctx: Option<u32>,
    /// Type of the attention cache
    #[arg(long, global = true, ignore_case = true, default_value = "f16", value_parser = one_of(KV_TYPES))]
    kv: KvType,
    /// Memory for checkpoints of a recurrent model's state [default: 192]
    #[arg(long, global = true, value_name = "MIB")]
    state_memory: Option<u32>,
    /// Convert a Hugging Face checkpoint to this type while loading it
    #[arg(long, global = true, ignore_case = true, value_name = "TYPE", value_parser = one_of(Quantization::NAMES))]
    quant: Option<Quantization>,
    /// Split text as this pre-tokenizer does, such as llama-bpe or qwen2, whatever the model says
    #[arg(long, global = true, value_name = "NAME")]
    pre_tokenizer: Option<String>,
}

impl Shared {
    pub fn options(&self) -> LoadOptions {
        let progress = Progress::default();
        LoadOptions {
            backend: self.backend.unwrap_or_default(),
            adapter: self.adapter.clone(),
            baseline: self.baseline,
            device: None,
            context: self.ctx,
            kv: self.kv,
            state_memory: self.state_memory.map(|mebibytes| u64::from(mebibytes) << 20),
            quantize: self.quant,
            pre_tokenizer: self.pre_tokenizer.clone(),
            on_event: Some(Arc::new(move |event| progress.show(event))),
        }
    }

    pub fn preferring_gpu(&self) -> LoadOptions {
        LoadOptions { backend: self.backend.unwrap_or(Backend::Gpu), ..self.options() }
    }
}
