//! The families that are tested on their logits: from a checkpoint, from llama.cpp's file, and without what is special.

use crate::state::{EQUAL, exact, rows_of, tokens};
use crate::support::*;
use serde_json::{Value as Json, json};
use weft_llm::internals::engine::load::Opened;
use weft_llm::internals::format::{Container, DType, Value};
use weft_llm::internals::models;
use weft_llm::{Backend, LoadOptions, Model, Quantization, Speculation};

pub const NAMES: [&str; 13] = [
    "gemma2",
    "gemma4-experts",
    "gpt-oss",
    "gpt-oss-mxfp4",
    "granite",
    "granitehybrid-experts",
    "granitemoe",
    "ministral3",
    "mistral",
    "phi3",
    "qwen35moe",
    "qwen3moe",
    "smollm3",
];
/// Phi-3 has its short factors for so many tokens.
const SHORT_LENGTH: usize = 24;

fn checkpoint(name: &str) -> Container {
    container(&format!("families/{name}"))
}

fn converted(name: &str) -> Container {
    let mut file = container(&format!("families/{name}/converted.gguf"));
    if name == "mistral" {
        // The converter leaves Mistral's window out.
        file.metadata.set("llama.attention.sliding_window", 9);
    }
    file
}

fn input() -> Vec<u32> {
    ids(&expected("families")["input"])
}

fn recorded(name: &str, file: &str) -> Vec<f32> {
    read_npy(fixture("families").join(name).join(file))
}

fn error_of(name: &str, model: &mut Model) -> f64 {
    nmse(&block_on(model.logits(&input())).unwrap().concat(), &recorded(name, "logits.npy"))
}

fn error_on(name: &str, model: Container, backend: Backend) -> f64 {
    error_of(name, &mut load_on_shared_device(model, &exact(backend)))
}

#[test]
fn checkpoints_and_llama_cpps_files_match_transformers_on_the_cpu() {
    for name in NAMES {
        for (source, model) in [("checkpoint", checkpoint(name)), ("GGUF", converted(name))] {
            assert_eq!(models::build(&model).unwrap().unused, [""; 0], "{name} from its {source}");
            let error = error_on(name, model, Backend::Cpu);
            assert!(error < 1e-9, "{name} from its {source}: {error:e}");
        }
    }
}

#[test]
fn they_match_on_the_gpu_in_a_prompt_and_row_by_row() {
    for name in NAMES {
        let mut model = load_on_shared_device(checkpoint(name), &exact(Backend::Gpu));
        let error = error_of(name, &mut model);
        assert!(error < EQUAL, "{name}: {error:e}");
        let (input, wanted) = (input(), recorded(name, "logits.npy"));
        model.rewind(input.len() - 1).unwrap();
        let last = block_on(model.append(&input[input.len() - 1..])).unwrap();
        assert_close(&last, &wanted[wanted.len() - last.len()..], EQUAL, name);
    }
}

/// `scripts/acceptance checkpoints` does so for all.
#[test]
fn those_with_kernels_of_their_own_match_with_no_optional_feature() {
    let mut options = exact(Backend::Gpu);
    options.baseline = true;
    let device = gpu(&options);
    for name in ["gemma2", "gpt-oss-mxfp4", "ministral3", "phi3"] {
        let opened = Opened { container: converted(name), tokenizer_error: None };
        let error = error_of(name, &mut block_on(opened.load(Some(device.clone()), &options)).unwrap());
        assert!(error < EQUAL, "{name}: {error:e}");
    }
}

