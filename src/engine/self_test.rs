//! A quick known-answer check of the subgroup kernels. Drivers get these wrong more than anything else, and each has
//! a portable form.

use super::{Event, LoadOptions};
use crate::cpu::CpuBackend;
use crate::error::{ErrorKind, Result};
use crate::format::{DType, Tensor};
use crate::gpu::layout::Layout;
use crate::gpu::{Capabilities, Gpu, GpuBackend};
use crate::graph::*;
use crate::models::synth::random_matrix;
use crate::random::Random;
use std::sync::Arc;

/// Wide enough for the largest workgroup of each kernel.
const WIDTH: u32 = 4096;

/// What kernels may rely on: the device's capabilities, without subgroups if those compute wrongly.
pub async fn trusted_capabilities(gpu: &Arc<Gpu>, options: &LoadOptions) -> Result<Capabilities> {
    if gpu.capabilities.subgroup_width > 1 && gpu.subgroups_work.get().is_none() {
        let dispatches = gpu.counts().dispatches;
        let works = match agrees_with_the_cpu(gpu).await {
            Err(cause) if cause.kind() == ErrorKind::OutOfMemory => return Err(cause),
            agrees => agrees.unwrap_or(false),
        };
        // The count is of a model's own work.
        gpu.counts().dispatches = dispatches;
        gpu.subgroups_work.get_or_init(|| works);
    }
    if gpu.subgroups_work.get() == Some(&false) {
        options.report(Event::Notice("this GPU's subgroup kernels failed a check, so the portable ones are used"));
        return Ok(Capabilities { subgroup_width: 1, ..gpu.capabilities });
    }
    Ok(gpu.capabilities)
}

async fn agrees_with_the_cpu(gpu: &Arc<Gpu>) -> Result<bool> {
    let (mut graph, mut random) = (Builder::default(), Random::new(0));
    let mut vector = || Tensor::from_values(&[WIDTH.into()], &random.normals(WIDTH as usize, 1.0, 1.0));
    let (table, weight) = (graph.add_weight("input", vector()?), graph.add_weight("norm", vector()?));
    let x = graph.gather(table, GatherIndex::Token);
    let mut y = graph.norm(x, Norm { kind: NormKind::Layer, size: WIDTH, epsilon: 1e-5, weight, bias: None })?;
    // With narrower subgroups, the matvec is portable anyway.
    if gpu.capabilities.subgroup_width > 4 {
        let matrix = graph.add_weight("matrix", random_matrix(DType::Q8_0, WIDTH, 32, 0)?);
        y = graph.matmul(y, matrix)?;
    }
    let (graph, config) =
        (graph.finish(y), StateConfig { kv: KvType::F32, pages: 1, ring_pages: 0, slots: 1, state_slots: 0 });
    let mut batch = Batch { outputs: vec![0], ..Batch::default() };
    batch.push_text(SequenceView::default(), 0, [Input::Token(0)]);

    let expected = CpuBackend::load(graph.clone(), config, |_| {}).await?.logits(&batch)?;
    let mut backend = GpuBackend::load(gpu.clone(), Layout::new(graph, gpu.capabilities, config)?, |_| {}).await?;
    let mut agrees = false;
    let compare = |actual: &[f32]| {
        agrees = actual.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() < 1e-3);
        Ok(())
    };
    backend.logits(&batch, compare).await?;
    Ok(agrees)
}
