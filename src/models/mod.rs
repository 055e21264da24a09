//! Model families: metadata in, graph out. One file a family, on the blocks in [`net`], [`blocks`] and
//! [`recurrent`].

mod blocks;
pub mod checkpoint;
mod gpt2;
mod lfm2;
mod llama;
mod net;
mod qwen2;
mod qwen3;
mod qwen35;
mod recurrent;
mod rwkv6qwen2;
mod rwkv7;
pub mod synth;

use crate::error::{Result, bail, ensure, error};
use crate::format::Container;
use crate::graph::{GatherIndex, Graph, Op, ValueId};
use checkpoint::Import;
use net::Net;
use std::collections::HashSet;

pub struct Family {
    /// GGUF's `general.architecture`.
    pub name: &'static str,
    /// Adds the model's ops and returns its logits.
    build: fn(&mut Net) -> Result<ValueId>,
    /// The checkpoints that it imports, by transformers' `model_type`.
    model_types: &'static [&'static str],
    /// Describes such a checkpoint in GGUF's terms.
    import: fn(&mut Import) -> Result<()>,
}

pub const FAMILIES: [Family; 8] = [
    gpt2::FAMILY,
    lfm2::FAMILY,
    llama::FAMILY,
    qwen2::FAMILY,
    qwen3::FAMILY,
    qwen35::FAMILY,
    rwkv6qwen2::FAMILY,
    rwkv7::FAMILY,
];

fn family(name: &str) -> Result<&'static Family> {
    FAMILIES.iter().find(|family| family.name == name).ok_or_else(|| {
        let known = FAMILIES.map(|family| family.name).join(", ");
        error!(Unsupported, "the architecture {name:?} is not supported (these are: {known})")
    })
}

pub struct Architecture {
    pub graph: Graph,
    pub trained_context: u32,
    /// Models with learned positions cannot go past them.
    pub context_limit: Option<u32>,
    /// Tensors of the file that the graph does not read.
    pub unused: Vec<String>,
}

pub fn build(container: &Container) -> Result<Architecture> {
    let metadata = &container.metadata;
    ensure!(metadata.text("general.type")? != Some("adapter"), InvalidModel, "this is a LoRA adapter, not a model");
    let family = match metadata.text("general.architecture")? {
        None => bail!(InvalidModel, "the file does not name its architecture (general.architecture)"),
        Some("clip") => bail!(InvalidModel, "this is a vision projector (mmproj), not a language model"),
        Some(name) => family(name)?,
    };
    ensure!(!container.tensors.is_empty(), InvalidModel, "the file holds no weights");
    if let Some(key) = metadata.0.keys().find(|key| key.starts_with("prism.hadamard.")) {
        bail!(Unsupported, "Hadamard-folded weights ({key}) are not supported");
    }
    let mut net = Net::new(container, family.name)?;
    let trained_context = net.size("context_length")?;
    let logits = (family.build)(&mut net)?;
    let graph = net.graph.finish(logits);

    let used: HashSet<_> = graph.weights.iter().map(|weight| &weight.name).collect();
    let is_ignored = |name: &str| net.ignored.iter().any(|prefix| name.starts_with(prefix));
    let unused =
        Vec::from_iter(container.tensors.keys().filter(|name| !used.contains(name) && !is_ignored(name)).cloned());
    if let Some(name) = unused.iter().find(|name| name.ends_with(".scale")) {
        bail!(Unsupported, "tensor {name} scales a projection, which is not supported");
    }
    let context_limit = graph.nodes.iter().find_map(|node| match node.op {
        Op::Gather { table, index: GatherIndex::Position } => Some(graph[table].rows()),
        _ => None,
    });
    Ok(Architecture { graph, trained_context, context_limit, unused })
}
