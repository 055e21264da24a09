//! Puts a graph on its backend. A GPU's kernels are made ready while the weights are read.

use super::kernels::{Kernels, check_in_background};
use super::memory::{self, Memory};
use super::{Event, LoadOptions};
use crate::backend::AnyBackend;
use crate::cpu::CpuBackend;
use crate::error::{Error, Result, bail, error};
use crate::gpu::layout::Layout;
use crate::gpu::{Gpu, GpuBackend, adapter};
use crate::graph::{Graph, Lora, StateConfig};
use futures_util::future::try_join;
use std::sync::Arc;

/// Why a graph is not on the GPU.
enum Refusal {
    /// A kernel computes wrongly there. The CPU can still run the graph.
    Kernel(String),
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(cause: Error) -> Self {
        Self::Other(cause)
    }
}

/// Reads the weights, with progress. What cannot fit is refused before any is read.
pub async fn load_backend(
    graph: Graph,
    config: StateConfig,
    context: u32,
    gpu: Option<Arc<Gpu>>,
    options: &LoadOptions,
) -> Result<AnyBackend> {
    let total = graph.weight_bytes();
    let on_gpu = match gpu {
        None => None,
        Some(gpu) => match load_on_gpu(graph.clone(), config, context, gpu, options).await {
            Ok(backend) => Some(backend),
            Err(Refusal::Other(cause)) => return Err(cause),
            Err(Refusal::Kernel(fault)) if options.insists_on_gpu() => bail!(Device, "{fault}"),
            Err(Refusal::Kernel(fault)) => {
                options.report(Event::Notice(&format!("running on the CPU: {fault}")));
                None
            }
        },
    };
    let backend = match on_gpu {
        Some(backend) => AnyBackend::Gpu(Box::new(backend)),
        None => {
            memory::check_host_memory(total)?;
            AnyBackend::Cpu(Box::new(CpuBackend::load(graph, config, progress(total, options)).await?))
        }
    };
    options.report(Event::Load { done: total, total });
    Ok(backend)
}

async fn load_on_gpu(
    graph: Graph,
    config: StateConfig,
    context: u32,
    gpu: Arc<Gpu>,
    options: &LoadOptions,
) -> std::result::Result<GpuBackend, Refusal> {
    let loaded = progress(graph.weight_bytes(), options);
    let mut layout = Layout::new(graph, gpu.capabilities, config)?;
    layout.attention = options.attention;
    let memory = Memory::of_layout(layout, context);
    let needed = memory.total();
    if adapter::shares_host_memory(&gpu.device.adapter_info()) {
        memory::check_host_memory(needed)?;
    }
    let with_need = |cause| Refusal::Other(memory::with_need(cause, needed, context, &gpu.name()));

    let mut kernels = Kernels::new(&gpu, memory.layout.clone(), options.autotune);
    let checking = async {
        let verified = kernels.check().await.map_err(with_need)?.map_err(Refusal::Kernel)?;
        Ok((verified.notices, kernels.start_timing()))
    };
    let uploading = async { GpuBackend::load(gpu.clone(), memory.layout, loaded).await.map_err(with_need) };
    let ((notices, timing), mut backend) = try_join(checking, uploading).await?;
    notices.iter().for_each(|notice| options.report(Event::Notice(notice)));
    kernels.finish(timing, &mut backend).await;
    Ok(backend)
}

/// A LoRA adapter brings weight types and epilogues of its own.
pub async fn check_lora(backend: &mut GpuBackend, lora: &Lora, options: &LoadOptions) -> Result<()> {
    let verdict = check_in_background(&backend.gpu, backend.base_layout().with_lora(lora)?, false).await?;
    let proven = verdict.map_err(|fault| error!(Device, "the adapter cannot run here: {fault}"))?;
    proven.notices.iter().for_each(|notice| options.report(Event::Notice(notice)));
    backend.set_capabilities(proven.capabilities);
    Ok(())
}

/// Is told the bytes of each piece read.
fn progress(total: u64, options: &LoadOptions) -> impl FnMut(u64) {
    let mut done = 0;
    move |bytes| {
        done += bytes;
        options.report(Event::Load { done: done.min(total), total });
    }
}
