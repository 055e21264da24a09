//! The native tests, as one program so that they link once. Those that need a GPU fail without an adapter.

mod command;
mod conformance;
mod device;
mod files;
mod generation;
mod gguf;
mod hub;
mod hybrid;
mod limits;
mod mock_hub;
mod models;
mod ops;
mod reuse;
mod sampling;
mod saved;
mod settings;
mod shaders;
mod state;
mod support;
mod templates;
mod text;
mod text_conformance;
mod text_files;
mod text_properties;
mod tokenizers;
mod weights;
