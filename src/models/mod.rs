//! Model families: metadata in, graph out. One file a family, on the blocks in [`net`] and [`blocks`].

mod blocks;
pub mod checkpoint;
mod gpt2;
mod llama;
mod net;
mod qwen2;
mod qwen3;
pub mod synth;

use crate::error::{Result, bail, ensure, error};
use crate::format::Container;
use crate::graph::{GatherIndex, Graph, Op, ValueId};
use checkpoint::Import;
use net::Net;
use std::collections::HashSet;

pub struct Family {
    /// GGUF's `general.architecture`, and transformers' `model_type`.
    pub name: &'static str,
    /// Adds the model's ops and returns its logits.
    build: fn(&mut Net) -> Result<ValueId>,
    /// Describes a Hugging Face checkpoint in GGUF's terms.
    import: fn(&mut Import) -> Result<()>,
}

pub const FAMILIES: [Family; 4] = [gpt2::FAMILY, llama::FAMILY, qwen2::FAMILY, qwen3::FAMILY];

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
    let mut net = Net::new(container, family.name)?;
    let trained_context = net.size("context_length")?;
    let logits = (family.build)(&mut net)?;
    let graph = net.graph.finish(logits);

    let used: HashSet<_> = graph.weights.iter().map(|weight| &weight.name).collect();
    let unused: Vec<_> = container.tensors.keys().filter(|name| !used.contains(name)).cloned().collect();
    if let Some(name) = unused.iter().find(|name| name.ends_with(".scale")) {
        bail!(Unsupported, "tensor {name} scales a projection, which is not supported");
    }
    let context_limit = graph.nodes.iter().find_map(|node| match node.op {
        Op::Gather { table, index: GatherIndex::Position } => Some(graph[table].rows()),
        _ => None,
    });
    Ok(Architecture { graph, trained_context, context_limit, unused })
}
