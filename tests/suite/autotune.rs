//! What a model's first load chooses among the kernels, and stores.

use crate::faulty_drivers::*;
use crate::mock_hub::MockHub;
use crate::support::*;
use serde_json::{Value as Json, json};
use std::sync::{Arc, Mutex};
use weft_llm::internals::check::tune::first_load::Choice;
use weft_llm::internals::engine::load::device::{DeviceRecords, prepare};
use weft_llm::internals::engine::load::kernels::prepare_early;
use weft_llm::internals::engine::load::{Location, Opened};
use weft_llm::internals::gpu::Gpu;
use weft_llm::internals::gpu::tuning::{Tuning, key};
use weft_llm::internals::locate::locate;
use weft_llm::internals::models::synth;
use weft_llm::internals::platform::{MemoryText, StoredText};
use weft_llm::internals::text::import::describe_synthetic;
use weft_llm::{Autotune, Backend, LoadOptions, Quantization};

const SHAPE: &str = "layers of 64 x 128 in Q8_0 and Q8_0";

fn device(driver: impl Driver, tunings: &Arc<MemoryText>) -> Arc<Gpu> {
    let checks = Arc::new(MemoryText::default());
    let records = DeviceRecords { tunings: tunings.clone(), checks, adapter_name: String::new() };
    let mut gpu = unmeasured(driver);
    // Lavapipe takes seconds to compile them.
    gpu.capabilities.matrices = None;
    gpu.given_seconds = Some(|tuning| 4.0 - f64::from(tuning.f16 + tuning.int8) + f64::from(tuning.unorm));
    block_on(prepare(gpu, records)).unwrap()
}

fn options(autotune: Autotune) -> LoadOptions {
    let mut options = on(Backend::Gpu);
    options.autotune = autotune;
    options.quantize = Some(Quantization::Q8_0);
    options
}

fn location() -> Location {
    locate(fixture("llama").to_str().unwrap(), &LoadOptions::default()).unwrap()
}

fn opened() -> Opened {
    open(&fixture("llama"), &options(Autotune::Off)).unwrap()
}

fn only_entry(text: &str) -> (String, Json) {
    let entries: serde_json::Map<String, Json> = serde_json::from_str(text).unwrap();
    assert_eq!(entries.len(), 1, "{text}");
    entries.into_iter().next().unwrap()
}

#[test]
fn a_variant_is_kept_only_if_it_is_faster_and_right_and_serves_later_loads() {
    // Both rivals of the f32 matmul are faster than it, but the one on f16 tiles is wrong.
    let driver = |kernel: &str, source: String| match kernel {
        "matmul" => source.replace(" pack2x16float(", " pack2x16snorm("),
        _ => source,
    };
    let stored = Arc::new(MemoryText::default());
    block_on(prepare_early(device(driver, &stored), location(), options(Autotune::Always))).unwrap();
    let (name, chosen) = only_entry(&stored.read());
    assert_eq!(name, format!("{}, {SHAPE}", key(&shared_device().device)));
    assert_eq!(["f16", "int8", "unorm"].map(|setting| &chosen[setting]), [0, 1, 0].map(Json::from).each_ref());

    let compiled = Arc::new(Mutex::new(Vec::new()));
    let compiles = |autotune, kernel: &str| {
        let heard = compiled.clone();
        let listening = move |kernel: &str, source: String| {
            heard.lock().unwrap().push(kernel.to_owned());
            source
        };
        block_on(opened().load(Some(device(listening, &stored)), &options(autotune))).unwrap();
        compiled.lock().unwrap().drain(..).any(|own| own == kernel)
    };
    let before = stored.read();
    assert!(compiles(Autotune::Always, "matmul_int8") && !compiles(Autotune::Off, "matmul_int8"));
    assert_eq!(stored.read(), before);
}

