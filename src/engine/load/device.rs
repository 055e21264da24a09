//! Choosing where to run.

use super::{Backend, Event, LoadOptions};
use crate::error::{Result, ensure};
use crate::gpu::check_results::CheckResults;
use crate::gpu::tuning::{self, Tunings, vendor_default};
use crate::gpu::{Gpu, adapter};
use crate::platform::StoredText;
use std::sync::Arc;

/// What is known about this machine's GPUs before one is opened.
pub struct DeviceRecords {
    pub tunings: Arc<dyn StoredText>,
    pub checks: Arc<dyn StoredText>,
    /// What a browser says of its adapter and of itself, which wgpu does not pass on.
    pub adapter_name: String,
}

/// The device that the options ask for, or `None` for the CPU. Call it before any download.
#[cfg(not(target_arch = "wasm32"))]
pub async fn choose_gpu(options: &LoadOptions) -> Result<Option<Arc<Gpu>>> {
    use super::cache_files::CacheFile;
    let tunings = Arc::new(CacheFile::tunings());
    let checks = Arc::new(CacheFile::checks());
    let records = DeviceRecords { tunings, checks, adapter_name: String::new() };
    choose_gpu_through(|| Ok(adapter::Search::new(false)), records, options).await
}

pub async fn choose_gpu_through(
    search: impl FnOnce() -> Result<adapter::Search>,
    records: DeviceRecords,
    options: &LoadOptions,
) -> Result<Option<Arc<Gpu>>> {
    let picks_adapter = options.baseline || options.adapter.is_some();
    if options.backend == Backend::Cpu {
        ensure!(
            !picks_adapter && options.device.is_none(),
            InvalidInput,
            "an adapter, a device or the baseline cannot be combined with the CPU backend"
        );
        return Ok(None);
    }
    if let Some((device, queue)) = options.device.clone() {
        ensure!(
            !picks_adapter,
            InvalidInput,
            "an adapter or the baseline cannot be combined with a device of your own"
        );
        return prepare(Gpu::new(device, queue)?, records).await.map(Some);
    }
    let insists = options.insists_on_gpu();
    let opened = async {
        let search = search()?;
        let has_packed_dot = search.has_packed_dot() && !options.baseline;
        let found = adapter::find(search, options.adapter.as_deref()).await?;
        let name = adapter::describe(&found.get_info());
        ensure!(insists || !adapter::is_software(&found.get_info()), NoAdapter, "the only adapter is {name}");
        let mut gpu = adapter::open(&found, options.baseline).await?;
        gpu.capabilities.has_packed_dot = has_packed_dot;
        prepare(gpu, records).await
    };
    match opened.await {
        Ok(gpu) => Ok(Some(gpu)),
        Err(cause) if insists => Err(cause),
        Err(cause) => {
            options.report(Event::Notice(&format!("running on the CPU: {cause}")));
            Ok(None)
        }
    }
}

/// Gives an open device its tuning, the results of its checks and its measured capabilities.
pub async fn prepare(mut gpu: Gpu, records: DeviceRecords) -> Result<Arc<Gpu>> {
    let key = tuning::key(&gpu.device);
    let info = gpu.device.adapter_info();
    let default = vendor_default(&info, &records.adapter_name, &gpu.capabilities);
    gpu.capabilities.tuning = default.read(&records.tunings.read(), &key);
    gpu.tunings = Arc::new(Tunings::new(&key, &records.adapter_name, records.tunings));
    gpu.checks = Arc::new(CheckResults::new(&format!("{key}, {}", records.adapter_name), records.checks));
    gpu.measure(adapter::has_one_subgroup_width(&info, &records.adapter_name)).await?;
    Ok(Arc::new(gpu))
}
