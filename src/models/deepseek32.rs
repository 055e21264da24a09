//! DeepSeek-V3.2: V3 with an indexer that chooses the keys of each layer.

use super::Family;
use super::deepseek2::latent_decoder;
use super::experts::ExpertStyle;
use super::latent::{IndexerStyle, LatentStyle};
use crate::graph::Pairing;

const INDEXER: IndexerStyle = IndexerStyle { pairing: Pairing::Halves, trailing: false, epsilon: Some(1e-6) };

pub const FAMILY: Family = Family::of_gguf("deepseek32", |net| {
    latent_decoder(net, LatentStyle { indexer: Some(INDEXER), ..LatentStyle::default() }, ExpertStyle::DEEPSEEK)
});