#[test]
fn a_load_settles_every_setting_but_only_where_it_is_asked_to() {
    let stored = Arc::new(MemoryText::default());
    let gpu = device(faultless, &stored);
    for autotune in [Autotune::Auto, Autotune::Off] {
        block_on(opened().load(Some(gpu.clone()), &options(autotune))).unwrap();
        assert_eq!(stored.read(), "");
    }
    let mut model = block_on(opened().load(Some(gpu), &options(Autotune::Always))).unwrap();
    let (_, chosen) = only_entry(&stored.read());
    assert_eq!(Vec::from_iter(chosen.as_object().unwrap().keys()), ["cooperative", "f16", "int8", "unorm", "slices"]);

    let tokens = crate::state::tokens(1, 70);
    let mut on_cpu = block_on(opened().load(None, &on(Backend::Cpu))).unwrap();
    let [actual, expected] = [&mut model, &mut on_cpu].map(|model| block_on(model.logits(&tokens)).unwrap().concat());
    assert_close(&actual, &expected, 1e-4, "with the chosen kernels");
}

#[test]
fn a_load_does_not_wait_for_a_compiler_that_hangs() {
    // The compiler goes on only once the load has returned, so a load that waited for it would never end.
    let gate = Arc::new(Mutex::new(()));
    let closed = gate.lock().unwrap();
    let waiting = gate.clone();
    let hanging = move |kernel: &str, source: String| {
        if kernel == "narrow" {
            drop(waiting.lock());
        }
        source
    };
    let stored = Arc::new(MemoryText::default());
    let model = block_on(opened().load(Some(device(hanging, &stored)), &options(Autotune::Always))).unwrap();
    let defaults = json!({ "cooperative": 0, "f16": 0, "int8": 0, "unorm": 0, "slices": 100 });
    assert_eq!(only_entry(&stored.read()).1, defaults);
    drop(closed);
    drop(model);
    assert_eq!(only_entry(&stored.read()).1, defaults);
}

#[test]
fn the_shape_is_that_of_the_feed_forward_layers_and_a_tuning_run_stands_for_all() {
    let stored = Arc::new(MemoryText::default());
    let gpu = device(faultless, &stored);
    let layout = |name: &str| {
        let container = synth::preset(name).unwrap().container(Some(10), None).unwrap();
        Opened { container, tokenizer_error: None }.memory(Some(gpu.capabilities), &on(Backend::Gpu)).unwrap().layout
    };
    for (name, shape) in [
        ("smollm2-135m", "gated 576 x 1536 in Q8_0 and Q8_0"),
        ("qwen3.5-0.8b", "gated 1024 x 3584 in Q4_K and "),
        ("qwen3-30b-a3b", "gated 2048 x 6144 in Q4_K and "),
    ] {
        Choice::new(&gpu, &layout(name)).unwrap().settle();
        assert_mentions(stored.read(), &format!("layers of {shape}"));
    }
    stored.write(&Tuning::DEFAULT.write(&stored.read(), &key(&gpu.device)));
    assert!(Choice::new(&device(faultless, &stored), &layout("smollm2-135m")).is_none());
}

#[test]
fn the_kernels_are_checked_while_a_file_is_still_being_downloaded() {
    let home = tempfile::tempdir().unwrap();
    let hub = MockHub::new();
    let preset = synth::preset("smollm2-135m").unwrap();
    let mut model = preset.container(Some(1), None).unwrap();
    describe_synthetic(preset.vocabulary, &mut model.metadata);
    hub.state().files.insert("model.gguf".into(), bytes_of(&model));
    // The last bytes arrive only once the results of the check have been stored.
    let checks = home.path().join("checks.json");
    hub.state().awaited_file = Some(checks.clone());
    let mut command = weft();
    command.env("HF_HOME", home.path()).env("HF_ENDPOINT", &hub.url).env("WEFT_CHECKS", &checks);
    command.args([
        "run",
        "owner/repo/model.gguf",
        "a",
        "--raw",
        "--max-tokens=1",
        "--backend=gpu",
        "--autotune=always",
    ]);
    run(&mut command).ok();
    assert!(hub.state().has_seen_file);
}
