//! What is particular to the hybrid and recurrent families: their files' dialects, and their plans.

use crate::support::*;
use weft_llm::internals::engine::load::sizes::state_config;
use weft_llm::internals::format::{Array, Container, Tensor, Value};
use weft_llm::internals::gpu::layout::Layout;
use weft_llm::internals::gpu::recipe::{PlanKey, Recipe};
use weft_llm::internals::gpu::{Capabilities, StepSize};
use weft_llm::internals::graph::Op;
use weft_llm::internals::models::{self, synth};
use weft_llm::{Backend, ErrorKind, LoadOptions};

fn values(tensor: &Tensor) -> Vec<f32> {
    block_on(tensor.read_values()).unwrap()
}

fn assert_is_the_fixture(model: Container, what: &str) {
    assert_eq!(models::build(&model).unwrap().unused, [""; 0], "{what}");
    let logits = block_on(load_container(model, &on(Backend::Cpu)).unwrap().logits(&ids(&expected("qwen35")["input"])));
    assert_close(&logits.unwrap().concat(), &read_npy(fixture("qwen35").join("logits.npy")), 1e-5, what);
}

#[test]
fn qwen35_reads_merged_projections_and_skips_a_draft_block() {
    let mut model = container("qwen35");
    for layer in 0..3 {
        for (merged, parts) in
            [("attn_qkv_gate", ["attn_qkv", "attn_gate"]), ("ssm_beta_alpha", ["ssm_beta", "ssm_alpha"])]
        {
            let rows = parts
                .map(|part| values(&model.tensors.remove(&format!("blk.{layer}.{part}.weight")).unwrap()))
                .concat();
            let tensor = Tensor::from_values(&[64, rows.len() as u64 / 64], &rows).unwrap();
            model.tensors.insert(format!("blk.{layer}.{merged}.weight"), tensor);
        }
    }
    let rows = ["q", "k", "v"].map(|part| values(&model.tensors.remove(&format!("blk.3.attn_{part}.weight")).unwrap()));
    model.tensors.insert("blk.3.attn_qkv.weight".into(), Tensor::from_values(&[64, 384], &rows.concat()).unwrap());
    model.metadata.0.remove("qwen35.attention.recurrent_layers");
    model.metadata.set("qwen35.block_count", 5);
    model.metadata.set("qwen35.nextn_predict_layers", 1);
    model.tensors.insert("blk.4.attn_norm.weight".into(), Tensor::from_values(&[1], &[f32::NAN]).unwrap());
    assert_is_the_fixture(model, "merged");
}

#[test]
fn qwen35_reads_value_heads_that_were_left_grouped() {
    let mut model = container("qwen35");
    let grouped = |before: u32, each: u32| {
        let heads =
            [0, 2, 4, 1, 3, 5].into_iter().flat_map(move |head| before + head * each..before + (head + 1) * each);
        (0..before).chain(heads).collect::<Vec<_>>()
    };
    for (name, tensor) in &mut model.tensors {
        *tensor = match name.splitn(3, '.').nth(2).unwrap_or_default() {
            "attn_qkv.weight" | "ssm_conv1d.weight" => tensor.pick_rows(grouped(64, 16)),
            "attn_gate.weight" => tensor.pick_rows(grouped(0, 16)),
            "ssm_alpha.weight" | "ssm_beta.weight" => tensor.pick_rows(grouped(0, 1)),
            "ssm_a" | "ssm_dt.bias" => tensor.reorder_columns(grouped(0, 1)),
            "ssm_out.weight" => tensor.reorder_columns(grouped(0, 16)),
            _ => continue,
        }
        .unwrap();
    }
    model.metadata.set("qwen35.ssm.v_head_reordered", false);
    assert_is_the_fixture(model, "grouped");
}

#[test]
fn qwen35_reads_a_text_only_checkpoint() {
    let folder = copy_of("qwen35");
    let config = folder.path().join("config.json");
    let weights = folder.path().join("model.safetensors");
    let mut settings = read_json(&config)["text_config"].clone();
    settings["tie_word_embeddings"] = true.into();
    assert_eq!(settings["model_type"], "qwen3_5_text");
    std::fs::write(config, settings.to_string()).unwrap();
    let bytes = std::fs::read(&weights).unwrap();
    let (header, data) = bytes[8..].split_at(u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize);
    let header = str::from_utf8(header).unwrap().replace("language_model.", "");
    std::fs::write(weights, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()).unwrap();
    assert_is_the_fixture(open(folder.path(), &LoadOptions::default()).unwrap().container, "text only");
}

/// Text has one position on all three axes, so no logits show this.
#[test]
fn qwen35_rotates_by_time_height_and_width_in_turn() {
    let graph = models::build(&synth::preset("qwen3.5-0.8b").unwrap().container(Some(4), None).unwrap()).unwrap().graph;
    let axes =
        graph.nodes.iter().find_map(|node| if let Op::Rope { rope, .. } = &node.op { Some(&rope.axes) } else { None });
    assert_eq!(axes.unwrap(), &[0, 1, 2].repeat(11)[..32]);
}

