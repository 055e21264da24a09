//! Hunyuan 4: four residual streams, and sparse latent attention with sinks and gates.

use super::Family;
use super::experts::{ExpertStyle, mixture};
use super::latent::{IndexerStyle, LatentStyle, latent_attention};
use super::net::Net;
use super::streams::{self, Return};
use crate::error::Result;
use crate::graph::{Pairing, ValueId};

pub const FAMILY: Family = Family::of_gguf("hy_v4", build);

fn build(net: &mut Net) -> Result<ValueId> {
    net.skip_drafts()?;
    let is_sparse = net.int("attention.indexer.top_k")?.is_some_and(|keep| keep > 0);
    let indexer = is_sparse.then_some(IndexerStyle { pairing: Pairing::Adjacent, trailing: true, epsilon: None });
    let style = LatentStyle { indexer, sinks_and_gates: true, ..LatentStyle::default() };
    let magnitude = net.required("hyper_connection.magnitude", net.float("hyper_connection.magnitude")?)? as f32;
    let attention = |net: &mut Net, layer, x| latent_attention(net, layer, x, style);
    streams::decoder(net, Return::Apart { magnitude }, &attention, &|net, layer, x| {
        mixture(net, layer, x, ExpertStyle::DEEPSEEK)
    })
}
