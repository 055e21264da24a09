//! Moves a model to a new device. Its sequences keep their tokens, from which their state is computed again.

use super::Model;
use crate::engine::load::recovery::reload;
use crate::error::Result;
use crate::gpu::Gpu;
use std::sync::Arc;

impl Model {
    /// After a failure, or if the future is dropped, the model is still on the lost device.
    pub(super) async fn recover(&mut self) -> Result<()> {
        while let Some(fault) = self.runner.recoverable_fault()
            && let Some(recovery) = &mut self.runner.recovery
        {
            let gpu = recovery.next_device(fault, &self.options).await?;
            let moved = self.move_to(&gpu).await;
            if gpu.fault().is_none() {
                moved?;
            }
        }
        Ok(())
    }

    async fn move_to(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        let mut reloaded = Vec::new();
        for lost in self.runner.graphs.on_gpu() {
            reloaded.push(reload(lost, gpu, &self.options).await?);
        }
        // The language graph comes first.
        self.apply_lora_again(&mut reloaded[0]).await?;
        self.runner.graphs.replace_on_gpu(reloaded);
        self.runner.max_running = self.runner.max_running.min(self.runner.graphs.language.max_draws());
        self.runner.cache.forget_state();
        self.media.gpu = Some(gpu.clone());
        Ok(())
    }
}
