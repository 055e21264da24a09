//! Saved state. The checksums are made right, so that the fuzzer gets past them.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pollster::block_on;
use std::sync::{LazyLock, Mutex};
use weft_llm::Model;
use weft_llm::internals::engine::saved::{HEADER_BYTES, seal};

static MODEL: LazyLock<Mutex<Model>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/lfm2");
    Mutex::new(block_on(Model::load(path, &weft_fuzz::on_cpu())).expect("the fixture loads"))
});

fuzz_target!(|data: &[u8]| {
    let mut model = MODEL.lock().expect("nothing has panicked");
    let _ = block_on(model.load_state(data));
    let Some(body) = data.get(HEADER_BYTES..data.len().saturating_sub(8)) else { return };
    let mut sealed = data[..HEADER_BYTES - 8].to_vec();
    seal(&mut sealed);
    sealed.extend(body);
    seal(&mut sealed);
    if block_on(model.load_state(&sealed)).is_ok() {
        let _ = block_on(model.append(&[1]));
        let _ = block_on(model.rewind(1));
    }
});
