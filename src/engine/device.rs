//! Choosing where to run, and putting a graph there.

use super::backend::AnyBackend;
use super::memory::{self, Memory};
use super::self_test::trusted_capabilities;
use super::{Backend, Event, LoadOptions};
use crate::cpu::CpuBackend;
use crate::error::{Result, ensure};
use crate::gpu::layout::Layout;
use crate::gpu::tuning::{self, Tuning};
use crate::gpu::{Gpu, GpuBackend, adapter};
use crate::graph::{Graph, StateConfig};
use crate::platform::stored_tuning;
use std::sync::Arc;

/// The device that the options ask for, or `None` for the CPU. Call it before any download.
pub async fn choose_gpu(options: &LoadOptions) -> Result<Option<Arc<Gpu>>> {
    choose_gpu_through(|| Ok(adapter::Search::new(false)), &stored_tuning(tuning::FILE_NAME), options).await
}

/// `tunings` is the text that tuning runs have stored.
pub async fn choose_gpu_through(
    search: impl FnOnce() -> Result<adapter::Search>,
    tunings: &str,
    options: &LoadOptions,
) -> Result<Option<Arc<Gpu>>> {
    let tuned = |mut gpu: Gpu| {
        gpu.capabilities.tuning = Tuning::read(tunings, &tuning::key(&gpu.device));
        Some(Arc::new(gpu))
    };
    let picks_adapter = options.baseline || options.adapter.is_some();
    let insists = picks_adapter || options.device.is_some();
    if options.backend == Backend::Cpu {
        ensure!(!insists, InvalidInput, "an adapter, a device or the baseline cannot be combined with the CPU backend");
        return Ok(None);
    }
    if let Some((device, queue)) = options.device.clone() {
        ensure!(
            !picks_adapter,
            InvalidInput,
            "an adapter or the baseline cannot be combined with a device of your own"
        );
        return Gpu::new(device, queue).map(tuned);
    }
    let insists = insists || options.backend == Backend::Gpu;
    let opened = async {
        let found = adapter::find(search()?, options.adapter.as_deref()).await?;
        let name = adapter::describe(&found.get_info());
        ensure!(insists || !adapter::is_software(&found.get_info()), NoAdapter, "the only adapter is {name}");
        adapter::open(&found, options.baseline).await
    };
    match opened.await {
        Ok(gpu) => Ok(tuned(gpu)),
        Err(cause) if insists => Err(cause),
        Err(cause) => {
            options.report(Event::Notice(&format!("running on the CPU: {cause}")));
            Ok(None)
        }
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
    let (total, mut done) = (graph.weight_bytes(), 0);
    let loaded = |bytes| {
        done += bytes;
        options.report(Event::Load { done: done.min(total), total });
    };
    let backend = match gpu {
        Some(gpu) => {
            let mut layout = Layout::new(graph, trusted_capabilities(&gpu, options).await?, config)?;
            layout.attention = options.attention;
            let memory = Memory::of_layout(layout, context);
            let (needed, name) = (memory.total(), gpu.name());
            if adapter::shares_host_memory(&gpu.device.adapter_info()) {
                memory::admit_to_host(needed)?;
            }
            let backend = GpuBackend::load(gpu, memory.layout, loaded).await;
            AnyBackend::Gpu(Box::new(backend.map_err(|cause| memory::with_need(cause, needed, context, &name))?))
        }
        None => {
            memory::admit_to_host(total)?;
            AnyBackend::Cpu(Box::new(CpuBackend::load(graph, config, loaded).await?))
        }
    };
    options.report(Event::Load { done: total, total });
    Ok(backend)
}
