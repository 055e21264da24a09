//! `weft inspect MODEL --shaders DIR`.

use super::io::say;
use crate::LoadOptions;
use crate::engine::load::Opened;
use crate::error::{Error, Result};
use crate::gpu::Capabilities;
use crate::gpu::recipe::{PlanKey, Recipe};
use crate::gpu::shader::Shader;
use crate::gpu::step::StepSize;
use crate::gpu::tuning::Tuning;
use crate::graph::{Output, Precision};
use serde_json::json;
use std::collections::HashMap;
use std::path::Path;

const PROMPT_ROWS: u32 = 512;
/// The rows before each step, which decide its workgroups.
const DEPTH: u32 = 512;
/// The kinds of step, with their rows. A prompt comes in each arithmetic that a tuning may choose.
const STEPS: [(&str, u32, Tuning); 6] = [
    ("decode", 1, Tuning::DEFAULT),
    ("prompt", PROMPT_ROWS, Tuning::DEFAULT),
    ("prompt-f16", PROMPT_ROWS, Tuning { f16: 1, ..Tuning::DEFAULT }),
    ("prompt-int8", PROMPT_ROWS, Tuning { int8: 1, ..Tuning::DEFAULT }),
    ("short", 64, Tuning::DEFAULT),
    ("few", 16, Tuning::DEFAULT),
];
/// So that no step is cut short, as on a desktop GPU.
const BINDING_BYTES: u64 = 1 << 30;

/// Writes the WGSL of each variant that the model uses on a device whose narrowest subgroup has this width, and
/// lists the dispatches of each step.
pub fn write(opened: &Opened, options: &LoadOptions, folder: &Path, subgroup_width: u32) -> Result<()> {
    let capabilities =
        Capabilities { subgroup_width, binding_bytes: BINDING_BYTES, has_packed_dot: true, ..Capabilities::BASELINE };
    let mut layout = opened.memory(Some(capabilities), options)?.layout;
    std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
    let save = |name: &str, text: String| {
        let path = folder.join(name);
        std::fs::write(&path, text).map_err(|cause| Error::io("write", &path, cause)).map(|()| path)
    };
    // Each variant is named after the first step that has it.
    let mut names = HashMap::new();
    let mut listing = json!({});
    for (step, rows, tuning) in STEPS {
        layout.capabilities.tuning = tuning;
        let rows = rows.min(layout.step_rows());
        let key = PlanKey::new(rows as usize, 1, layout.graph.has_output(Output::Logits));
        let size = StepSize::of_sequence(rows, DEPTH + rows);
        let mut listed = Vec::new();
        for dispatch in Recipe::new(&layout, PlanKey { precision: Precision::Fast, ..key }, true).dispatches {
            let shader = &dispatch.shader;
            if !names.contains_key(shader) {
                let name = file_name(names.len(), shader, step);
                say!("{}", save(&name, shader.source(false)?)?.display())?;
                names.insert(shader.clone(), name);
            }
            if let Some(grid) = dispatch.workgroups(&size) {
                listed.push(json!({ "file": names[shader], "label": dispatch.label, "workgroups": grid }));
            }
        }
        listing[step] = listed.into();
    }
    save("dispatches.json", listing.to_string()).map(drop)
}

fn file_name(number: usize, shader: &Shader, step: &str) -> String {
    let dtypes = shader.settings["dtypes"].as_array().into_iter().flatten().filter_map(|dtype| dtype.as_str());
    let words = Vec::from_iter([shader.kernel].into_iter().chain(dtypes).chain([step]));
    format!("{number:02}-{}.wgsl", words.join("-"))
}
