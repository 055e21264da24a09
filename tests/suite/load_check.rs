//! What a device must prove before a model answers on it, and what happens when it cannot.

use crate::faulty_drivers::*;
use crate::state::tokens;
use crate::support::*;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use weft_llm::internals::check::load::coverage::{Coverage, forms};
use weft_llm::internals::check::{self, Outcome};
use weft_llm::internals::engine::load::Opened;
use weft_llm::internals::format::Container;
use weft_llm::internals::gpu::choice::Matrices;
use weft_llm::internals::gpu::layout::Layout;
use weft_llm::internals::gpu::tuning::Tuning;
use weft_llm::internals::gpu::{Capabilities, Gpu};
use weft_llm::internals::graph::StateConfig;
use weft_llm::internals::models::{self, synth};
use weft_llm::internals::platform::{MemoryText, StoredText};
use weft_llm::{AttentionPath, Backend, ErrorKind, Event, KvType, LoadOptions, Model, Quantization};

fn options(backend: Backend) -> LoadOptions {
    let mut options = on(backend);
    options.kv = KvType::F32;
    options.attention = AttentionPath::Sparse;
    options
}

/// With the notices of the load.
fn load_on(device: &Arc<Gpu>, container: Container, backend: Backend) -> (weft_llm::Result<Model>, Vec<String>) {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let mut options = options(backend);
    let heard = notices.clone();
    options.on_event = Some(Arc::new(move |event| {
        if let Event::Notice(text) = event {
            heard.lock().unwrap().push(text.to_owned());
        }
    }));
    let model = block_on(Opened { container, tokenizer_error: None }.load(Some(device.clone()), &options));
    (model, notices.lock().unwrap().clone())
}

/// The logits of steps that take the kernels for prompts and for a few rows, and then drawn tokens.
fn answer(model: &mut Model) -> (Vec<f32>, Vec<u32>) {
    let prompt = tokens(1, 70);
    let logits = [&prompt[..67], &prompt[67..]].map(|rows| block_on(model.append(rows)).unwrap()).concat();
    let mut options = endless(6);
    options.temperature = 20.0;
    options.top_k = 5;
    options.seed = Some(1);
    block_on(model.complete("The", &options).unwrap().text()).unwrap();
    (logits, model.tokens().to_vec())
}

#[track_caller]
fn assert_answers_as_the_cpu(model: &mut Model, container: Container) {
    let expected = answer(&mut load_container(container, &options(Backend::Cpu)).unwrap());
    let actual = answer(model);
    assert_close(&actual.0, &expected.0, 1e-6, &model.device_name());
    assert_eq!(actual.1, expected.1);
}

#[track_caller]
fn assert_falls_to_the_portable_form(device: &Arc<Gpu>, kernel: &str, container: Container) {
    let (model, notices) = load_on(device, container.clone(), Backend::Gpu);
    assert_eq!(
        notices,
        [format!("the fast form of the kernel `{kernel}` failed a check, so its portable form is used")]
    );
    assert_answers_as_the_cpu(&mut model.unwrap(), container);
}

#[test]
fn each_subgroup_kernel_that_computes_wrongly_gives_way_to_its_portable_form() {
    for (kernel, model) in [
        ("norm", "qwen3"),
        ("matvec", "qwen3"),
        ("matvec_rows", "qwen3"),
        ("attention", "qwen3"),
        ("attention_stage", "qwen3"),
        ("sample_pick", "qwen3"),
        ("route", "qwen3moe"),
        ("compact", "deepseek32"),
        ("chunk_stage", "qwen35"),
        ("chunk_finish", "qwen35"),
    ] {
        assert_falls_to_the_portable_form(&device_with(wrong_subgroups(kernel)), kernel, container(model));
    }
}

#[test]
fn cooperative_matrices_that_do_not_compile_give_way_to_the_matmul() {
    let mut device = Gpu::clone(&device_with(refusing("matmul_cooperative")));
    device.capabilities.matrices = Some(Matrices { size: 8, lanes: 8 });
    device.capabilities.tuning.cooperative = 1;
    let mut converting = LoadOptions::default();
    converting.quantize = Some(Quantization::F16);
    let container = open(&fixture("llama"), &converting).unwrap().container;
    assert_falls_to_the_portable_form(&Arc::new(device), "matmul_cooperative", container);
}