#[test]
fn each_special_feature_shows_in_the_logits() {
    let settings: [(&str, &str, Value); 12] = [
        ("gemma2", "attn_logit_softcapping", 0.0.into()),
        ("gemma2", "attention.sliding_window", 0.into()),
        ("gpt-oss", "swiglu_clamp_exp", 1e6.into()),
        ("gpt-oss", "rope.scaling.yarn_truncate", true.into()),
        ("granite", "residual_scale", 1.0.into()),
        ("granitemoe", "expert_used_count", 1.into()),
        ("granitehybrid-experts", "rope.scaling.finetuned", true.into()),
        ("ministral3", "attention.temperature_scale", 0.0.into()),
        ("mistral", "attention.sliding_window", 0.into()),
        ("phi3", "rope.scaling.original_context_length", 200.into()),
        ("qwen3moe", "expert_weights_norm", false.into()),
        ("smollm3", "attention.rope_pattern", true.into()),
    ];
    for (name, setting, value) in settings {
        let mut model = checkpoint(name);
        let family = model.metadata.text("general.architecture").unwrap().unwrap().to_owned();
        model.metadata.set(format!("{family}.{setting}"), value);
        assert!(error_on(name, model, Backend::Cpu) > 1e-4, "{name} {setting}");
    }
    let tensors = [
        ("gemma4-experts", "ffn_down_exps.scale"),
        ("gpt-oss-mxfp4", "_exps.bias"),
        ("granitehybrid-experts", "ssm_conv1d.bias"),
        ("qwen35moe", "ffn_gate_inp_shexp.weight"),
    ];
    for (name, ending) in tensors {
        let mut model = checkpoint(name);
        model.tensors.retain(|tensor, _| !tensor.ends_with(ending));
        assert!(error_on(name, model, Backend::Cpu) > 1e-4, "{name} {ending}");
    }
}

/// A checkpoint with its configuration changed.
fn respelled(name: &str, change: impl Fn(&mut Json)) -> tempfile::TempDir {
    let folder = copy_of(&format!("families/{name}"));
    let mut config = read_json(folder.path().join("config.json"));
    change(&mut config);
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    folder
}

#[test]
fn the_spellings_of_released_configurations_give_the_same() {
    let older = |config: &mut Json| {
        let config = config.as_object_mut().unwrap();
        let Some(Json::Object(mut rope)) = config.remove("rope_parameters") else { panic!("no rope_parameters") };
        for key in ["rope_theta", "partial_rotary_factor"] {
            config.extend(rope.remove_entry(key));
        }
        let kind = rope.remove("rope_type").unwrap();
        if kind == "longrope" {
            rope.remove("original_max_position_embeddings");
        }
        rope.insert("type".into(), kind.clone());
        config.insert("rope_scaling".into(), if kind == "default" { Json::Null } else { rope.into() });
        config.remove("layer_types");
        config.remove("no_rope_layers");
    };
    for name in ["gemma2", "gpt-oss", "granite", "mistral", "phi3", "qwen3moe", "smollm3"] {
        let model = open(respelled(name, older).path(), &LoadOptions::default()).unwrap().container;
        assert!(error_on(name, model, Backend::Cpu) < 1e-9, "{name}");
    }
    let name = "granitehybrid-experts";
    let folder = respelled(name, |config| config["layer_types"] = json!(["mamba", "attention"]));
    assert!(error_of(name, &mut load(folder.path(), &exact(Backend::Cpu))) < 1e-9);
}

#[test]
fn settings_that_weft_lacks_are_refused_by_name() {
    for (name, key, value) in [
        ("granitehybrid-experts", "time_step_limit", json!([0.1, 2.0])),
        ("gpt-oss", "swiglu_alpha", json!(1.0)),
        ("qwen3moe", "mlp_only_layers", json!([1])),
        ("ministral3", "quantization_config", json!({ "quant_method": "fp8" })),
    ] {
        let folder = respelled(name, |config| config[key] = value.clone());
        assert_mentions(open(folder.path(), &LoadOptions::default()).err().unwrap(), key);
    }
}

