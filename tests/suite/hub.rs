use crate::mock_hub::{Fault, MockHub, Request, sha256};
use crate::support::*;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use weft_llm::internals::format::Container;

struct User {
    home: tempfile::TempDir,
    hub: MockHub,
}

impl User {
    fn new() -> Self {
        Self { home: tempfile::tempdir().unwrap(), hub: MockHub::new() }
    }

    fn ask(&self, model: &str, environment: &[(&str, &str)]) -> Output {
        let mut weft = weft();
        weft.env_clear()
            .env("HOME", self.home.path())
            .env("HF_ENDPOINT", &self.hub.url)
            .envs(environment.iter().copied());
        run(weft.args([
            "run",
            model,
            "What is a weft?",
            "--backend",
            "cpu",
            "--temperature",
            "0",
            "--max-tokens",
            "24",
        ]))
    }

    #[track_caller]
    fn assert_answers(&self, model: &str, environment: &[(&str, &str)]) {
        assert_eq!(
            self.ask(model, environment).ok().strip_suffix('\n').unwrap(),
            expected("llama")["answers"]["greedy"]["text"]
        );
    }

    /// The downloads since the last call.
    fn downloads(&self) -> Vec<Request> {
        self.hub
            .state()
            .requests
            .drain(..)
            .filter(|request| {
                request.method == "GET" && !request.path.starts_with("/api") && !request.path.contains("/cache/")
            })
            .collect()
    }

    fn gguf(&self) -> Vec<u8> {
        let path = self.home.path().join("m.gguf");
        run(weft().arg("convert").arg(fixture("llama")).arg(&path).args(["--quant", "bf16"])).ok();
        std::fs::read(path).unwrap()
    }
}

const OFFLINE: &[(&str, &str)] = &[("HF_HUB_OFFLINE", "1")];

#[test]
fn a_model_is_downloaded_once_into_the_standard_cache_and_then_loads_offline() {
    let user = User::new();
    assert_mentions(user.ask("owner/repo", OFFLINE).error(), "not in the cache, and HF_HUB_OFFLINE is set");
    assert!(user.hub.state().requests.is_empty());
    user.assert_answers("owner/repo", &[]);
    assert_eq!(user.downloads().len(), 6);

    let cache = user.home.path().join(".cache/huggingface/hub/models--owner--repo");
    let commit = "a".repeat(40);
    let weights = std::fs::read(fixture("llama").join("model.safetensors")).unwrap();
    assert_eq!(std::fs::read_to_string(cache.join("refs/main")).unwrap(), commit);
    assert_eq!(std::fs::read(cache.join("blobs").join(sha256(&weights))).unwrap(), weights);
    assert_eq!(std::fs::read(cache.join("snapshots").join(commit).join("model.safetensors")).unwrap(), weights);

    user.assert_answers("owner/repo", &[]);
    assert!(user.downloads().is_empty());
    user.assert_answers("owner/repo", OFFLINE);
    assert!(user.hub.state().requests.is_empty());
    // The hub now refuses everything.
    user.hub.state().token = Some("unknown".into());
    user.assert_answers("owner/repo", &[]);
}

#[test]
fn a_download_resumes_within_a_run_and_in_the_next() {
    let half = format!("bytes={}-", fixture("llama").join("model.safetensors").metadata().unwrap().len() / 2);
    let user = User::new();
    user.hub.state().faults.extend([Fault::CutInHalf, Fault::Status(429)]);
    user.assert_answers("owner/repo", &[]);
    assert_eq!(user.downloads().last().unwrap().headers["range"], half);

    let user = User::new();
    user.hub.state().faults.extend([Fault::CutInHalf, Fault::Status(410)]);
    assert_mentions(user.ask("owner/repo", &[]).error(), "410");
    user.downloads();
    user.assert_answers("owner/repo", &[]);
    assert_eq!(user.downloads().iter().map(|request| &request.headers["range"]).collect::<Vec<_>>(), [&half]);
}

#[test]
fn a_bad_download_does_not_poison_the_cache() {
    let user = User::new();
    for (fault, cause) in [(Fault::Corrupt, "SHA-256"), (Fault::Html, "HTML")] {
        user.hub.state().faults.push_back(fault);
        assert_mentions(user.ask("owner/repo", &[]).error(), cause);
    }
    user.hub.state().faults.extend([Fault::CutInHalf, Fault::IgnoreRange]);
    user.assert_answers("owner/repo", &[]);
}

