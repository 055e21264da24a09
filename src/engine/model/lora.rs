//! A model's LoRA adapter, which can change while the model stays loaded.

use super::Model;
use crate::backend::AnyBackend;
use crate::engine::load::upload::check_lora;
use crate::engine::load::{LoadOptions, Location};
use crate::error::{Result, ensure, error};
use crate::format::Fingerprint;
use crate::graph::Lora;
use crate::models;
use twox_hash::XxHash64;

pub struct AppliedLora {
    lora: Lora,
    /// Of the adapter's tensors and alpha.
    fingerprint: u64,
}

impl AppliedLora {
    /// Tells this adapter, at this scale, from any other.
    fn id(&self) -> u64 {
        XxHash64::oneshot(self.fingerprint, &self.lora.scale.to_le_bytes())
    }
}

impl Model {
    /// Replaces the adapter, if there is one. After a failure it is as it was.
    pub(crate) async fn set_lora(&mut self, location: Location, scale: f32) -> Result<()> {
        check_scale(scale)?;
        let backend = &mut self.runner.graphs.language;
        let base = &self.fingerprint;
        let file = location.open_adapter().await?.for_model(&base.model, &base.family)?;
        let lora = models::lora::read(&file, &base.family, &base.model, backend.graph(), scale).await?;
        let alpha = file.metadata.float("adapter.lora.alpha")?.unwrap_or(0.0);
        let fingerprint = XxHash64::oneshot(Fingerprint::of(&file)?.value().await?, &alpha.to_le_bytes());
        apply(backend, &lora, &self.options).await?;
        self.record_lora(Some(AppliedLora { lora, fingerprint }));
        Ok(())
    }

    /// Gives a new backend the adapter that the model has.
    pub(super) async fn apply_lora_again(&mut self, backend: &mut AnyBackend) -> Result<()> {
        match &self.lora {
            Some(applied) => apply(backend, &applied.lora, &self.options).await,
            None => Ok(()),
        }
    }

    /// Changes how much of the adapter applies: 1 is as it was trained, and 0 is none. Nothing is read again.
    pub async fn scale_adapter(&mut self, scale: f32) -> Result<()> {
        check_scale(scale)?;
        let applied = self.lora.as_ref().ok_or_else(|| error!(InvalidInput, "no adapter is loaded"))?;
        let scaled = AppliedLora { lora: Lora { scale, ..applied.lora.clone() }, ..*applied };
        self.runner.graphs.language.scale_lora(&scaled.lora).await?;
        self.record_lora(Some(scaled));
        Ok(())
    }

    /// Frees the adapter, if there is one.
    pub async fn remove_adapter(&mut self) -> Result<()> {
        self.runner.graphs.language.set_lora(None).await?;
        self.record_lora(None);
        Ok(())
    }

    fn record_lora(&mut self, lora: Option<AppliedLora>) {
        self.runner.cache.lora = lora.as_ref().map_or(0, AppliedLora::id);
        self.lora = lora;
    }

    /// What saved state knows the model by, with its adapter.
    pub(crate) async fn identity(&mut self) -> Result<u64> {
        Ok(self.fingerprint.value().await? ^ self.runner.cache.lora)
    }
}

async fn apply(backend: &mut AnyBackend, lora: &Lora, options: &LoadOptions) -> Result<()> {
    if let Some(gpu) = backend.gpu() {
        check_lora(gpu, lora, options).await?;
    }
    backend.set_lora(Some(lora)).await
}

fn check_scale(scale: f32) -> Result<()> {
    ensure!(scale.abs() <= 1000.0, InvalidInput, "an adapter's scale must be from -1000 to 1000, not {scale}");
    Ok(())
}
