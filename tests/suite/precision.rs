//! Which calls may round activations to 8 bits, and that exact ones never go on from rounded rows.

use crate::state::tokens;
use crate::support::*;
use std::sync::Arc;
use weft_llm::internals::engine::bench::rows_run;
use weft_llm::internals::gpu::Gpu;
use weft_llm::{Backend, GenerateOptions, KvType, Model, Precision, Quantization};

const PROMPT: &str = "The weft is the thread that a loom draws through the warp, over and under, again and again.";

/// The GPU is one that has chosen the 8-bit matmul.
fn model(name: &str, backend: Backend, precision: Option<Precision>) -> Model {
    let mut options = on(backend);
    options.quantize = Some(Quantization::Q8_0);
    options.kv = KvType::F32;
    options.precision = precision;
    let device = (backend == Backend::Gpu).then(|| {
        let mut device = Gpu::clone(&shared_device());
        device.capabilities.tuning.int8 = 1;
        Arc::new(device)
    });
    block_on(open(&fixture(name), &options).unwrap().load(device, &options)).unwrap()
}

fn with_logprobs() -> GenerateOptions {
    let mut options = endless(3);
    options.logprobs = Some(0);
    options
}

#[track_caller]
fn assert_rounded(actual: &[f32], exact: &[f32]) {
    let error = nmse(actual, exact);
    assert!((1e-7..1e-2).contains(&error), "NMSE {error:e}");
}

#[test]
fn on_the_cpu_every_family_gives_the_same_bits_however_its_rows_are_cut_into_steps() {
    for name in FIXTURES {
        let mut options = on(weft_llm::Backend::Cpu);
        options.precision = Some(weft_llm::Precision::Fast);
        options.quantize = model_path(name).is_dir().then_some(weft_llm::Quantization::Q8_0);
        // Past the first split of attention, where the model has the positions.
        let length = if name == "gpt2" { 96 } else { 560 };
        options.context = Some(length);
        let mut model = load(&model_path(name), &options);
        let tokens = Vec::from_iter((0..length).map(|at| 3 + at * at % 251));
        let whole = block_on(model.logits(&tokens)).unwrap();
        model.rewind(0).unwrap();
        let mut at = 0;
        for rows in [1, 2, 5, 1, 19, 70].into_iter().cycle() {
            let end = tokens.len().min(at + rows);
            assert!(block_on(model.append(&tokens[at..end])).unwrap() == whole[end - 1], "{name}, from row {at}");
            at = end;
            if at == tokens.len() {
                break;
            }
        }
    }
}

#[test]
fn logits_and_embeddings_are_exact_unless_fast_is_asked_for() {
    for backend in [Backend::Cpu, Backend::Gpu] {
        let [default, exact, fast] = [None, Some(Precision::Exact), Some(Precision::Fast)].map(|precision| {
            let mut model = model("llama", backend, precision);
            [
                block_on(model.logits(&tokens(1, 40))).unwrap().concat(),
                block_on(model.embed(&[PROMPT])).unwrap().concat(),
            ]
        });
        assert_eq!(default, exact);
        fast.iter().zip(&exact).for_each(|(fast, exact)| assert_rounded(fast, exact));
    }
}

#[test]
fn an_answer_is_fast_and_later_logits_compute_its_rows_again() {
    for (name, backend) in [("llama", Backend::Cpu), ("qwen35", Backend::Cpu), ("llama", Backend::Gpu)] {
        for (precision, is_fast) in [(None, true), (Some(Precision::Exact), false)] {
            let mut model = model(name, backend, precision);
            block_on(model.complete(PROMPT, &endless(3)).unwrap().text()).unwrap();
            let before = rows_run(&model);
            let last = block_on(model.append(&[7])).unwrap();
            let all = model.tokens().to_vec();
            assert_eq!(rows_run(&model) - before == all.len(), is_fast, "{name} on the {backend:?}");
            assert_close(&last, block_on(model.logits(&all)).unwrap().last().unwrap(), 1e-9, name);

            // An answer can go on from exact rows.
            let before = rows_run(&model);
            block_on(model.append(&[8])).unwrap();
            block_on(model.resume("", &endless(1)).unwrap().text()).unwrap();
            assert!(name == "qwen35" || rows_run(&model) - before <= 3);
        }
    }
}

#[test]
fn log_probabilities_are_exact_beside_fast_answers_and_after_them() {
    let logprobs = |precision, others_too: bool| {
        let shared = model("llama", Backend::Cpu, precision).share();
        if others_too {
            block_on(block_on(shared.complete(PROMPT, &endless(3))).unwrap().text()).unwrap();
        }
        let _beside = others_too.then(|| block_on(shared.complete(PROMPT, &endless(20))).unwrap());
        let mut answer = block_on(shared.complete(PROMPT, &with_logprobs())).unwrap();
        block_on(answer.text()).unwrap();
        Vec::from_iter(answer.take_logprobs().into_iter().map(|token| token.drawn.logprob))
    };
    let exact = logprobs(Some(Precision::Exact), false);
    assert_close(&logprobs(None, true), &exact, 1e-10, "beside a fast answer");
    assert!(nmse(&logprobs(Some(Precision::Fast), false), &exact) > 1e-9);
}

#[test]
fn the_command_takes_a_precision_and_bench_takes_the_sampling_flags() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("input.json");
    let out = folder.path().join("logits.npy");
    std::fs::write(&input, serde_json::json!({ "input": tokens(1, 20) }).to_string()).unwrap();
    let command = |name: &str| {
        let mut command = weft();
        command.arg(name).arg(fixture("llama")).args(["--backend=cpu", "--quant=q8_0"]);
        command
    };
    let logits = |flags: &[&str]| {
        run(command("eval").arg("--input").arg(&input).arg("--out").arg(&out).args(flags)).ok();
        read_npy(&out)
    };
    assert_rounded(&logits(&["--precision=fast"]), &logits(&[]));
    assert_mentions(run(command("bench").args(["-p0", "-n4", "-r1", "--top-k=20", "--top-p=0.95"])).ok(), "decode");
    assert_mentions(run(command("bench").arg("--top-p=2")).error(), "top-p must be from 0 to 1");
}
