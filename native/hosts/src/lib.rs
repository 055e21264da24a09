//! Compiles the sidecar's kernels and launches them: on CUDA, HIP, Metal, or an emulator on the CPU.
//!
//! It knows nothing of the runtime, so it can be type-checked for another platform in seconds.

#[cfg(not(target_os = "macos"))]
pub mod cuda;
mod device;
pub mod emulator;
pub mod hip;
#[cfg(target_os = "macos")]
pub mod metal;
pub mod probe;
pub mod source;

pub use device::{Buffer, Device, Error, Result};

#[cfg(target_os = "macos")]
pub mod cuda {
    use crate::{Device, Error, Result, source::Source};

    const REASON: &str = "there is no CUDA for macOS";

    pub fn open(_: &Source, _: u32) -> Result<Box<dyn Device>> {
        Err(Error::Absent(REASON.into()))
    }

    pub fn compile(_: &Source, _: &str) -> Result<Vec<u8>> {
        Err(Error::Absent(REASON.into()))
    }
}

#[cfg(not(target_os = "macos"))]
pub mod metal {
    use crate::{Device, Error, Result, source::Source};

    pub fn open(_: &Source) -> Result<Box<dyn Device>> {
        Err(Error::Absent("Metal needs macOS".into()))
    }
}