#[test]
fn ollamas_gpt_oss_gives_the_same() {
    let mut model = converted("gpt-oss");
    let theirs = |name: String| {
        name.replace("attn_output", "attn_out")
            .replace("sinks.weight", "sinks")
            .replace("post_attention_norm", "ffn_norm")
    };
    model.tensors = model.tensors.into_iter().map(|(name, tensor)| (theirs(name), tensor)).collect();
    model.metadata.0.remove("gpt-oss.rope.scaling.type");
    model.metadata.0 =
        model.metadata.0.into_iter().map(|(key, value)| (key.replace("gpt-oss", "gptoss"), value)).collect();
    model.metadata.set("general.architecture", "gptoss");
    assert!(error_on("gpt-oss", model, Backend::Cpu) < 1e-9);
}

#[test]
fn mxfp4_experts_stay_as_they_are_when_the_rest_is_quantised() {
    let mut options = LoadOptions::default();
    options.quantize = Some(Quantization::Q8_0);
    let tensors = open(&fixture("families/gpt-oss-mxfp4"), &options).unwrap().container.tensors;
    let types =
        ["ffn_up_exps.weight", "ffn_up_exps.bias", "attn_q.weight"].map(|name| tensors[&format!("blk.0.{name}")].dtype);
    assert_eq!(types, [DType::MXFP4, DType::F32, DType::Q8_0]);
}

fn phi3(options: &LoadOptions) -> Model {
    let mut model = checkpoint("phi3");
    model.metadata.0.extend(container("qwen3").metadata.0.into_iter().filter(|(key, _)| key.starts_with("tokenizer.")));
    load_on_shared_device(model, options)
}

#[test]
fn long_rope_goes_by_the_length_of_the_sequence_in_both_directions() {
    let (input, short, long) = (input(), recorded("phi3", "short.npy"), recorded("phi3", "logits.npy"));
    let row = |all: &[f32], at: usize| all[at * 330..][..330].to_vec();
    for backend in [Backend::Cpu, Backend::Gpu] {
        let mut model = phi3(&exact(backend));
        let last = block_on(model.append(&input[..SHORT_LENGTH])).unwrap();
        assert_close(&last, &row(&short, SHORT_LENGTH - 1), EQUAL, "short");
        let last = block_on(model.append(&input[SHORT_LENGTH..=SHORT_LENGTH])).unwrap();
        assert_close(&last, &row(&long, SHORT_LENGTH), EQUAL, "just long");

        let saved = block_on(model.save_state()).unwrap();
        model.rewind(10).unwrap();
        assert_close(&block_on(model.append(&input[10..11])).unwrap(), &row(&short, 10), EQUAL, "short again");
        block_on(model.load_state(&saved)).unwrap();
        let goes_on = |model: &mut Model| {
            let last = block_on(model.append(&input[SHORT_LENGTH + 1..][..1])).unwrap();
            assert_close(&last, &row(&long, SHORT_LENGTH + 1), EQUAL, "restored");
        };
        assert_eq!(rows_of(&mut model, goes_on), 2);
    }
}

#[test]
fn an_answer_that_outgrows_the_short_factors_is_what_whole_passes_give() {
    let prompt = tokens(3, 5).repeat(3);
    let mut reference = phi3(&exact(Backend::Cpu));
    let mut wanted = prompt.clone();
    for _ in 0..20 {
        let mut last = block_on(reference.logits(&wanted)).unwrap().pop().unwrap();
        [0, 1, 2, 258].into_iter().for_each(|token| last[token] = f32::MIN);
        wanted.push((0..330).max_by(|&a, &b| last[a as usize].total_cmp(&last[b as usize])).unwrap());
    }
    for (backend, speculation) in [(Backend::Gpu, Speculation::Off), (Backend::Cpu, Speculation::Always)] {
        let mut options = exact(backend);
        options.speculation = speculation;
        let mut model = phi3(&options);
        block_on(model.append(&prompt)).unwrap();
        let mut answer = model.resume("", &endless(20)).unwrap();
        while block_on(answer.next()).unwrap().is_some() {}
        drop(answer);
        assert_eq!(model.tokens(), wanted, "{backend:?}");
    }
}
