//! Models: a file's metadata and tensors in, a graph out. Nothing here names a kernel, a buffer or a backend.

mod blocks;
pub mod checkpoint;
mod families;
pub mod lora;
mod net;
pub mod ollama;
pub mod synth;
pub mod towers;
mod unread;

pub use families::FAMILIES;
pub use unread::warning;

use crate::error::{Result, bail, ensure};
use crate::format::{Container, Value};
use crate::graph::{GatherIndex, Graph, Op, Output, WeightId};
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

pub fn build(container: &Container) -> Result<Architecture> {
    let metadata = &container.metadata;
    ensure!(metadata.text("general.type")? != Some("adapter"), InvalidModel, "this is a LoRA adapter, not a model");
    let family = match metadata.text("general.architecture")? {
        None => bail!(InvalidModel, "the file does not name its architecture (general.architecture)"),
        Some("clip") => bail!(InvalidModel, "this is a vision projector (mmproj), not a language model"),
        Some(name) => families::find(ollama::family_name(name))?,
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
    let window = long_window(&net, trained_context)?.map(|window| (window, "its sliding window is not supported"));
    let unused = unread::unused(&net, container)?;
    let large_table = net.large_table;
    // A decoder has named its hidden state on the way to its logits. An encoder ends in its own.
    let name = if net.graph.outputs.is_empty() { Output::Hidden } else { Output::Logits };
    let graph = net.graph.finish_as(name, last);
    let positions = graph.nodes.iter().find_map(|node| match node.op {
        Op::Gather { table, index: GatherIndex::Position, .. } => {
            Some((graph[table].rows(), "its positions are learned"))
        }
        _ => None,
    });
    let context_limit = positions.into_iter().chain(window).min();
    Ok(Architecture { graph, trained_context, context_limit, unused, large_table })
}

/// A sliding window that the family does not apply. Within it nothing slides, so a long one only bounds the context.
fn long_window(net: &Net, trained_context: u32) -> Result<Option<u32>> {
    const SETTING: &str = "attention.sliding_window";
    let is_long = |(_, setting, value): (_, &str, &Value)| {
        setting == SETTING && matches!(value, Value::Int(window) if *window >= trained_context.min(4096).into())
    };
    if net.unread_settings().any(is_long) { net.int(SETTING) } else { Ok(None) }
}
