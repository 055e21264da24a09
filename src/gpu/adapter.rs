//! Finds an adapter and opens a device on it.

use super::Gpu;
use super::choice::Matrices;
use crate::error::{Result, error};

/// Where adapters are looked for.
pub struct Search {
    instance: wgpu::Instance,
    power_preference: wgpu::PowerPreference,
}

impl Search {
    pub fn new(low_power: bool) -> Self {
        use wgpu::PowerPreference::{HighPerformance, LowPower};
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        let power_preference = if low_power { LowPower } else { HighPerformance };
        Self { instance: wgpu::Instance::new(descriptor.with_env()), power_preference }
    }

    /// Whether WGSL has `dot4I8Packed` here. Older browsers lack it.
    pub fn has_packed_dot(&self) -> bool {
        self.instance.wgsl_language_features().contains(wgpu::WgslLanguageFeatures::Packed4x8IntegerDotProduct)
    }
}

/// The preferred adapter, or the one whose name contains `name`.
pub async fn find(Search { instance, power_preference }: Search, name: Option<&str>) -> Result<wgpu::Adapter> {
    let Some(name) = name else {
        let adapter =
            instance.request_adapter(&wgpu::RequestAdapterOptions { power_preference, ..Default::default() }).await;
        return adapter.map_err(|_| error!(NoAdapter, "no GPU adapter was found"));
    };
    let adapters = instance.enumerate_adapters(wgpu::Backends::all()).await;
    let names: Vec<_> = adapters.iter().map(|adapter| describe(&adapter.get_info())).collect();
    let found = names.iter().position(|candidate| candidate.to_lowercase().contains(&name.to_lowercase()));
    found
        .map(|at| adapters[at].clone())
        .ok_or_else(|| error!(NoAdapter, "no adapter is named {name:?}; found {names:?}"))
}

/// A browser's adapter has its memory in another process, which the page cannot ask about.
pub fn shares_host_memory(info: &wgpu::AdapterInfo) -> bool {
    info.device_type == wgpu::DeviceType::Cpu && info.backend != wgpu::Backend::BrowserWebGpu
}

/// Whether the adapter is a CPU posing as a GPU.
pub fn is_software(info: &wgpu::AdapterInfo) -> bool {
    info.device_type == wgpu::DeviceType::Cpu
}

/// Whether every kernel gets subgroups of the same width. wgpu and browsers give one range for all of Metal's GPUs,
/// though Apple's own have 32 lanes. `name` is what a browser tells of its adapter.
pub fn has_one_subgroup_width(info: &wgpu::AdapterInfo, name: &str) -> bool {
    is_software(info) || [&info.name, name].iter().any(|name| name.to_lowercase().starts_with("apple"))
}

pub fn describe(info: &wgpu::AdapterInfo) -> String {
    // Browsers withhold the name.
    let name = if info.name.is_empty() { "the browser's GPU" } else { &info.name };
    let lavapipe = if name.starts_with("llvmpipe") { ", lavapipe" } else { "" };
    format!("{name} ({}{lavapipe}{})", info.backend, if is_software(info) { ", software adapter" } else { "" })
}

impl Gpu {
    pub fn name(&self) -> String {
        describe(&self.device.adapter_info())
    }
}

const MATRIX_FEATURES: wgpu::Features =
    wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(wgpu::Features::SHADER_F16).union(wgpu::Features::SUBGROUP);

/// The largest square cooperative matrices that multiply f16 into f32 sums.
fn matrices(adapter: &wgpu::Adapter) -> Option<Matrices> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let info = adapter.get_info();
    // wgpu gives a range for all of Metal's GPUs. Those that have the matrices have 32 lanes.
    let lanes = if info.backend == wgpu::Backend::Metal { 32 } else { info.subgroup_max_size };
    if !adapter.features().contains(MATRIX_FEATURES) || lanes > 64 {
        return None;
    }
    let offered = adapter.cooperative_matrix_properties();
    let has = |size: &u32| {
        offered
            .iter()
            .any(|it| [it.m_size, it.n_size, it.k_size] == [*size; 3] && [it.ab_type, it.cr_type] == [F16, F32])
    };
    [16, 8].into_iter().find(has).map(|size| Matrices { size, lanes })
}

/// With `baseline`, the device has WebGPU's default limits and no optional feature.
pub async fn open(adapter: &wgpu::Adapter, baseline: bool) -> Result<Gpu> {
    let mut descriptor = wgpu::DeviceDescriptor {
        label: Some("weft"),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    if !baseline {
        let offered = adapter.limits();
        descriptor.required_features =
            adapter.features() & (wgpu::Features::SUBGROUP | wgpu::Features::TIMESTAMP_QUERY);
        descriptor.required_limits.max_buffer_size = offered.max_buffer_size;
        descriptor.required_limits.max_storage_buffer_binding_size = offered.max_storage_buffer_binding_size;
    }
    let matrices = matrices(adapter).filter(|_| !baseline);
    if matrices.is_some() {
        descriptor.required_features |= MATRIX_FEATURES;
        // SAFETY: one kernel uses the feature, and a model uses that only once its results have been checked on this
        // driver.
        descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    }
    // Kernels use no textures, so an adapter that falls short only there is fine.
    descriptor.required_limits = descriptor.required_limits.or_worse_values_from(&adapter.limits());
    let (device, queue) = (adapter.request_device(&descriptor).await)
        .map_err(|cause| error!(NoAdapter, "cannot open {}: {cause}", describe(&adapter.get_info())))?;
    let mut gpu = Gpu::new(device, queue)?;
    gpu.capabilities.matrices = matrices;
    gpu.install_handlers();
    Ok(gpu)
}
