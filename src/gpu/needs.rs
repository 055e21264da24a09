//! What a model must read and compute, from its graph, and what a plan does read, from its dispatches.

use super::StepSize;
use super::dispatch::Resource;
use super::layout::Layout;
use super::recipe::{PlanKey, Recipe};
use crate::graph::fuse::{Projection, Stage};
use crate::graph::{Cache, Space, StateSize, WeightId, caches_of};

/// The bytes that decoding a token at this depth needs: its weights as the file has them, its keys and values, and one
/// copy of any recurrent state.
pub fn bytes_needed(layout: &Layout, depth: u32) -> u64 {
    let graph = &layout.graph;
    let kv = layout.config.kv.dtype();
    let value_bytes = kv.block_bytes() as f64 / kv.block_values() as f64;
    let of_stage = |(_, stage): &(_, Stage)| match stage {
        Stage::Project(projection) => {
            active_fraction(projection) * projection.weights.iter().map(|id| graph[*id].bytes() as f64).sum::<f64>()
        }
        _ => caches(layout, stage, depth).map(|(cache, keys)| keys * cache.entry_values() as f64 * value_bytes).sum(),
    };
    layout.program.stages.iter().map(of_stage).sum::<f64>() as u64 + 4 * StateSize::of(&graph.states).slot
}

/// The bytes that the dispatches of such a token read: weights and caches as the GPU holds them, state, constants, and
/// every activation buffer that is bound for reading, whole. What several workgroups of a dispatch read counts once,
/// except for keys and values.
pub fn bytes_read(layout: &Layout, depth: u32) -> u64 {
    let recipe = Recipe::new(layout, PlanKey::new(1, 1, true), false);
    let step = StepSize::of_sequence(1, depth);
    let slots = layout.slots.bytes(1);
    let mut bytes = 4 * u64::from(layout.constant_words);
    for dispatch in recipe.dispatches.iter().filter(|dispatch| dispatch.workgroups(&step).is_some()) {
        let keys = dispatch.bytes_read.max_keys.map_or(depth, |most| most.min(depth));
        bytes += (dispatch.bytes_read.fixed + dispatch.bytes_read.per_key * f64::from(keys)) as u64;
        for (at, binding) in dispatch.bindings.iter().enumerate() {
            bytes += match binding.resource {
                _ if dispatch.bindings[..at].contains(binding) => 0,
                Resource::Scratch(index) if !binding.is_written => recipe.scratch[index],
                Resource::Slots(index) => slots[index],
                _ => 0,
            };
        }
    }
    bytes
}

/// The multiply-adds of the projections, attention and recurrences of a prompt that starts at `depth`, with the logits
/// of its last row.
pub fn multiply_adds(layout: &Layout, rows: u32, depth: u32) -> f64 {
    let of_stage = |(made, stage): &(_, Stage)| {
        let first = if layout.program.place(*made).shape.space == Space::Outputs { rows } else { 1 };
        let of_row = |depth: u32| match stage {
            Stage::Project(projection) => {
                let size = |id: &WeightId| f64::from(layout.graph[*id].rows()) * f64::from(layout.graph[*id].columns());
                active_fraction(projection) * projection.weights.iter().map(size).sum::<f64>()
            }
            Stage::Attention { attention, .. } => caches(layout, stage, depth)
                .map(|(cache, keys)| keys * f64::from(attention.heads * (cache.key_size + cache.value_size())))
                .sum(),
            // The state is read for the key, updated, and read for the query.
            Stage::Recurrence { recurrence, .. } => f64::from(3 * recurrence.width() * recurrence.key_size()),
            _ => 0.0,
        };
        (depth + first..=depth + rows).map(of_row).sum::<f64>()
    };
    layout.program.stages.iter().map(of_stage).sum()
}

/// How much of its matrices a row uses.
fn active_fraction(projection: &Projection) -> f64 {
    projection.groups.map_or(1.0, |groups| f64::from(groups.slots) / f64::from(groups.matrices))
}

/// The caches of a stage, each with the entries that a row at this depth reads.
fn caches(layout: &Layout, stage: &Stage, depth: u32) -> impl Iterator<Item = (Cache, f64)> {
    let mask = if let Stage::Attention { attention, .. } = stage { attention.mask } else { None };
    caches_of(stage.parts()).into_iter().map(move |id| {
        let cache = layout.graph.cache(id);
        let most = cache.reach.window().or(mask.map(|mask| mask.bound)).unwrap_or(u32::MAX);
        (cache, f64::from(most.min(depth / cache.stride)))
    })
}
