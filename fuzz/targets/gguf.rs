//! The GGUF reader, and all that is made from its metadata.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pollster::block_on;
use std::sync::Arc;
use weft_llm::internals::engine::load::Opened;
use weft_llm::internals::format::gguf;

fuzz_target!(|data: &[u8]| {
    if let Ok(container) = block_on(gguf::read(Arc::new(data.to_vec()))) {
        weft_fuzz::exercise(&Opened { container, tokenizer_error: None });
    }
});
