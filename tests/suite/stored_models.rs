//! `weft pull`, `weft list` and `weft rm`.

use crate::mock_hub::MockHub;
use crate::support::*;
use std::fs;

#[test]
fn models_are_pulled_listed_and_removed_and_nothing_else_goes() {
    let home = tempfile::tempdir().unwrap();
    let hub = MockHub::new();
    let [rwkv7, rwkv6] = ["rwkv7", "rwkv6qwen2"].map(|name| fs::read(model_path(name)).unwrap());
    let files = [("m-Q8_0.gguf", &rwkv7), ("twin.gguf", &rwkv7), ("m-Q4_0.gguf", &rwkv6)];
    hub.state().files.extend(files.map(|(name, bytes)| (name.to_owned(), bytes.clone())));
    let command = |arguments: &[&str]| {
        run(weft().env_clear().env("HOME", home.path()).env("HF_ENDPOINT", &hub.url).args(arguments))
    };
    let listed =
        || Vec::from_iter(command(&["list"]).ok().lines().map(|line| line.split(' ').next().unwrap().to_owned()));
    let cache = home.path().join(".cache/huggingface/hub");
    let blobs = || fs::read_dir(cache.join("models--owner--repo/blobs")).unwrap().count();

    assert_mentions(command(&["pull"]).ok(), "HuggingFaceTB/SmolLM2-135M-Instruct");
    assert!(listed().is_empty() && hub.state().requests.is_empty());
    command(&["pull", "owner/repo", "owner/repo:Q8_0", "owner/repo:Q4_0", "owner/repo/twin.gguf"]).ok();
    let all = ["owner/repo", "owner/repo/m-Q4_0.gguf", "owner/repo/m-Q8_0.gguf", "owner/repo/twin.gguf"];
    assert_eq!(listed(), all);
    let foreign = cache.join("models--owner--repo-2/blobs/1");
    fs::create_dir_all(foreign.parent().unwrap()).unwrap();
    fs::write(&foreign, "another program's").unwrap();

    for name in ["owner/rep", "owner/repo:Q2_K", "owner/repo/none.gguf", "owner/..", "owner", cache.to_str().unwrap()] {
        command(&["rm", "owner/repo:Q4_0", name]).error();
    }
    assert_eq!(listed(), all);
    let before = blobs();
    command(&["rm", "owner/repo:q4_0", "owner/repo/m-Q8_0.gguf"]).ok();
    assert_eq!((listed(), blobs()), (vec![all[0].into(), all[3].into()], before - 1));
    hub.state().files.clear();
    for name in listed() {
        let mut offline = weft();
        offline.env_clear().env("HOME", home.path()).env("HF_HUB_OFFLINE", "1");
        run(offline.args(["run", &name, "Hi", "--max-tokens=1", "--backend=cpu"])).ok();
    }
    command(&["rm", "owner/repo"]).ok();
    assert!(listed().is_empty() && foreign.exists() && !cache.join("models--owner--repo").exists());
}