#[test]
fn each_way_of_rounding_that_computes_wrongly_gives_way_to_f32() {
    let wrong_in = |kernel: &'static str, right: &'static str, wrong: &'static str| {
        device_with(
            move |name: &str, source: String| if name == kernel { source.replace(right, wrong) } else { source },
        )
    };
    let container = synth::preset("smollm2-135m").unwrap().container(Some(1), None).unwrap();
    for (device, tuning, kernel) in [
        (
            wrong_in("matmul_int8", "dot4I8Packed(", "2 * dot4I8Packed("),
            Tuning { int8: 1, ..Tuning::DEFAULT },
            "matmul_int8",
        ),
        (wrong_in("matmul", " pack2x16float(", " pack2x16snorm("), Tuning { f16: 1, ..Tuning::DEFAULT }, "matmul"),
    ] {
        let mut device = Gpu::clone(&device);
        device.capabilities.tuning = tuning;
        let (model, notices) = load_on(&Arc::new(device), container.clone(), Backend::Gpu);
        assert_mentions(notices.concat(), &format!("the fast form of the kernel `{kernel}` failed a check"));
        assert_ne!(model.unwrap().device_name(), "CPU");
    }
}

#[test]
fn a_kernel_that_is_wrong_in_every_form_sends_the_model_to_the_cpu_unless_the_gpu_was_asked_for() {
    for (kernel, model) in
        [("gather", "qwen3"), ("matmul", "qwen3"), ("sample_score", "qwen3"), ("recurrence", "qwen35")]
    {
        let device = device_with(skipping(kernel));
        let (loaded, notices) = load_on(&device, container(model), Backend::Auto);
        let [notice] = &notices[..] else { panic!("{kernel}: {notices:?}") };
        assert!(notice.starts_with("running on the CPU: the kernel "), "{notice}");
        assert_mentions(notice, &format!("`{kernel}`"));
        assert_eq!(loaded.as_ref().unwrap().device_name(), "CPU");
        assert_answers_as_the_cpu(&mut loaded.unwrap(), container(model));

        let error = load_on(&device, container(model), Backend::Gpu).0.err().unwrap();
        assert_eq!((error.kind(), device.counts().live_bytes), (ErrorKind::Device, 0));
        assert_mentions(error, &format!("`{kernel}`"));
    }
}

#[test]
fn the_probes_use_every_kernel_and_weight_type_of_every_model() {
    let presets = synth::PRESETS.iter().map(|preset| preset.container(Some(10), None).unwrap());
    let small = crate::families::NAMES.map(|name| container(&format!("families/{name}")));
    let encoders = ["bert", "retrieval/bert-reranker", "retrieval/mpnet", "retrieval/modern-bert"];
    let models = presets.chain(FIXTURES.into_iter().chain(encoders).map(container)).chain(small);
    let projector = synth::preset("qwen3-vl-2b").unwrap().projector(Some(1)).unwrap();
    let graphs = models.map(|model| models::build(&model).unwrap().graph);
    let config = StateConfig { kv: KvType::F16, pages: 128, ring_pages: 29, slots: 1, state_slots: 4 };
    for graph in graphs.chain([(models::towers::of_family("qwen3vl").unwrap().build)(&projector).unwrap().graph]) {
        let matrices = Some(Matrices { size: 16, lanes: 32 });
        let device = Capabilities { subgroup_width: 32, matrices, has_packed_dot: true, ..Capabilities::BASELINE };
        let mut layout = Layout::new(graph, device, config).unwrap();
        assert_probes_cover(&layout);
        layout.capabilities.tuning = Tuning { cooperative: 1, f16: 1, int8: 1, unorm: 1, ..Tuning::DEFAULT };
        assert_probes_cover(&layout);
    }
}

#[track_caller]
pub fn assert_probes_cover(layout: &Layout) {
    let coverage = Coverage::new(layout);
    let probes = coverage.probes().built;
    let used = forms(coverage.dispatches());
    let probed = forms(probes.iter().flat_map(|probe| &probe.dispatches));
    assert_eq!(Vec::from_iter(used.difference(&probed)), Vec::<&_>::new());
}

