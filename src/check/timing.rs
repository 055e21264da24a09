//! Times the two forms of a recurrence against each other.

use super::recurrence::{Form, Setup, bare};
use crate::error::Result;
use crate::gpu::{Gpu, GpuBackend, Profile};
use std::sync::Arc;

/// The median seconds that the recurrence's own kernels take for a prompt, in steps as long as the device allows.
pub async fn seconds(gpu: &Arc<Gpu>, setup: Setup, form: Form, tokens: u32, repeats: u32) -> Result<f64> {
    let step_rows = bare(setup, form, &[&[1]])?.0.layout(gpu.capabilities)?.step_rows();
    let steps: Vec<_> = (0..tokens).step_by(step_rows as usize).map(|start| [step_rows.min(tokens - start)]).collect();
    let (mut trial, ..) = bare(setup, form, &Vec::from_iter(steps.iter().map(|step| &step[..])))?;
    trial.steps.iter_mut().for_each(|(batch, _)| batch.outputs.clear());
    let mut backend = GpuBackend::load(gpu.clone(), trial.layout(gpu.capabilities)?, |_| {}).await?;
    let mut times = Vec::new();
    for _ in 0..=repeats {
        backend.profile = Some(Profile::default());
        for (batch, _) in &trial.steps {
            backend.logits(batch, |_| Ok(())).await?;
        }
        let kernels = backend.profile.take().unwrap_or_default().0;
        times
            .push(kernels.iter().filter(|(label, _)| *label != "gather").map(|(_, (_, seconds))| seconds).sum::<f64>());
    }
    // The first run warms up.
    times[1..].sort_by(f64::total_cmp);
    Ok(times[1 + repeats as usize / 2])
}
