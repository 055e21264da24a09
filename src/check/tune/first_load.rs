//! Times the few settings that matter most, on a model's own shapes. Each is stored as soon as it is chosen, so the
//! work can be stopped at any point, and taken up again.

use super::layers::{FeedForward, Phase};
use super::trials::{Effort, Timer, phase_of, winner};
use crate::check::load::{check, compile_first_plans};
use crate::error::Result;
use crate::gpu::layout::Layout;
use crate::gpu::tuning::{SETTINGS, Setting, Tuning};
use crate::gpu::{Capabilities, Gpu};
use crate::graph::{Output, Precision};
use std::sync::Arc;

/// Those that can gain most come first.
const ORDER: [&str; 5] = ["cooperative", "f16", "int8", "unorm", "slices"];
const EFFORT: Effort = Effort { turns: 3, turn_seconds: 0.015 };

/// The choice of kernels for the models that have layers of one shape.
#[derive(Clone)]
pub struct Choice {
    gpu: Arc<Gpu>,
    layer: FeedForward,
    /// What it is stored under.
    shape: String,
    writes_answers: bool,
}

impl Choice {
    /// `None` where a tuning run has already chosen for every model.
    pub fn new(gpu: &Arc<Gpu>, layout: &Layout) -> Option<Self> {
        let layer = FeedForward::of(layout).filter(|_| !gpu.tunings.is_tuned)?;
        let writes_answers = layout.graph.has_output(Output::Logits);
        Some(Self { gpu: gpu.clone(), layer, shape: layer.to_string(), writes_answers })
    }

    /// The device's, with what has been chosen so far.
    pub fn tuning(&self) -> Tuning {
        self.gpu.tunings.of_shape(&self.shape, self.gpu.capabilities.tuning)
    }

    pub fn is_made(&self) -> bool {
        self.open_settings().is_empty()
    }

    /// The layout must have passed its check. A value that wins is kept only if the layout passes with it too.
    pub async fn make(self, mut layout: Layout) -> Result<()> {
        let mut timer = Timer::new(&self.gpu, self.layer, EFFORT);
        for setting in self.open_settings() {
            let device = layout.capabilities;
            let trials = timer.trials(setting, device).await?;
            if let Some(value) = winner(&trials).filter(|&value| value != setting.get(device.tuning)) {
                let proposed = Capabilities { tuning: setting.with(device.tuning, value), ..device };
                layout.capabilities = proposed;
                match check(self.gpu.clone(), layout.clone()).await? {
                    Ok(verified) if verified.notices.is_empty() => compile_first_plans(&self.gpu, &layout).await?,
                    _ => layout.capabilities = device,
                }
            }
            self.gpu.tunings.choose(&self.shape, setting, setting.get(layout.capabilities.tuning));
        }
        Ok(())
    }

    /// Keeps the defaults of what is still open, so that only one load spends time on the choice.
    pub fn settle(&self) {
        for setting in self.open_settings() {
            self.gpu.tunings.choose(&self.shape, setting, setting.get(self.gpu.capabilities.tuning));
        }
    }

    fn open_settings(&self) -> Vec<&'static Setting> {
        let settings = ORDER.iter().filter_map(|name| SETTINGS.iter().find(|setting| setting.name == *name));
        let used =
            settings.filter(|setting| self.writes_answers || phase_of(setting) == Phase::Prompt(Precision::Exact));
        used.filter(|setting| !self.gpu.tunings.has_chosen(&self.shape, setting)).collect()
    }
}
