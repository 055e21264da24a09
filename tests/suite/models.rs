use crate::support::*;
use std::collections::BTreeSet;
use weft_llm::internals::format::DType;
use weft_llm::internals::models::{self, synth};
use weft_llm::wgpu::Features;
use weft_llm::{Backend, KvType, LoadOptions, Quantization};

fn check_fixtures(mut options: LoadOptions, kv: KvType, tolerance: f64) {
    options.kv = kv;
    for name in FIXTURES {
        let actual = logits(&model_path(name), &options, &ids(&expected(name)["input"]));
        assert_close(&actual, &read_npy(fixture(name).join("logits.npy")), tolerance, name);
    }
}

#[test]
fn every_family_has_a_fixture() {
    let small = crate::families::NAMES.map(|name| format!("families/{name}"));
    let encoders = crate::retrieval::EMBEDDERS.map(|name| format!("retrieval/{name}"));
    let all = FIXTURES.map(String::from).into_iter().chain(small).chain(encoders).chain(["whisper".into()]);
    let family_of = |name: String| container(&name).metadata.text("general.architecture").unwrap().unwrap().to_owned();
    assert_eq!(BTreeSet::from_iter(all.map(family_of)), models::FAMILIES.map(|family| family.name.to_owned()).into());
}

#[test]
fn the_cpu_matches_the_references() {
    check_fixtures(on(Backend::Cpu), KvType::F32, 1e-9);
    check_fixtures(on(Backend::Cpu), KvType::F16, 1e-5);
}

#[test]
fn the_gpu_matches_the_references() {
    check_fixtures(on(Backend::Gpu), KvType::F32, 1e-6);
}

#[test]
fn the_gpu_matches_the_references_with_no_optional_feature() {
    assert!(!gpu(&baseline()).device.features().intersects(Features::SHADER_F16 | Features::SUBGROUP));
    check_fixtures(baseline(), KvType::F16, 1e-5);
}

#[test]
fn quantising_while_loading_costs_what_the_type_should() {
    let input = ids(&expected("llama")["input"]);
    let exact = read_npy(fixture("llama").join("logits.npy"));
    for (quantize, expected_error) in [(Quantization::Q8_0, 1e-5..5e-3), (Quantization::Q4_0, 5e-3..0.5)] {
        let [cpu, gpu] = both_backends().map(|mut options| {
            options.quantize = Some(quantize);
            logits(&fixture("llama"), &options, &input)
        });
        assert!(expected_error.contains(&nmse(&cpu, &exact)), "{quantize:?}: {}", nmse(&cpu, &exact));
        assert_close(&gpu, &cpu, 1e-5, "GPU against CPU");
    }
}

#[test]
fn presets_have_their_real_sizes_and_q4_k_m_mix() {
    let size = |name| {
        let container = synth::preset(name).unwrap().container(None, None).unwrap();
        assert!(models::build(&container).unwrap().unused.is_empty());
        container.tensors.values().map(|tensor| u64::from(tensor.rows()) * u64::from(tensor.columns())).sum::<u64>()
    };
    let sizes = ["smollm2-135m", "qwen2.5-0.5b", "qwen3-0.6b", "llama-3.2-1b", "qwen3-4b", "llama-3.1-8b"].map(size);
    assert_eq!(sizes, [134_515_008, 494_032_768, 596_049_920, 1_235_814_400, 4_022_468_096, 8_030_261_248]);
    // Qwen3.5's are published as 752 million and 1.88 billion.
    assert_eq!(["qwen3.5-0.8b", "qwen3.5-2b", "qrwkv6-7b"].map(|name| size(name) / 1_000_000), [752, 1881, 8020]);
    let hybrid = synth::preset("qwen3.5-0.8b").unwrap().container(None, None).unwrap().tensors;
    let types = ["blk.0.attn_qkv", "blk.4.attn_qkv", "blk.11.attn_v", "blk.0.ssm_out", "blk.0.ssm_conv1d"];
    let types = types.map(|name| hybrid[&format!("{name}.weight")].dtype);
    assert_eq!(types, [DType::Q6_K, DType::Q4_K, DType::Q6_K, DType::Q4_K, DType::F32]);
    let tensors = synth::preset("llama-3.2-1b").unwrap().container(None, None).unwrap().tensors;
    let types = ["blk.0.attn_q", "blk.0.attn_v", "blk.2.attn_v", "token_embd"]
        .map(|name| tensors[&format!("{name}.weight")].dtype);
    assert_eq!(types, [DType::Q4_K, DType::Q6_K, DType::Q4_K, DType::Q6_K]);
}

#[test]
fn learned_positions_bound_the_context() {
    assert_eq!(load(&fixture("gpt2"), &on(Backend::Cpu)).context(), 96);
    let mut options = on(Backend::Cpu);
    options.context = Some(97);
    assert_mentions(load_container(container("gpt2"), &options).err().unwrap(), "1 to 96");
}
