//! Compiles each variant of a kernel once for a device.

use super::Gpu;
use super::device::{ErrorCheck, Pipeline};
use super::dispatch::Dispatch;
use super::shader::Shader;
use crate::error::Result;
use crate::platform::{BoxFuture, for_each_chunk_of_calls};
use futures_util::future::join_all;
use wgpu::BufferBindingType;

type Compiling = BoxFuture<'static, Result<Pipeline>>;

/// A shader that is new to the device.
struct Job<'a> {
    shader: &'a Shader,
    bindings: &'a [BufferBindingType],
    started: Option<(Result<Compiling>, ErrorCheck)>,
}

impl Gpu {
    /// The pipeline of each dispatch.
    pub async fn compile_dispatches(&self, dispatches: &[Dispatch]) -> Result<Vec<Pipeline>> {
        let shaders = dispatches.iter().map(|dispatch| (&dispatch.shader, binding_types(dispatch)));
        self.compile(&Vec::from_iter(shaders)).await
    }

    /// The pipeline of each shader, given the types of its bindings. Those that are new compile together.
    pub(super) async fn compile(&self, shaders: &[(&Shader, Vec<BufferBindingType>)]) -> Result<Vec<Pipeline>> {
        let mut jobs: Vec<Job> = Vec::new();
        for (shader, bindings) in shaders {
            if !self.pipelines().contains_key(*shader) && jobs.iter().all(|job| job.shader != *shader) {
                jobs.push(Job { shader, bindings, started: None });
            }
        }
        // An error scope belongs to its thread.
        for_each_chunk_of_calls(&mut jobs, 1, |_, job| {
            job[0].started = Some(self.scoped(|| self.start_pipeline(job[0].shader, job[0].bindings)));
        });
        let finish = async |job: Job| {
            let Some((pipeline, error_check)) = job.started else { return Ok(()) };
            error_check.await?;
            let pipeline = pipeline?.await?;
            self.pipelines().insert(job.shader.clone(), pipeline);
            Ok(())
        };
        join_all(jobs.into_iter().map(finish)).await.into_iter().collect::<Result<()>>()?;
        let known = self.pipelines();
        Ok(shaders.iter().map(|(shader, _)| known[*shader].clone()).collect())
    }

    fn start_pipeline(&self, shader: &Shader, bindings: &[BufferBindingType]) -> Result<Compiling> {
        self.counts().pipelines += 1;
        let label = Some(shader.kernel);
        let mut source = shader.source(cfg!(target_arch = "wasm32"))?;
        if let Some(rewrite) = &self.rewrite {
            source = rewrite(shader.kernel, source);
        }
        let source = wgpu::ShaderSource::Wgsl(source.into());
        // Bounds checks stay on. Every loop has a bound that the host checks, and no divisor is zero.
        let checks =
            wgpu::ShaderRuntimeChecks { force_loop_bounding: false, int_div_checks: false, ..Default::default() };
        // SAFETY: the source is one of our own kernels, for which the above holds.
        let module =
            unsafe { self.device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks) };
        let entry = |(binding, &ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
        let layout =
            self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let descriptor =
            wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let pipeline_layout = self.device.create_pipeline_layout(&descriptor);
        let device = self.device.clone();
        let create = move || {
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&pipeline_layout),
                module: &module,
                entry_point: Some("main"),
                compilation_options: wgpu::PipelineCompilationOptions {
                    // No kernel reads what it has not written: the op table passes with that memory full of NaN.
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            });
            Pipeline { pipeline, layout: layout.clone() }
        };
        Ok(self.compiling(create))
    }

    #[cfg(not(target_arch = "wasm32"))]
    fn compiling(&self, create: impl Fn() -> Pipeline) -> Compiling {
        Box::pin(std::future::ready(Ok(create())))
    }

    /// A browser compiles pipelines side by side only if they are asked for asynchronously, which wgpu cannot do. So
    /// the package's device answers the first request with a stand-in, and the second with what it has compiled since.
    #[cfg(target_arch = "wasm32")]
    fn compiling(&self, create: impl Fn() -> Pipeline + 'static) -> Compiling {
        drop(create());
        let started = self.device.as_webgpu().and_then(|device| js_sys::Reflect::get(device, &"compiling".into()).ok());
        let compiled = wasm_bindgen_futures::JsFuture::from(js_sys::Promise::resolve(&started.unwrap_or_default()));
        let gpu = self.clone();
        Box::pin(async move {
            let _ = compiled.await;
            gpu.checked(create).await
        })
    }

    /// Call this inside an error scope.
    pub(super) fn bind<'a>(
        &self,
        pipeline: &Pipeline,
        resources: impl IntoIterator<Item = wgpu::BindingResource<'a>>,
    ) -> wgpu::BindGroup {
        self.counts().bind_groups += 1;
        let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
        let entries: Vec<_> = (0..).zip(resources).map(entry).collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        self.device.create_bind_group(&descriptor)
    }
}

fn binding_types(dispatch: &Dispatch) -> Vec<BufferBindingType> {
    let own = dispatch.bindings.iter().map(|binding| BufferBindingType::Storage { read_only: !binding.is_written });
    [BufferBindingType::Uniform, BufferBindingType::Storage { read_only: true }].into_iter().chain(own).collect()
}
