//! Adapters, which change while the model stays.

use crate::rows::{assert_gathers_come_first, layout_of};
use crate::state::*;
use crate::support::*;
use std::path::Path;
use weft_llm::internals::format::{Container, DType, Tensor};
use weft_llm::internals::models::{self, lora, synth};
use weft_llm::{Backend, ErrorKind, Model, Quantization};

fn recorded(name: &str) -> String {
    fixture("lora").join(name).display().to_string()
}

fn attach(model: &mut Model, adapter: &Container) -> weft_llm::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("lora.gguf"), bytes_of(adapter)).unwrap();
    block_on(model.load_adapter(folder.path().join("lora.gguf").to_str().unwrap(), 1.0))
}

/// An adapter of rank 2 on every matrix and table, and the model with it merged in.
fn adapter_and_merged(family: &str, model: &Container) -> [Container; 2] {
    let mut adapter = Container::default();
    let mut merged = model.clone();
    for (key, value) in [("general.architecture", family), ("general.type", "adapter"), ("adapter.type", "lora")] {
        adapter.metadata.set(key, value);
    }
    let is_hashed = |name: &str| family == "qwen4exp" && name.starts_with("per_layer_token");
    // The output matrix is adapted apart from the embedding.
    merged.tensors.entry("output.weight".into()).or_insert(model.tensors["token_embd.weight"].clone());
    let is_matrix = |name: &str, tensor: &Tensor| {
        tensor.shape.len() == 2
            && tensor.columns() > 1
            && !name.contains("ssm_norm")
            && !["conv", "lerp", "_ape", "tid2eid", "output_a", "ssm_a", "blk.0.time_mix_v1", "blk.0.time_mix_v2"]
                .iter()
                .any(|part| name.contains(part))
    };
    for (seed, (name, tensor)) in (0..)
        .zip(&mut merged.tensors)
        .filter(|(_, (name, tensor))| tensor.rows() > 1 && is_matrix(name, tensor) && !is_hashed(name))
    {
        let columns = tensor.columns();
        let rows = tensor.rows();
        let is_table = name.contains("_embd");
        let shapes = if is_table { [[2, rows], [2, columns]] } else { [[columns, 2], [2, rows]] };
        let [down, up] = [0, 1].map(|half| {
            let random = synth::random_matrix(DType::F32, shapes[half][0], shapes[half][1], 2 * seed + half as u64);
            let small = Vec::from_iter(values(&random.unwrap()).iter().map(|value| 0.3 * value));
            Tensor::from_values(&shapes[half].map(u64::from), &small).unwrap()
        });
        let mut sum = values(tensor);
        let a = values(&down);
        let b = values(&up);
        let columns = columns as usize;
        for (at, value) in sum.iter_mut().enumerate() {
            let row = at / columns;
            let column = at % columns;
            let term = |k: usize| {
                if is_table { a[2 * row + k] * b[2 * column + k] } else { a[k * columns + column] * b[2 * row + k] }
            };
            *value += term(0) + term(1);
        }
        *tensor = Tensor::from_values(&[columns as u64, rows.into()], &sum).unwrap();
        adapter.tensors.extend([(format!("{name}.lora_a"), down), (format!("{name}.lora_b"), up)]);
    }
    [adapter, merged]
}

#[test]
fn it_is_loaded_scaled_swapped_and_removed_as_transformers_merges_it() {
    let input = &ids(&expected("qwen3")["input"])[..12];
    for backend in [Backend::Cpu, Backend::Gpu] {
        let folder = copy_of("qwen3");
        let mut model = load(folder.path(), &exact(backend));
        // Whatever read the base again would now fail.
        std::fs::write(folder.path().join("model.safetensors"), "").unwrap();
        let check = |model: &mut Model, logits: &Path| {
            // Only the last token is new, so state from before the change would be used.
            model.rewind(model.tokens().len().min(11)).unwrap();
            let actual = block_on(model.append(&input[model.tokens().len()..])).unwrap();
            assert_close(&actual, &read_npy(logits)[11 * 330..12 * 330], EQUAL, &logits.display().to_string());
        };
        check(&mut model, &fixture("qwen3/logits.npy"));
        let parked = model.fork();
        block_on(model.load_adapter(&recorded("first.gguf"), 1.0)).unwrap();
        check(&mut model, &fixture("lora/first-1.npy"));
        block_on(model.scale_adapter(0.5)).unwrap();
        check(&mut model, &fixture("lora/first-0.5.npy"));
        block_on(model.load_adapter(&recorded("second.gguf"), 1.0)).unwrap();
        model.select(&parked).unwrap();
        check(&mut model, &fixture("lora/second-1.npy"));
        block_on(model.remove_adapter()).unwrap();
        check(&mut model, &fixture("qwen3/logits.npy"));
        assert_mentions(block_on(model.scale_adapter(1.0)).unwrap_err(), "no adapter");
    }
}

