//! Model files as one view, metadata and named tensors, over ranged byte sources.

pub mod blocks;
pub mod codebooks;
pub mod coded;
mod container;
mod derived;
mod dtype;
#[cfg(not(target_arch = "wasm32"))]
pub mod file;
mod fingerprint;
mod floats;
pub mod gguf;
mod gguf_header;
pub mod gguf_write;
mod metadata;
mod mxfp4;
mod names;
#[cfg(not(target_arch = "wasm32"))]
mod output;
pub mod quantize;
pub mod safetensors;
mod seeded;
mod source;
mod stacked;
#[cfg_attr(target_feature = "simd128", path = "units_wasm.rs")]
mod units;

pub use container::{Container, Rearrange, Tensor};
pub use dtype::DType;
pub use fingerprint::Fingerprint;
pub use metadata::{Array, Metadata, Value};
pub use names::{choose_gguf, choose_projector, is_gguf, is_projector};
pub use seeded::{random_values, subnormal_deviation};
pub use source::{ByteSource, Folder, PIECE_BYTES, Source, into_text, parse_json, read_json, read_text};
pub use stacked::Band;
