//! The native tests, as one program so that they link once. Those that need a GPU fail without an adapter.

mod command;
mod conformance;
mod device;
mod files;
mod generation;
mod hub;
mod mock_hub;
mod models;
mod ops;
mod sampling;
mod shaders;
mod support;
mod text;
