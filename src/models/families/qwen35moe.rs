//! Qwen3.5 with a mixture of experts, and a gated shared expert.
//!
//! Reference: transformers' `qwen3_5_moe_text` model. llama.cpp calls the architecture `qwen35moe`.

use super::{Family, qwen3moe, qwen35};
use crate::error::Result;
use crate::graph::{HeadOrder, ValueId};
use crate::models::blocks::experts::{ExpertStyle, moe};
use crate::models::checkpoint::Import;
use crate::models::net::Net;

pub const FAMILY: Family = Family::decoder("qwen35moe", &["qwen3_5_moe", "qwen3_5_moe_text"], build, import);

fn build(net: &mut Net) -> Result<ValueId> {
    qwen35::hybrid(net, HeadOrder::Tiled, &|net, layer, x| moe(net, layer, x, ExpertStyle::QWEN))
}

fn import(checkpoint: &mut Import) -> Result<()> {
    qwen35::import_hybrid(checkpoint)?;
    qwen3moe::import_experts(checkpoint)
}
