//! A wgpu device whose every failure is a value.

use super::Capabilities;
use super::check_results::CheckResults;
use super::shader::Shader;
use super::tuning::{Tuning, Tunings};
use super::wait::Waiter;
use crate::error::{Error, Result, ensure, error};
use crate::platform::{BoxFuture, Threads};
use futures_channel::oneshot;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// Keeps indices within 32 bits, and each allocation within what drivers grant readily.
const MAX_BINDING_BYTES: u64 = 1 << 30;

pub const STORAGE: wgpu::BufferUsages =
    wgpu::BufferUsages::STORAGE.union(wgpu::BufferUsages::COPY_DST).union(wgpu::BufferUsages::COPY_SRC);
pub const READBACK: wgpu::BufferUsages = wgpu::BufferUsages::MAP_READ.union(wgpu::BufferUsages::COPY_DST);

/// What has been asked of the device so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub dispatches: u64,
    pub submissions: u64,
    pub writes: u64,
    pub bytes_read: u64,
    pub bind_groups: u64,
    pub buffers: u64,
    pub pipelines: u64,
    pub live_bytes: u64,
    /// For tests: the buffer that is created when `buffers` reaches this is made to fail.
    pub failing_buffer: Option<u64>,
}

#[derive(Clone, Default)]
struct SharedCounts(Arc<Mutex<Counts>>);

impl SharedCounts {
    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Is given a kernel's name and source, and gives the source to compile.
pub type Rewrite = Arc<dyn Fn(&str, String) -> String + Send + Sync>;

#[derive(Clone)]
pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub capabilities: Capabilities,
    pub checks: Arc<CheckResults>,
    pub tunings: Arc<Tunings>,
    /// For tests, which imitate faulty drivers with it.
    pub rewrite: Option<Rewrite>,
    /// For tests, which must not depend on a clock: the seconds that a timed step takes with a tuning.
    pub given_seconds: Option<fn(Tuning) -> f64>,
    pipelines: Arc<Mutex<HashMap<Shader, Pipeline>>>,
    counts: SharedCounts,
    /// The first error outside any scope, or the loss of the device.
    fault: Arc<OnceLock<Error>>,
    paces_frames: Arc<AtomicBool>,
    waiter: Arc<Waiter>,
    _threads: Threads,
}

#[derive(Clone)]
pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// Frees its memory when dropped, which on the web takes an explicit call.
pub struct Buffer {
    raw: wgpu::Buffer,
    counts: SharedCounts,
}

impl Deref for Buffer {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.raw
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.counts.lock().live_bytes -= self.raw.size();
        self.raw.destroy();
    }
}

/// The first error that some calls caused, once the device has looked at them.
pub type ErrorCheck = BoxFuture<'static, Result<()>>;

/// Work in the queue, as a future that its owner polls. It survives a caller that gives up waiting.
pub type Submission = BoxFuture<'static, Result<()>>;