#[test]
fn the_probes_compile_little_that_the_model_does_not_use() {
    for name in ["smollm2-135m", "qwen3.5-0.8b", "llama-3.2-1b"] {
        let opened =
            Opened { container: synth::preset(name).unwrap().container(None, None).unwrap(), tokenizer_error: None };
        let device = Capabilities { subgroup_width: 32, ..Capabilities::BASELINE };
        let layout = opened.memory(Some(device), &LoadOptions::default()).unwrap().layout;
        let coverage = Coverage::new(&layout);
        let probed = coverage.probes().built.into_iter().flat_map(|probe| probe.dispatches);
        let further = probed.filter(|probed| coverage.dispatches().all(|own| own.shader != probed.shader));
        let further = BTreeSet::from_iter(further.map(|dispatch| format!("{:?}", dispatch.shader)));
        assert!(further.iter().all(|shader| shader.contains("\"raw\"")), "{name}: {further:#?}");
    }
}

#[test]
fn results_are_remembered_and_a_damaged_record_is_only_checked_again() {
    let stored = Arc::new(MemoryText::default());
    // The pipelines that a load compiles, which without a check are none.
    let load = |driver: Box<dyn Driver>| {
        let device = measured(unmeasured(driver), stored.clone());
        let before = device.pipeline_count();
        let (model, notices) = load_on(&device, container("qwen3"), Backend::Gpu);
        assert_ne!(model.unwrap().device_name(), "CPU");
        (device.pipeline_count() - before, notices.len())
    };
    let (compiled, notices) = load(Box::new(wrong_subgroups("attention")));
    assert!(compiled > 8 && notices == 1);
    assert_eq!(load(Box::new(wrong_subgroups("attention"))), (0, 1));

    stored.write(&stored.read()[..30]);
    assert!(matches!(load(Box::new(faultless)), (9.., 0)));
    assert_eq!(load(Box::new(faultless)), (0, 0));
}

#[test]
fn the_command_keeps_its_results_where_it_is_told_and_runs_where_it_cannot() {
    let folder = tempfile::tempdir().unwrap();
    let pipelines = |file: &std::path::Path| {
        let mut command = weft();
        command.env("WEFT_CHECKS", file).arg("bench").arg(fixture("qwen3")).args(["--start-up", "-p1", "--json"]);
        serde_json::from_str::<serde_json::Value>(&run(&mut command).ok()).unwrap()["pipelines"].as_u64().unwrap()
    };
    let file = folder.path().join("new/checks.json");
    let checking = pipelines(&file);
    assert!(read_json(&file).as_object().unwrap().values().all(|passed| *passed == true));
    assert!(pipelines(&file) < checking);
    assert_eq!(pipelines(&file.join("not a folder")), checking);
}

#[test]
fn a_device_that_flushes_subnormals_is_found_and_still_decodes_every_type() {
    assert!(!shared_device().capabilities.flushes_subnormals);
    let device = device_with(flushing_subnormals);
    assert!(device.capabilities.flushes_subnormals);
    let mut unaware = Gpu::clone(&device);
    unaware.capabilities.flushes_subnormals = false;
    let unaware = Arc::new(unaware);
    let passes =
        |case: &check::Case, device| matches!(block_on(check::run(case, Some(device))).unwrap()[1], Outcome::Passed(_));
    for case in check::matching("subnormal").unwrap() {
        assert!(passes(&case, &device), "{}", case.name);
        let has_no_halves = ["F32 ", "BF16 ", "MXFP4 "].iter().any(|dtype| case.name.starts_with(dtype));
        assert_eq!(passes(&case, &unaware), has_no_halves, "{}", case.name);
    }

    // The check finds what the measurement has missed.
    let container = synth::preset("smollm2-135m").unwrap().container(Some(1), None).unwrap();
    let (model, notices) = load_on(&unaware, container, Backend::Gpu);
    assert_eq!(notices, ["this GPU loses small f16 values, so the kernels convert those themselves"]);
    assert_ne!(model.unwrap().device_name(), "CPU");
}

#[test]
fn the_subgroup_width_is_measured() {
    let real = unmeasured(faultless).capabilities.subgroup_width;
    let width = |stated, has_one_width, driver: Box<dyn Driver>| {
        let mut gpu = unmeasured(driver);
        gpu.capabilities.subgroup_width = stated;
        block_on(gpu.measure(has_one_width)).unwrap();
        gpu.capabilities.subgroup_width
    };
    let widest = width(4, true, Box::new(faultless));
    assert!(widest >= real && widest > 4, "as on Apple's GPUs, of which wgpu says 4");
    assert_eq!(width(4, false, Box::new(faultless)), 4);
    assert_eq!(width(128, false, Box::new(faultless)), widest);
    let without_ballots = |_: &str, source: String| source.replace("subgroupBallot", "unknown");
    assert_eq!(width(real, true, Box::new(without_ballots)), 1);
}
