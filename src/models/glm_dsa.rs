//! GLM-5: DeepSeek-V3.2 with another RoPE in its indexer, whose choice later layers may share.

use super::Family;
use super::deepseek2::latent_decoder;
use super::experts::ExpertStyle;
use super::latent::{IndexerStyle, LatentStyle};
use crate::graph::Pairing;

const INDEXER: IndexerStyle = IndexerStyle { pairing: Pairing::Adjacent, trailing: false, epsilon: Some(1e-6) };

pub const FAMILY: Family = Family::of_gguf("glm-dsa", |net| {
    latent_decoder(net, LatentStyle { indexer: Some(INDEXER), ..LatentStyle::default() }, ExpertStyle::DEEPSEEK)
});
