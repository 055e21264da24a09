//! Gets a model's kernels ready while its weights are on their way: checks them, compiles them and chooses among them.

use super::{Autotune, LoadOptions, Location};
use crate::check::load::{Verdict, check, compile_first_plans};
use crate::check::tune::first_load::Choice;
use crate::error::{Result, error};
use crate::gpu::layout::Layout;
use crate::gpu::{Gpu, GpuBackend, adapter};
use crate::platform::{Background, sleep};
use futures_util::future::select;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

/// How long a load waits for the choice once all else is done. Storing it takes a little of the 2 seconds.
const MAX_WAIT: Duration = Duration::from_millis(1900);

pub struct Kernels {
    gpu: Arc<Gpu>,
    layout: Layout,
    compiles_early: bool,
    choice: Option<Choice>,
}

impl Kernels {
    pub fn new(gpu: &Arc<Gpu>, mut layout: Layout, autotune: Autotune) -> Self {
        let choice = Choice::new(gpu, &layout).filter(|_| times_kernels(gpu, autotune));
        if let Some(choice) = &choice {
            layout.capabilities.tuning = choice.tuning();
        }
        Self { gpu: gpu.clone(), layout, compiles_early: works_ahead(gpu, autotune), choice }
    }

    /// From here on, the layout has only kernels that have passed.
    pub async fn check(&mut self) -> Result<Verdict> {
        let verdict = check_in_background(&self.gpu, self.layout.clone(), self.compiles_early).await?;
        if let Ok(verified) = &verdict {
            self.layout.capabilities = verified.capabilities;
        }
        Ok(verdict)
    }

    /// Call it after the check.
    pub fn start_timing(&self) -> Option<Background<Result<()>>> {
        let choice = self.choice.clone().filter(|choice| !choice.is_made())?;
        Some(Background::start(choice.make(self.layout.clone())))
    }

    /// Gives the backend the kernels that have been chosen when the timing ends, or its time is up.
    pub async fn finish(mut self, timing: Option<Background<Result<()>>>, backend: &mut GpuBackend) {
        if let (Some(mut timing), Some(choice)) = (timing, &self.choice) {
            // A failure costs only the choice. If the device is lost, the model's first step says so.
            select(pin!(timing.result()), pin!(sleep(MAX_WAIT))).await;
            backend.late_tuning = timing.stop();
            choice.settle();
            self.layout.capabilities.tuning = choice.tuning();
        }
        backend.set_capabilities(self.layout.capabilities);
    }
}

/// Whether kernels are compiled before they are needed. A software adapter would take the cores from the load itself.
pub fn works_ahead(gpu: &Gpu, autotune: Autotune) -> bool {
    autotune == Autotune::Always || !adapter::is_software(&gpu.device.adapter_info())
}

fn times_kernels(gpu: &Gpu, autotune: Autotune) -> bool {
    match autotune {
        Autotune::Auto => gpu.tunings.is_kept && works_ahead(gpu, autotune),
        Autotune::Always => true,
        Autotune::Off => false,
    }
}

pub async fn check_in_background(gpu: &Arc<Gpu>, mut layout: Layout, compiles_early: bool) -> Result<Verdict> {
    let gpu = gpu.clone();
    let mut checking = Background::start(async move {
        let verdict = check(gpu.clone(), layout.clone()).await?;
        if let (Ok(verified), true) = (&verdict, compiles_early) {
            layout.capabilities = verified.capabilities;
            compile_first_plans(&gpu, &layout).await?;
        }
        Ok(verdict)
    });
    checking.result().await.map_err(|cause| error!(Device, "the GPU could not be checked: {cause}"))?
}

/// For a model that is still being downloaded, of which only the headers can be read. The device remembers all that
/// this gets done, and the load goes on from there. The load also meets any error again.
pub async fn prepare_early(gpu: Arc<Gpu>, location: Location, options: LoadOptions) -> Result<()> {
    let options = LoadOptions { on_event: None, ..options };
    let layout = location.open(&options).await?.memory(Some(gpu.capabilities), &options)?.layout;
    let mut kernels = Kernels::new(&gpu, layout, options.autotune);
    if kernels.check().await?.is_ok()
        && let Some(choice) = kernels.choice
    {
        choice.make(kernels.layout).await?;
    }
    Ok(())
}
