//! The `weft-parity` command, as its users run it. The emulator stands in for a GPU.

mod cases;
mod command;
#[cfg(target_os = "linux")]
mod compilers;
mod faults;
mod models;
mod support;