impl Gpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        let limits = device.limits();
        let floor = wgpu::Limits::default();
        ensure!(
            limits.max_storage_buffers_per_shader_stage >= floor.max_storage_buffers_per_shader_stage
                && limits.max_compute_workgroup_storage_size >= floor.max_compute_workgroup_storage_size
                && limits.max_compute_invocations_per_workgroup >= floor.max_compute_invocations_per_workgroup,
            NoAdapter,
            "the device's compute limits are below WebGPU's defaults"
        );
        let has_subgroups = device.features().contains(wgpu::Features::SUBGROUP);
        let capabilities = Capabilities {
            binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(MAX_BINDING_BYTES),
            subgroup_width: if has_subgroups { device.adapter_info().subgroup_min_size.max(1) } else { 1 },
            has_packed_dot: true,
            ..Capabilities::BASELINE
        };
        let waiter = Arc::new(Waiter::new(&device)?);
        Ok(Self {
            device,
            queue,
            capabilities,
            checks: Arc::default(),
            tunings: Arc::default(),
            rewrite: None,
            given_seconds: None,
            pipelines: Arc::default(),
            counts: SharedCounts::default(),
            fault: Arc::default(),
            paces_frames: Arc::default(),
            waiter,
            _threads: Threads::shared(),
        })
    }

    /// The same device and pipelines, for work that is not to be counted as a model's.
    pub fn with_own_counts(&self) -> Self {
        Self { counts: SharedCounts::default(), ..self.clone() }
    }

    /// Whether submissions are cut to about a frame.
    pub fn paces_frames(&self) -> bool {
        self.paces_frames.load(Ordering::Relaxed)
    }

    #[cfg(any(target_arch = "wasm32", feature = "internals"))]
    pub fn set_paces_frames(&self, is_on: bool) {
        self.paces_frames.store(is_on, Ordering::Relaxed);
    }

    /// Why the device can do no more work, if it cannot.
    pub fn fault(&self) -> Option<&Error> {
        self.fault.get()
    }

    /// How many have been compiled for the device, whoever asked for them.
    pub fn pipeline_count(&self) -> usize {
        self.pipelines().len()
    }

    /// Only for a device of our own: a host program's handlers stay in place, and error scopes do the work.
    pub(super) fn install_handlers(&self) {
        let fault = self.fault.clone();
        self.device.on_uncaptured_error(Arc::new(move |cause| drop(fault.set(from_wgpu(&cause)))));
        let fault = self.fault.clone();
        self.device.set_device_lost_callback(move |reason, message| {
            drop(fault.set(error!(Device, "the GPU device was lost ({reason:?}) {message}")));
        });
    }

    pub(super) fn pipelines(&self) -> MutexGuard<'_, HashMap<Shader, Pipeline>> {
        self.pipelines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock()
    }

    /// Runs `calls` inside error scopes.
    pub(super) fn scoped<T>(&self, calls: impl FnOnce() -> T) -> (T, ErrorCheck) {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let outer = self.device.push_error_scope(Validation);
        let middle = self.device.push_error_scope(Internal);
        let inner = self.device.push_error_scope(OutOfMemory);
        let result = calls();
        let scopes = [inner.pop(), middle.pop(), outer.pop()];
        let fault = self.fault.clone();
        let error_check = async move {
            for scope in scopes {
                if let Some(cause) = scope.await {
                    return Err(fault.get().cloned().unwrap_or_else(|| from_wgpu(&cause)));
                }
            }
            fault.get().cloned().map_or(Ok(()), Err)
        };
        (result, Box::pin(error_check))
    }

    pub(super) async fn checked<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let (result, error_check) = self.scoped(calls);
        error_check.await.map(|()| result)
    }

    /// Creates zeroed buffers, all or none. One call for many, since checking for errors is a round trip on the web.
    pub(super) async fn allocate(
        &self,
        purpose: &str,
        usage: wgpu::BufferUsages,
        sizes: &[u64],
    ) -> Result<Vec<Buffer>> {
        let create = |&size: &u64| {
            let mut counts = self.counts();
            let refused = counts.failing_buffer == Some(counts.buffers);
            let size =
                if refused { self.device.limits().max_buffer_size + 1 } else { size.max(1) }.next_multiple_of(16);
            counts.buffers += 1;
            counts.live_bytes += size;
            let descriptor = wgpu::BufferDescriptor { label: Some(purpose), size, usage, mapped_at_creation: false };
            Buffer { raw: self.device.create_buffer(&descriptor), counts: self.counts.clone() }
        };
        self.checked(|| sizes.iter().map(create).collect()).await.map_err(|cause| {
            let bytes: u64 = sizes.iter().sum();
            let refused = || error!(OutOfMemory, "the GPU could not allocate {bytes} bytes for {purpose} ({cause})");
            self.fault.get().cloned().unwrap_or_else(refused)
        })
    }

    pub(super) async fn allocate_one(&self, purpose: &str, usage: wgpu::BufferUsages, size: u64) -> Result<Buffer> {
        Ok(self.allocate(purpose, usage, &[size]).await?.remove(0))
    }

    /// About how many of `wanted` bytes the device grants. No API tells that, so this allocates until it is refused.
    pub async fn grantable(&self, wanted: u64) -> u64 {
        let uncounted = self.with_own_counts();
        let piece = wanted.div_ceil(64).min(self.capabilities.binding_bytes);
        let mut pieces = Vec::new();
        while (pieces.len() as u64) * piece < wanted
            && let Ok(buffer) = uncounted.allocate_one("a measurement", STORAGE, piece).await
        {
            pieces.push(buffer);
        }
        pieces.len() as u64 * piece
    }

    /// Call this inside [`Self::scoped`] or [`Self::submit`].
    pub(super) fn write(&self, buffer: &Buffer, offset: u64, bytes: &[u8]) {
        self.counts().writes += 1;
        self.queue.write_buffer(buffer, offset, bytes);
    }

    /// Submits what `record` encodes. If `mapped` is given, its first bytes are readable once that has run.
    pub(super) fn submit(
        &self,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
        mapped: Option<(&Buffer, u64)>,
    ) -> Submission {
        self.counts().submissions += 1;
        let (notify, done) = oneshot::channel();
        let (index, error_check) = self.scoped(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            record(&mut encoder);
            let index = self.queue.submit([encoder.finish()]);
            let notify = move |succeeded| notify.send(succeeded).unwrap_or_default();
            match mapped {
                Some((buffer, bytes)) => {
                    buffer.map_async(wgpu::MapMode::Read, ..bytes, |result| notify(result.is_ok()))
                }
                None => self.queue.on_submitted_work_done(|| notify(true)),
            }
            index
        });
        let driven = self.waiter.drive(index);
        let fault = self.fault.clone();
        Box::pin(async move {
            error_check.await?;
            let succeeded = driven.await && done.await == Ok(true);
            // The device's own news of its loss may come later.
            if !succeeded {
                fault.get_or_init(|| error!(Device, "the GPU device was lost"));
            }
            fault.get().cloned().map_or(Ok(()), Err)
        })
    }

    /// Waits until everything written and submitted so far is done. It fails if the device is lost.
    pub async fn flush(&self) -> Result<()> {
        self.submit(|_| {}, None).await
    }

    /// Copies out what a finished submission mapped, and unmaps it.
    pub(super) fn take_mapped<T: bytemuck::Pod>(&self, buffer: &Buffer, bytes: u64) -> Result<Vec<T>> {
        self.counts().bytes_read += bytes;
        // Losing the device unmaps its buffers, which may show before the device's own news does.
        let lost = |cause| self.fault.get_or_init(|| error!(Device, "the GPU device was lost: {cause}")).clone();
        let view = buffer.get_mapped_range(..bytes).map_err(lost)?;
        let values = bytemuck::pod_collect_to_vec(&view);
        drop(view);
        drop(self.scoped(|| buffer.unmap()));
        Ok(values)
    }
}

fn from_wgpu(cause: &wgpu::Error) -> Error {
    let text = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    match cause {
        wgpu::Error::OutOfMemory { .. } => error!(OutOfMemory, "the GPU is out of memory"),
        _ => error!(Device, "the GPU reported: {text}"),
    }
}
