//! Models: a file's metadata and tensors in, a graph out. Nothing here names a kernel, a buffer or a backend.

mod blocks;
pub mod checkpoint;
mod families;
pub mod lora;
mod net;
pub mod ollama;
pub mod retrieval;
pub mod speech;
pub mod synth;
pub mod towers;
mod unread;

pub use families::FAMILIES;
pub use unread::warning;

use crate::error::{Result, bail, ensure};
use crate::format::Container;
use crate::graph::{GatherIndex, Graph, Op, WeightId};
use net::Net;

pub struct Architecture {
    pub graph: Graph,
    pub trained_context: u32,
    /// The most tokens that the graph is right for, and why.
    pub context_limit: Option<(u32, &'static str)>,
    /// Settings and tensors of the file that the graph does not read, and that may matter.
    pub unused: Vec<String>,
    /// A table that [`Graph::fetch_on_demand`] may leave in its file.
    pub large_table: Option<WeightId>,
}

/// Whether a family, by its name in GGUF or in `config.json`, turns speech into text.
pub fn transcribes(family: Option<&str>) -> bool {
    family == Some(families::whisper::FAMILY.name)
}

pub fn build(container: &Container) -> Result<Architecture> {
    let metadata = &container.metadata;
    ensure!(metadata.text("general.type")? != Some("adapter"), InvalidModel, "this is a LoRA adapter, not a model");
    let family = match metadata.text("general.architecture")? {
        None => bail!(InvalidModel, "the file does not name its architecture (general.architecture)"),
        Some("clip") => bail!(InvalidModel, "this is a vision projector (mmproj), not a language model"),
        Some(name) => families::find(ollama::family_name(name, container))?,
    };
    ensure!(!container.tensors.is_empty(), InvalidModel, "the file holds no weights");
    if let Some(key) = metadata.0.keys().find(|key| key.starts_with("prism.hadamard.")) {
        bail!(Unsupported, "Hadamard-folded weights ({key}) are not supported");
    }
    let container = &ollama::translated(container, family.name)?;
    let mut net = Net::new(container, family.name)?;
    net.ignored.extend(ollama::TOWER_TENSORS.map(String::from));
    let trained_context = net.size("context_length")?;
    let last = (family.build)(&mut net)?;
    let window = net.long_window()?.map(|window| (window, "its sliding window is not supported"));
    if window.is_some() {
        net.int("attention.sliding_window")?;
    }
    let unused = unread::unused(&net, container)?;
    let large_table = net.large_table;
    let graph = net.graph.finish_as(net.last_output, last);
    let positions = graph.nodes.iter().find_map(|node| match node.op {
        Op::Gather { table, index: GatherIndex::Position, .. } => {
            Some((graph[table].rows(), "its positions are learned"))
        }
        _ => None,
    });
    let context_limit = positions.into_iter().chain(window).chain(net.context_limit).min();
    Ok(Architecture { graph, trained_context, context_limit, unused, large_table })
}
