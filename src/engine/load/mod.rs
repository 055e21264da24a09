//! From files to graphs on a backend: the options, the device, the memory and the upload.

#[cfg(not(target_arch = "wasm32"))]
pub mod cache_files;
pub mod device;
pub mod kernels;
mod language;
mod location;
pub mod memory;
mod options;
mod preview;
pub mod recovery;
pub mod reranker;
mod sampling;
pub mod sizes;
pub mod upload;

#[cfg(not(target_arch = "wasm32"))]
pub use device::choose_gpu;
pub use language::LanguageGraph;
pub use location::{Location, Opened};
pub use options::{Autotune, Backend, Event, LoadOptions, Pooling, Quantization, Speculation, Tables};
pub use sampling::{Sampling, SamplingSettings};
pub use sizes::default_context;
