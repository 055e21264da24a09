//! A LoRA adapter, matched to the weights of a graph.

mod peft;

pub use peft::Peft;

use crate::error::{Result, bail, ensure};
use crate::format::{Container, Tensor};
use crate::graph::{Delta, Graph, Lora, Op, Weight, WeightId};
use std::collections::BTreeSet;

const MAX_RANK: u32 = 1024;

pub enum AdapterFiles {
    Gguf(Container),
    Peft(Peft),
}

impl AdapterFiles {
    /// As the GGUF file of an adapter for this model.
    pub fn for_model(self, model: &Container, family: &str) -> Result<Container> {
        match self {
            Self::Gguf(file) => Ok(file),
            Self::Peft(adapter) => adapter.converted(model, family),
        }
    }
}

/// A pair may have an alpha of its own. Under the family's name, it counts in the adapter's fingerprint.
fn alpha_key(family: &str, weight: &str) -> String {
    format!("{family}.lora_alpha.{weight}")
}

/// `model` holds the tensors that `graph` was built from.
pub async fn read(file: &Container, family: &str, model: &Container, graph: &Graph, scale: f32) -> Result<Lora> {
    let metadata = &file.metadata;
    let file_type = metadata.text("general.type")?;
    let adapter_type = metadata.text("adapter.type")?;
    let is_lora = file_type == Some("adapter") && adapter_type == Some("lora");
    ensure!(is_lora, InvalidModel, "this is not a LoRA adapter");
    let lora_family = metadata.text("general.architecture")?.unwrap_or_default();
    ensure!(lora_family == family, InvalidModel, "the adapter is for a {lora_family} model, and this one is {family}");
    if let Some(key) = metadata.0.keys().find(|key| key.starts_with("adapter.alora.")) {
        bail!(Unsupported, "an adapter that only acts after certain tokens ({key}) is not supported");
    }
    let mut names = BTreeSet::new();
    for name in file.tensors.keys() {
        match name.strip_suffix(".lora_a").or(name.strip_suffix(".lora_b")) {
            Some(stem) => names.insert(stem),
            None => bail!(Unsupported, "the adapter's tensor {name} is not one of a low-rank pair"),
        };
    }
    ensure!(!names.is_empty(), InvalidModel, "the adapter holds no weights");
    let alpha = metadata.float("adapter.lora.alpha")?.unwrap_or(0.0) as f32;
    let mut deltas = Vec::new();
    for name in names {
        let [Some(down), Some(up)] = ["a", "b"].map(|half| file.tensors.get(&format!("{name}.lora_{half}"))) else {
            bail!(InvalidModel, "the adapter has only one of {name}.lora_a and {name}.lora_b");
        };
        let rank = up.columns();
        ensure!(rank <= MAX_RANK, Unsupported, "the adapter's rank of {rank} is over the limit of {MAX_RANK}");
        let alpha = metadata.float(&alpha_key(family, name))?.map_or(alpha, |own| own as f32);
        let mut factor = if alpha == 0.0 { 1.0 } else { alpha / rank as f32 };
        // The graph scales the sum, and the adapter was trained on a weight that had been scaled already.
        if let Some(weight_scale) =
            model.tensors.get(&name.replace(".weight", ".scale")).filter(|own| own.columns() == 1)
        {
            factor /= weight_scale.read_values().await?[0];
        }
        ensure!(factor.is_normal(), InvalidModel, "the adapter's alpha gives {name} a factor of {factor}");
        let uses = uses(graph, name);
        ensure!(
            !uses.is_empty(),
            InvalidModel,
            "the adapter changes {name}, which is no projection or table of this model"
        );
        for (weight, is_gathered) in uses {
            let delta = Delta { weight, is_gathered, down: down.clone(), up: up.clone(), factor };
            deltas.push(fit(delta, &graph.weights[weight.0], model).map_err(|cause| cause.about(name))?);
        }
    }
    Ok(Lora { deltas, scale })
}

/// The weights that a name stands for, and whether they are gathered from. Where the embedding is also the output
/// matrix, each use is adapted under its own name.
fn uses(graph: &Graph, name: &str) -> BTreeSet<(WeightId, bool)> {
    let name_of = |weight: WeightId| graph.weights[weight.0].name.as_str();
    let mut uses = BTreeSet::new();
    for node in &graph.nodes {
        match node.op {
            Op::Gather { table, .. } if name_of(table) == name && graph[table].columns() == node.shape.width => {
                uses.insert((table, true));
            }
            Op::MatMul { weight, .. } => {
                let used_as = if name_of(weight) == "token_embd.weight" { "output.weight" } else { name_of(weight) };
                if used_as == name {
                    uses.insert((weight, false));
                }
            }
            _ => {}
        }
    }
    uses
}

/// Checks the pair's shapes, and takes the rows that the graph took.
fn fit(mut delta: Delta, weight: &Weight, model: &Container) -> Result<Delta> {
    let shape = |tensor: &Tensor| [tensor.columns(), tensor.rows()];
    let [columns, rows] = shape(&model.tensors[&weight.name]);
    let rank = delta.up.columns();
    let wanted = if delta.is_gathered { [[rank, rows], [rank, columns]] } else { [[columns, rank], [rank, rows]] };
    let found = [shape(&delta.down), shape(&delta.up)];
    ensure!(found == wanted, InvalidModel, "the adapter's pair has shapes {found:?}, and this model needs {wanted:?}");
    if let Some(rows) = &weight.picked {
        delta.up = delta.up.pick_rows(rows.iter().copied())?;
    }
    Ok(delta)
}
