//! Chooses few stages of a model that between them use each of its kernels with each of its weight types.

use super::probe::{self, Target};
use crate::check::GraphTest;
use crate::error::Result;
use crate::gpu::Capabilities;
use crate::gpu::dispatch::Dispatch;
use crate::gpu::layout::Layout;
use crate::gpu::recipe::{PlanKey, Recipe};
use crate::graph::{Output, Precision};
use std::collections::BTreeSet;

/// Steps of these sizes take every kernel. A short prompt is first, since its pipelines are the first that a model needs.
const STEP_ROWS: [u32; 5] = [32, 1, 64, 512, 4];

/// The settings that make another algorithm of a kernel, and not only another size of it.
const DISTINCT_SETTINGS: [&str; 7] = ["grouping", "layer_norm", "kv", "masked", "stages", "rule", "rounding"];

/// A kernel with one weight type and one algorithm.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub kernel: &'static str,
    details: String,
}

pub fn forms<'a>(dispatches: impl IntoIterator<Item = &'a Dispatch>) -> BTreeSet<Form> {
    let mut forms = BTreeSet::new();
    for Dispatch { shader, .. } in dispatches {
        let algorithm = DISTINCT_SETTINGS.map(|name| shader.settings[name].to_string()).join(" ");
        let algorithm = format!("{algorithm} {}", shader.settings["prologue"].is_string());
        let dtypes = shader.settings["dtypes"].as_array().map_or(&[serde_json::Value::Null][..], Vec::as_slice);
        let form = |dtype| Form { kernel: shader.kernel, details: format!("{dtype} {algorithm}") };
        forms.extend(dtypes.iter().map(form));
    }
    forms
}

/// A small graph that uses the kernels of one stage.
pub struct Probe {
    pub test: GraphTest,
    pub dispatches: Vec<Dispatch>,
    pub capabilities: Capabilities,
    /// Those that no earlier probe has in this form. It is they that are at fault if it is the first to fail.
    pub kernels: Vec<&'static str>,
    target: Target,
}

impl Probe {
    fn new(layout: &Layout, target: Target, kernels: Vec<&'static str>) -> Result<Self> {
        let capabilities = layout.capabilities;
        let test = GraphTest { tuning: capabilities.tuning, ..probe::build(layout, target)? };
        Ok(Self { dispatches: test.dispatches(capabilities)?, test, capabilities, kernels, target })
    }

    /// The same probe, for a layout with other capabilities.
    pub fn rebuilt_for(&self, layout: &Layout) -> Result<Self> {
        Self::new(layout, self.target, self.kernels.clone())
    }
}

#[derive(Default)]
pub struct Probes {
    pub built: Vec<Probe>,
    /// Kernels for which no probe could be built. That says nothing about the device, so it refuses no model.
    pub unchecked: Vec<&'static str>,
}

pub struct Coverage<'a> {
    layout: &'a Layout,
    recipes: Vec<(PlanKey, Recipe)>,
}

impl<'a> Coverage<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let samples = layout.graph.has_output(Output::Logits);
        let raw = layout.graph.raw_width() > 0;
        let key = |rows: u32| PlanKey { raw, ..PlanKey::new(rows.min(layout.step_rows()) as usize, 1, samples) };
        let exact = STEP_ROWS.map(key);
        let rounding = exact.iter().filter(|key| layout.capabilities.uses_int8(key.rows));
        let keys = rounding.map(|key| PlanKey { precision: Precision::Fast, ..*key }).chain(exact);
        Self { layout, recipes: keys.map(|key| (key, Recipe::new(layout, key, true))).collect() }
    }

    /// Those of the model, in steps of every size.
    pub fn dispatches(&self) -> impl Iterator<Item = &Dispatch> {
        self.recipes.iter().flat_map(|(_, recipe)| &recipe.dispatches)
    }

    pub fn probes(&self) -> Probes {
        let mut probes = Probes::default();
        let mut covered = BTreeSet::new();
        let mut lacking = BTreeSet::new();
        for (target, dispatches) in self.targets() {
            let wanted = forms(dispatches);
            if wanted.is_subset(&covered) || !probe::exists(self.layout, target) {
                continue;
            }
            let Ok(mut probe) = Probe::new(self.layout, target, Vec::new()) else {
                lacking.extend(wanted);
                continue;
            };
            let own = forms(&probe.dispatches);
            probe.kernels = own.difference(&covered).map(|form| form.kernel).collect();
            probe.kernels.dedup();
            covered.extend(own);
            probes.built.push(probe);
        }
        probes.unchecked = lacking.difference(&covered).map(|form| form.kernel).collect();
        probes.unchecked.dedup();
        probes
    }

    /// Everything that could be probed, with its dispatches in the model.
    fn targets(&self) -> impl Iterator<Item = (Target, &[Dispatch])> {
        self.recipes.iter().flat_map(|&(PlanKey { rows, precision, .. }, ref recipe)| {
            let stages = recipe.stages.iter().enumerate();
            let stages = stages.map(move |(index, own)| (Target::Stage { index, rows, precision }, own.clone()));
            let sampler = (Target::Sampler, recipe.sampler..recipe.dispatches.len());
            stages.chain([sampler]).map(|(target, own)| (target, &recipe.dispatches[own]))
        })
    }
}
