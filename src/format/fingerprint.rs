//! Tells one model from another, whatever its files are called and whichever backend runs it.

use super::{Container, Metadata, gguf_write};
use crate::error::Result;
use std::hash::Hasher;
use twox_hash::XxHash64;

/// The XXH64 of the GGUF file that holds just a model's tensors and its family's settings. Saved state depends on it,
/// so it must never change for a model that loads today.
pub struct Fingerprint {
    pub family: String,
    pub model: Container,
    known: Option<u64>,
}

struct Hashing(XxHash64);

impl std::io::Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Fingerprint {
    pub fn of(model: &Container) -> Result<Self> {
        let family = model.metadata.text("general.architecture")?.unwrap_or_default().to_owned();
        let prefix = format!("{family}.");
        let settings = model.metadata.0.iter().filter(|(key, _)| key.starts_with(&prefix));
        let metadata = Metadata(settings.map(|(key, value)| (key.clone(), value.clone())).collect());
        Ok(Self { family, model: Container { metadata, tensors: model.tensors.clone() }, known: None })
    }

    /// The first call reads every weight, so that loading a model does not pay for it.
    pub async fn value(&mut self) -> Result<u64> {
        if let Some(known) = self.known {
            return Ok(known);
        }
        let mut hashing = Hashing(XxHash64::with_seed(0));
        gguf_write::write(&self.model, &mut hashing, |_| {}).await?;
        Ok(*self.known.insert(hashing.0.finish()))
    }
}
