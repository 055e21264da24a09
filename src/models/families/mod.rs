//! One file a family: how its graph is built from GGUF metadata, and how its Hugging Face checkpoint is imported.

mod bert;
mod deepseek2;
mod deepseek32;
mod deepseek4;
mod gemma2;
mod gemma3;
mod gemma4;
mod gemma_embedding;
mod glm_dsa;
mod gpt2;
mod gpt_oss;
mod granite;
mod hy_v4;
mod kimi_linear;
mod lfm2;
mod llama;
mod mistral3;
mod modern_bert;
mod mpnet;
mod nomic_bert;
mod phi3;
mod qwen2;
mod qwen3;
pub(super) mod qwen35;
mod qwen35moe;
mod qwen3moe;
mod qwen3next;
mod qwen3vl;
mod qwen4exp;
mod rwkv6qwen2;
mod rwkv7;
mod smollm3;
pub(super) mod whisper;

use super::checkpoint::Import;
use super::net::Net;
use crate::error::{Result, error};
use crate::graph::ValueId;

pub struct Family {
    /// GGUF's `general.architecture`.
    pub name: &'static str,
    /// Adds the model's ops and returns its logits, or an encoder's last output.
    pub(super) build: fn(&mut Net) -> Result<ValueId>,
    /// The checkpoints that it imports, by transformers' `model_type`.
    pub(super) model_types: &'static [&'static str],
    /// Describes such a checkpoint in GGUF's terms.
    pub(super) import: fn(&mut Import) -> Result<()>,
    pub(super) is_encoder: bool,
}

impl Family {
    const fn decoder(
        name: &'static str,
        model_types: &'static [&'static str],
        build: fn(&mut Net) -> Result<ValueId>,
        import: fn(&mut Import) -> Result<()>,
    ) -> Self {
        Self { name, build, model_types, import, is_encoder: false }
    }

    const fn encoder(
        name: &'static str,
        model_types: &'static [&'static str],
        build: fn(&mut Net) -> Result<ValueId>,
        import: fn(&mut Import) -> Result<()>,
    ) -> Self {
        Self { is_encoder: true, ..Self::decoder(name, model_types, build, import) }
    }

    /// A family whose checkpoints are not imported.
    const fn of_gguf(name: &'static str, build: fn(&mut Net) -> Result<ValueId>) -> Self {
        Self::decoder(name, &[], build, |_| Ok(()))
    }
}

pub const FAMILIES: [Family; 35] = [
    bert::FAMILY,
    deepseek2::FAMILY,
    deepseek32::FAMILY,
    deepseek4::FAMILY,
    gemma2::FAMILY,
    gemma3::FAMILY,
    gemma4::FAMILY,
    gemma_embedding::FAMILY,
    glm_dsa::FAMILY,
    gpt2::FAMILY,
    gpt_oss::FAMILY,
    granite::DENSE,
    granite::HYBRID,
    granite::MOE,
    hy_v4::FAMILY,
    kimi_linear::FAMILY,
    lfm2::FAMILY,
    llama::FAMILY,
    mistral3::FAMILY,
    modern_bert::FAMILY,
    mpnet::FAMILY,
    nomic_bert::FAMILY,
    phi3::FAMILY,
    qwen2::FAMILY,
    qwen3::FAMILY,
    qwen35::FAMILY,
    qwen35moe::FAMILY,
    qwen3moe::FAMILY,
    qwen3next::FAMILY,
    qwen3vl::FAMILY,
    qwen4exp::FAMILY,
    rwkv6qwen2::FAMILY,
    rwkv7::FAMILY,
    smollm3::FAMILY,
    whisper::FAMILY,
];

pub fn find(name: &str) -> Result<&'static Family> {
    FAMILIES.iter().find(|family| family.name == name).ok_or_else(|| {
        let known = FAMILIES.map(|family| family.name).join(", ");
        error!(Unsupported, "the architecture {name:?} is not supported (these are: {known})")
    })
}
