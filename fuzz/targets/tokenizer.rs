//! A checkpoint's tokenizer files, and the tokenizer that they make, on any text.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pollster::block_on;
use weft_fuzz::{checkpoint, on_cpu, tokenize};

fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data.split(|&byte| byte == b'\x0c').next().unwrap_or_default());
    let opened = block_on(checkpoint(&["text", "tokenizer_config.json", "tokenizer.json"], data).open_text(&on_cpu()));
    opened.and_then(|opened| opened.tokenizer()).iter().for_each(|tokenizer| tokenize(tokenizer, &text));
});
