//! What every host offers.

use std::any::Any;
use std::fmt;

#[derive(Clone, Debug)]
pub enum Error {
    /// This machine lacks the library or the device. That is no fault of a kernel.
    Absent(String),
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Absent(message) | Self::Failed(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Error {}

/// Memory on a device, which is freed when this is dropped.
pub struct Buffer {
    memory: Box<dyn Any>,
    pub(crate) bytes: usize,
}

impl Buffer {
    pub(crate) fn new(memory: impl Any, bytes: usize) -> Self {
        Self { memory: Box::new(memory), bytes }
    }

    pub(crate) fn memory<T: Any>(&self) -> Result<&T> {
        self.memory.downcast_ref().ok_or_else(|| Error::failed("a buffer belongs to another backend"))
    }
}

/// A device with all the kernels compiled for it.
pub trait Device {
    fn name(&self) -> String;

    /// `bytes` is not empty.
    fn upload(&self, bytes: &[u8]) -> Result<Buffer>;

    fn download(&self, buffer: &Buffer) -> Result<Vec<u8>>;

    /// Runs `groups` groups, at least one, and waits for them. `params` are the words of the kernel's parameters.
    ///
    /// Nothing holds a kernel within its buffers, so launch from a process that can be lost.
    fn launch(&self, kernel: &str, groups: u32, params: &[u32], buffers: &[&Buffer]) -> Result<()>;
}
