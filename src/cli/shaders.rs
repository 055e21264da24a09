//! `weft inspect MODEL --shaders DIR`.

use super::io::say;
use crate::LoadOptions;
use crate::engine::load::Opened;
use crate::error::{Error, Result};
use crate::gpu::Capabilities;
use crate::gpu::layout::Layout;
use crate::gpu::recipe::{PlanKey, Recipe};
use crate::gpu::shader::Shader;
use crate::gpu::tuning::Tuning;
use crate::graph::{Output, Precision};
use std::path::Path;

const PROMPT_ROWS: u32 = 512;
/// The kinds of step, with their rows. A prompt comes in each arithmetic that a tuning may choose.
const STEPS: [(&str, u32, Tuning); 6] = [
    ("decode", 1, Tuning::DEFAULT),
    ("prompt", PROMPT_ROWS, Tuning::DEFAULT),
    ("prompt-f16", PROMPT_ROWS, Tuning { f16: 1, ..Tuning::DEFAULT }),
    ("prompt-int8", PROMPT_ROWS, Tuning { int8: 1, ..Tuning::DEFAULT }),
    ("short", 32, Tuning::DEFAULT),
    ("few", 16, Tuning::DEFAULT),
];
/// So that no step is cut short, as on a desktop GPU.
const BINDING_BYTES: u64 = 1 << 30;

/// Writes the WGSL of each variant that the model uses on a device whose narrowest subgroup has this width.
pub fn write(opened: &Opened, options: &LoadOptions, folder: &Path, subgroup_width: u32) -> Result<()> {
    let capabilities = Capabilities { subgroup_width, binding_bytes: BINDING_BYTES, has_packed_dot: true, ..Capabilities::BASELINE };
    let variants = variants(opened.memory(Some(capabilities), options)?.layout);
    std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, cause))?;
    for (number, (shader, step)) in variants.iter().enumerate() {
        let dtypes = shader.settings["dtypes"].as_array().into_iter().flatten().filter_map(|dtype| dtype.as_str());
        let words = Vec::from_iter([shader.kernel].into_iter().chain(dtypes).chain([*step]));
        let path = folder.join(format!("{number:02}-{}.wgsl", words.join("-")));
        std::fs::write(&path, shader.source(false)?).map_err(|cause| Error::io("write", &path, cause))?;
        say!("{}", path.display())?;
    }
    Ok(())
}

/// In the order of their first use, each with the kind of step that has it.
fn variants(mut layout: Layout) -> Vec<(Shader, &'static str)> {
    let mut variants = Vec::<(Shader, _)>::new();
    let samples = layout.graph.has_output(Output::Logits);
    for (step, rows, tuning) in STEPS {
        layout.capabilities.tuning = tuning;
        let key = PlanKey::new(rows.min(layout.step_rows()) as usize, 1, samples);
        for dispatch in Recipe::new(&layout, PlanKey { precision: Precision::Fast, ..key }, true).dispatches {
            if variants.iter().all(|(known, _)| *known != dispatch.shader) {
                variants.push((dispatch.shader, step));
            }
        }
    }
    variants
}