#[test]
fn a_failed_update_leaves_the_earlier_version_usable() {
    let user = User::new();
    user.assert_answers("owner/repo", &[]);
    let mut state = user.hub.state();
    state.commit = "b".repeat(40);
    // The new version's first shard arrives, and its second does not.
    let weights = state.files.remove("model.safetensors").unwrap();
    state.files.insert("1.safetensors".into(), weights);
    let index = br#"{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}"#;
    state.files.insert("model.safetensors.index.json".into(), index.to_vec());
    drop(state);
    assert_mentions(user.ask("owner/repo", &[]).error(), "2.safetensors");
    user.assert_answers("owner/repo", OFFLINE);
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_its_storage() {
    let user = User::new();
    let storage = MockHub::new();
    user.hub.state().token = Some("secret".into());
    user.hub.state().storage = Some(storage.url.clone());
    assert_mentions(user.ask("owner/repo", &[]).error(), "HF_TOKEN");
    user.assert_answers("owner/repo", &[("HF_TOKEN", "secret")]);
    let requests = &storage.state().requests;
    assert!(requests.len() == 1 && !requests[0].headers.contains_key("authorization"), "{requests:?}");
}

#[test]
fn a_gguf_file_is_found_by_tag_by_name_and_by_url() {
    let user = User::new();
    let elsewhere = MockHub::new();
    let files = [("m-Q4_K_M.gguf".to_owned(), user.gguf()), ("m-Q8_0.gguf".to_owned(), b"not this one".to_vec())];
    user.hub.state().files = files.clone().into();
    elsewhere.state().files = files.into();
    let [hub_url, other_url] =
        [&user.hub.url, &elsewhere.url].map(|url| format!("{url}/owner/repo/resolve/main/m-Q4_K_M.gguf"));
    for model in ["owner/repo", "owner/repo:q4_k_m", "owner/repo/m-Q4_K_M.gguf", &hub_url, &other_url] {
        user.assert_answers(model, &[("HF_TOKEN", "secret")]);
        user.assert_answers(model, OFFLINE);
    }
    assert_eq!(user.downloads().len(), 1);
    assert!(elsewhere.state().requests.iter().all(|request| !request.headers.contains_key("authorization")));
    assert_mentions(user.ask("owner/repo:Q5_K_M", &[]).error(), "m-Q8_0.gguf");
    assert_mentions(user.ask("owner/repo/none.gguf", &[]).error(), "none.gguf was not found");
    assert_mentions(user.ask("owner/other", &[]).error(), "no such model");
}

#[test]
fn a_checkpoint_of_another_family_is_refused_before_its_weights_are_downloaded() {
    let user = User::new();
    user.hub.state().files.insert("config.json".into(), br#"{"model_type": "novaformer"}"#.to_vec());
    assert_mentions(user.ask("owner/repo", &[]).error(), "novaformer");
    assert!(user.downloads().iter().all(|request| !request.path.ends_with(".safetensors")));
}

fn files_in(folder: &std::path::Path) -> usize {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.map(|path| if path.is_dir() { files_in(&path) } else { 1 }).sum()
}

#[test]
fn a_tokenizer_that_is_not_supported_is_refused_before_the_weights_and_nothing_stays() {
    let user = User::new();
    user.hub.state().files.insert("tokenizer.json".into(), br#"{"model": {"type": "Novel", "vocab": {}}}"#.to_vec());
    assert_mentions(user.ask("owner/repo", &[]).error(), "the model Novel is not supported");
    assert!(user.downloads().iter().all(|request| !request.path.ends_with(".safetensors")));
    assert_eq!(files_in(user.home.path()), 0);
}

#[test]
fn a_large_file_is_judged_by_its_headers_before_it_is_downloaded() {
    let user = User::new();
    let elsewhere = MockHub::new();
    let padded = |file: &Container| [bytes_of(file), vec![0; 24 << 20]].concat();
    let mut file = container("llama");
    let files = [("good.gguf".to_owned(), padded(&file))];
    file.metadata.set("llama.attention.max_alibi_bias", 8.0);
    let files = BTreeMap::from_iter(files.into_iter().chain([("bad.gguf".to_owned(), padded(&file))]));
    for (hub, base) in
        [(&user.hub, "owner/repo".to_owned()), (&elsewhere, format!("{}/owner/repo/resolve/main", elsewhere.url))]
    {
        hub.state().files = files.clone();
        let before = files_in(user.home.path());
        assert_mentions(user.ask(&format!("{base}/bad.gguf"), &[]).error(), "max_alibi_bias");
        assert_eq!((hub.state().whole_downloads, files_in(user.home.path())), (0, before));
        user.assert_answers(&format!("{base}/good.gguf"), &[]);
        assert_eq!(hub.state().whole_downloads, 1);
    }
}

#[test]
fn a_rate_limit_is_waited_out_with_a_notice() {
    let user = User::new();
    user.hub.state().faults.push_back(Fault::RateLimit(1));
    let output = user.ask("owner/repo", &[]);
    assert_mentions(&output.stderr, "limits its requests, so the download waits 1 s");
    output.ok();
}

#[test]
fn a_stalled_download_says_so_while_it_waits() {
    let user = User::new();
    let release = user.home.path().join("release");
    user.hub.state().awaited_file = Some(release.clone());
    let mut command = weft();
    command.env("HF_HOME", user.home.path()).env("HF_ENDPOINT", &user.hub.url).env_remove("HF_HUB_OFFLINE");
    command.args(["inspect", "owner/repo", "--backend=cpu"]).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("model.safetensors: nothing has arrived for 20 s")));
    std::fs::write(release, "").unwrap();
    assert!(child.wait().unwrap().success());
}