#[test]
fn on_quantised_weights_of_any_family_it_equals_the_merged_model() {
    for name in FIXTURES {
        let mut options = on(Backend::Cpu);
        options.quantize = Some(Quantization::Q4_0).filter(|_| model_path(name).is_dir());
        let base = open(&model_path(name), &options).unwrap().container;
        let [adapter, merged] = adapter_and_merged(name, &base);
        let input = tokens(1, 9);
        let wanted = block_on(load_on_shared_device(merged, &exact(Backend::Cpu)).logits(&input)).unwrap();
        let on_gpu = ["gemma4", "qwen35", "rwkv7"].contains(&name).then_some(Backend::Gpu);
        for backend in [Backend::Cpu].into_iter().chain(on_gpu) {
            let mut model = load_on_shared_device(base.clone(), &exact(backend));
            attach(&mut model, &adapter).unwrap();
            assert_close(&block_on(model.logits(&input[..8])).unwrap().concat(), &wanted[..8].concat(), EQUAL, name);
            assert_close(&block_on(model.append(&input[8..])).unwrap(), &wanted[8], EQUAL, name);
        }
    }
}

#[test]
fn the_check_at_load_covers_its_kernels_in_every_family() {
    for name in FIXTURES {
        let base = container(name);
        let graph = models::build(&base).unwrap().graph;
        let [file, _] = adapter_and_merged(name, &base);
        let adapter = block_on(lora::read(&file, name, &base, &graph, 1.0)).unwrap();
        crate::load_check::assert_probes_cover(&layout_of(graph, 96).with_lora(&adapter).unwrap());
    }
}

#[test]
fn gathers_still_come_first() {
    let base = container("gemma4");
    let graph = models::build(&base).unwrap().graph;
    let [file, _] = adapter_and_merged("gemma4", &base);
    let adapter = block_on(lora::read(&file, "gemma4", &base, &graph, 1.0)).unwrap();
    assert_gathers_come_first(&layout_of(graph, 96).with_lora(&adapter).unwrap(), 4);
}

#[test]
fn saved_state_knows_its_adapter_and_scale() {
    let mut model = fresh("qwen3", Backend::Cpu);
    block_on(model.append(&tokens(1, 9))).unwrap();
    let saved = [("first.gguf", 1.0), ("first.gguf", 0.5), ("second.gguf", 1.0)].map(|(file, scale)| {
        block_on(model.load_adapter(&recorded(file), scale)).unwrap();
        block_on(model.save_state()).unwrap()
    });
    let mut other = fresh("qwen3", Backend::Cpu);
    let accepted = |model: &mut Model| saved.each_ref().map(|bytes| block_on(model.load_state(bytes)).is_ok());
    assert_eq!(accepted(&mut other), [false; 3]);
    block_on(other.load_adapter(&recorded("first.gguf"), 1.0)).unwrap();
    assert_eq!(accepted(&mut other), [true, false, false]);
    assert_mentions(block_on(other.load_state(&saved[2])).unwrap_err(), "another adapter");
}

#[test]
fn an_adapter_that_does_not_fit_is_refused_and_the_last_one_stays() {
    let mut model = fresh("qwen3", Backend::Gpu);
    let input = &ids(&expected("qwen3")["input"])[..12];
    block_on(model.load_adapter(&recorded("first.gguf"), 1.0)).unwrap();
    let [good, _] = adapter_and_merged("qwen3", &container("qwen3"));
    let changed = |change: fn(&mut Container)| {
        let mut adapter = good.clone();
        change(&mut adapter);
        adapter
    };
    for (adapter, cause) in [
        (container("qwen3"), "not a LoRA adapter"),
        (adapter_and_merged("llama", &container("llama"))[0].clone(), "for a llama model"),
        (adapter_and_merged("qwen3", &container("qwen2"))[0].clone(), "shapes"),
        (adapter_and_merged("qwen3", &container("gemma4"))[0].clone(), "blk.0."),
        (changed(|adapter| drop(adapter.tensors.remove("output.weight.lora_b"))), "only one of output.weight"),
    ] {
        assert_mentions(attach(&mut model, &adapter).unwrap_err(), cause);
    }
    assert_eq!(block_on(model.scale_adapter(f32::NAN)).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_close(
        &block_on(model.logits(input)).unwrap().concat(),
        &read_npy(fixture("lora/first-1.npy")),
        EQUAL,
        "kept",
    );
}

#[test]
fn the_command_applies_it_at_a_scale() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("input.json");
    let out = folder.path().join("out.npy");
    std::fs::write(&input, serde_json::json!({ "input": ids(&expected("qwen3")["input"])[..12] }).to_string()).unwrap();
    let flags = ["--backend=cpu", "--lora", &recorded("first.gguf"), "--lora-scale=0.5"];
    run(weft().arg("eval").arg(fixture("qwen3")).args(flags).arg("--input").arg(input).arg("--out").arg(&out)).ok();
    assert_close(&read_npy(out), &read_npy(fixture("lora/first-0.5.npy")), 1e-5, "--lora");
}
