//! Runs the fused graph on WebGPU.
//!
//! [`layout`] and [`recipe`] decide everything as plain data, with no device. [`plan`] turns a recipe into
//! pipelines and bind groups once, and the backend replays it.

pub mod adapter;
mod backend;
#[cfg(not(target_arch = "wasm32"))]
pub mod bandwidth;
pub mod check_results;
pub mod choice;
mod device;
pub mod dispatch;
mod frames;
mod kernels;
pub mod layout;
pub mod measure;
#[cfg(any(target_arch = "wasm32", test))]
mod minify;
pub mod needs;
mod pacer;
mod pages;
pub mod params;
mod pipelines;
mod plan;
mod profile;
mod queue;
pub mod recipe;
pub mod repack;
mod resident;
pub mod shader;
mod shards;
mod slots;
pub mod step;
mod transfer;
pub mod tuning;
mod wait;

pub use backend::GpuBackend;
pub use choice::{AttentionPath, Capabilities};
pub use device::{Counts, Gpu};
pub use kernels::{GATHER_SHARDS, Prologue, projection_kernel};
pub use profile::Profile;
pub use step::StepSize;
