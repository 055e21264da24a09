//! `config.json` and the safetensors reader.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pollster::block_on;
use weft_fuzz::{checkpoint, exercise, on_cpu};

fuzz_target!(|data: &[u8]| {
    if let Ok(opened) = block_on(checkpoint(&["config.json", "model.safetensors"], data).open(&on_cpu())) {
        exercise(&opened);
    }
});
