//! Adapters as PEFT saves them.

use crate::state::{EQUAL, exact};
use crate::support::*;
use serde_json::json;
use std::path::Path;
use weft_llm::{Backend, LoadOptions, Model};

fn adapted(base: &str, backend: Backend, adapter: &Path) -> weft_llm::Result<Model> {
    let mut model = load_on_shared_device(container(base), &exact(backend));
    block_on(model.load_adapter(adapter.to_str().unwrap(), 1.0)).map(|()| model)
}

#[test]
fn they_give_pefts_logits_where_weights_are_reordered_split_or_tied() {
    for (name, base, backend) in [
        ("gpt2", "gpt2", Backend::Cpu),
        ("granitehybrid", "granitehybrid", Backend::Cpu),
        ("llama", "llama", Backend::Cpu),
        ("llama", "llama", Backend::Gpu),
        ("phi3", "families/phi3", Backend::Cpu),
        ("phi3", "families/phi3/converted.gguf", Backend::Cpu),
        ("qwen35", "qwen35", Backend::Cpu),
    ] {
        let folder = fixture("peft").join(name);
        let mut model = adapted(base, backend, &folder).unwrap();
        let mut logits = |scale| {
            block_on(model.scale_adapter(scale)).unwrap();
            block_on(model.logits(&ids(&expected("peft")["input"]))).unwrap().concat()
        };
        let wanted = read_npy(folder.join("logits.npy"));
        assert_close(&logits(1.0), &wanted, EQUAL, base);
        assert!(nmse(&logits(0.0), &wanted) > 1e-3, "{base}");
    }
}

#[test]
fn what_is_more_than_low_rank_products_is_refused_by_name() {
    for (key, value) in [
        ("use_dora", json!(true)),
        ("peft_type", json!("IA3")),
        ("init_lora_weights", json!("pissa")),
        ("alora_invocation_tokens", json!([1])),
        ("alpha_pattern", json!({ "^.*q": 2 })),
    ] {
        let folder = copy_of("peft/llama");
        let path = folder.path().join("adapter_config.json");
        let mut config = read_json(&path);
        config[key] = value;
        std::fs::write(path, config.to_string()).unwrap();
        assert_mentions(adapted("llama", Backend::Cpu, folder.path()).err().unwrap(), key);
    }
    assert_mentions(adapted("llama", Backend::Cpu, &fixture("peft/phi3")).err().unwrap(), "self_attn.qkv_proj");
    assert_mentions(
        open(&fixture("peft/llama"), &LoadOptions::default()).err().unwrap(),
        "Load llama, and give the adapter with --lora",
    );
}

#[test]
fn the_command_takes_one_from_the_hub() {
    let home = tempfile::tempdir().unwrap();
    let hub = crate::mock_hub::MockHub::new();
    for name in ["adapter_config.json", "adapter_model.safetensors"] {
        hub.state().files.insert(name.into(), std::fs::read(fixture("peft/llama").join(name)).unwrap());
    }
    let out = home.path().join("logits.npy");
    let mut command = weft();
    command.env("HF_HOME", home.path()).env("HF_ENDPOINT", &hub.url).arg("eval").arg(fixture("llama"));
    command.args(["--backend=cpu", "--kv=f32", "--lora=owner/repo", "--input"]).arg(fixture("peft/expected.json"));
    run(command.arg("--out").arg(&out)).ok();
    assert_close(&read_npy(out), &read_npy(fixture("peft/llama/logits.npy")), EQUAL, "from the hub");
}