#[test]
fn what_a_recurrent_family_cannot_run_is_refused_by_name() {
    let flags = |count| Value::Array(Array::Bools(vec![true; count]));
    for (name, key, value, cause) in [
        ("qwen35", "qwen35.nextn_predict_layers", Value::Int(4), "nextn_predict_layers"),
        ("qwen35", "qwen35.ssm.group_count", Value::Int(4), "cannot share 4 key heads"),
        ("qwen35", "qwen35.ssm.inner_size", Value::Int(192), "ssm.inner_size"),
        ("qwen35", "qwen35.ssm.conv_kernel", Value::Int(3), "ssm_conv1d"),
        ("qwen35", "qwen35.attention.recurrent_layers", flags(2), "recurrent_layers"),
        ("qwen35", "qwen35.attention.recurrent_layers", flags(4), "blk.3.attn_qkv"),
        ("qwen35", "prism.hadamard.version", Value::Int(1), "Hadamard"),
        ("lfm2", "lfm2.attention.sliding_window", Value::Int(8), "sliding_window"),
        ("rwkv7", "rwkv7.wkv.head_size", Value::Int(48), "wkv.head_size"),
        ("rwkv7", "rwkv7.wkv.head_size", Value::Int(2), "multiple of 4"),
        ("rwkv6qwen2", "rwkv6qwen2.attention.head_count_kv", Value::Int(3), "cannot share 3"),
    ] {
        let mut model = container(name);
        model.metadata.set(key, value);
        assert_mentions(models::build(&model).err().expect(key), cause);
    }
    let mut model = container("rwkv6qwen2");
    model.tensors.insert("blk.0.time_mix_first.weight".into(), Tensor::from_values(&[1], &[0.0]).unwrap());
    assert_mentions(models::build(&model).err().unwrap(), "WKV6");
}

#[test]
fn a_nan_in_any_weight_of_a_recurrent_layer_is_an_error() {
    for name in ["qwen35", "lfm2", "rwkv6qwen2", "rwkv7"] {
        let clean = container(name);
        let is_small = |tensor: &Tensor| tensor.dtype == weft_llm::internals::format::DType::F32;
        let layer = if name == "rwkv7" { "blk.1." } else { "blk.0." };
        for (part, tensor) in clean.tensors.iter().filter(|(part, tensor)| part.starts_with(layer) && is_small(tensor))
        {
            let mut damaged = clean.clone();
            let mut values = values(tensor);
            values[3] = f32::NAN;
            let shape = Vec::from_iter(tensor.shape.iter().map(|&size| u64::from(size)));
            damaged.tensors.insert(part.clone(), Tensor::from_values(&shape, &values).unwrap());
            for backend in [Backend::Cpu, Backend::Gpu] {
                let mut model = load_on_shared_device(damaged.clone(), &crate::state::exact(backend));
                for rows in [3, 40] {
                    assert_eq!(block_on(model.append(&vec![5; rows])).expect_err(part).kind(), ErrorKind::NonFinite);
                    assert!(model.tokens().is_empty());
                }
            }
        }
    }
}

#[test]
fn the_small_qwen35_fits_the_default_limits_in_few_dispatches() {
    let graph = models::build(&synth::preset("qwen3.5-0.8b").unwrap().container(None, None).unwrap()).unwrap().graph;
    let config = state_config(&graph, 4096, &LoadOptions::default());
    let weights = graph.weight_bytes();
    let layout = Layout::new(graph, Capabilities::BASELINE, config).unwrap();
    assert!(config.state_slots == 9 && layout.slot_bytes() <= 192 << 20);
    let recipe = |rows| Recipe::new(&layout, PlanKey::new(rows, 1, true), true);
    let kernels = |rows: usize| {
        let needed = recipe(rows)
            .dispatches
            .into_iter()
            .filter(|one| one.workgroups(&StepSize::of_sequence(rows as u32, 4096)).is_some());
        needed.map(|dispatch| dispatch.shader.kernel).collect::<Vec<_>>()
    };
    let count = |rows, kernel| kernels(rows).into_iter().filter(|own| *own == kernel).count();
    assert_eq!((kernels(1).len(), count(1, "recurrence"), count(1, "convolve")), (157, 18, 0));
    assert_eq!([64, 512].map(|rows| [count(rows, "chunk_scan"), count(rows, "recurrence")]), [[18, 0]; 2]);

    // Even if no two plans shared a buffer.
    let activations: u64 = [1, 4, 16, 32, 64, 128, 256, 512].into_iter().flat_map(|rows| recipe(rows).scratch).sum();
    assert!(layout.weight_bytes() + activations + layout.record_bytes() <= weights + weights / 10 + (64 << 20));
}
