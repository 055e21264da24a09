//! The routes of `weft serve`, and its models.

use crate::mock_hub::MockHub;
use crate::served::*;
use crate::support::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};
use std::sync::{Arc, Mutex};
use weft_llm::Backend;
use weft_llm::internals::server::{Access, ServedModel, Settings, serve};

#[test]
fn an_only_model_answers_to_any_name_and_each_request_is_logged_and_counted() {
    let mut served = Served::new(&["llama"]);
    let whole = served.post(CHAT, &with(question(), json!({ "model": "gpt-4o" })));
    assert_eq!((whole.content(), whole.json()["model"].take()), (greedy_answer("llama"), "gpt-4o".into()));
    let prompt = expected("llama")["prompt_tokens"].take();
    let line = served.wait_for(CHAT);
    assert_mentions(&line, &format!("200 {CHAT}: llama, {prompt} prompt tokens (0 cached), 24 answer tokens at "));

    let stream = served.post(CHAT, &with(question(), json!({ "stream": true })));
    assert_mentions(&stream.head, "content-type: text/event-stream");
    let events = stream.events();
    let (done, chunks) = events.split_last().unwrap();
    let piece = |chunk: &&str| {
        serde_json::from_str::<Json>(chunk).unwrap()["choices"][0]["delta"]["content"].as_str().map(String::from)
    };
    assert_eq!((*done, String::from_iter(chunks.iter().filter_map(piece)).into()), ("[DONE]", greedy_answer("llama")));

    assert_eq!(served.get("/v1/models", "").json()["data"][0]["id"], "llama");
    assert_eq!(served.get("/v1/models/any", "").json()["object"], "model");
    assert_eq!(served.get("/health", "").json(), json!({ "status": "ok" }));
    let metrics = served.get("/metrics", "").body;
    assert_mentions(&metrics, "weft_completion_tokens_total{model=\"llama\"} 48\n");
    assert_mentions(&metrics, &format!("weft_requests_total{{route=\"{CHAT}\",status=\"200\"}} 2\n"));
    assert_mentions(&metrics, "weft_requests_in_flight 0\n");
}

#[test]
fn errors_have_openais_statuses_and_the_log_has_nothing_that_a_client_wrote() {
    let mut served = Served::new(&["llama"]);
    let long = json!([{ "role": "user", "content": "secret ".repeat(200) }]);
    for (more, wanted) in [
        (json!({ "secret": 1 }), (400, "unsupported")),
        (json!({ "messages": [{ "role": "secret" }], "model": "secret" }), (400, "unsupported")),
        (json!({ "top_p": 2, "stream": true }), (400, "invalid_input")),
        (json!({ "messages": long, "stream": true }), (400, "context_length_exceeded")),
    ] {
        assert_eq!(served.post(CHAT, &with(question(), more)).error(), (wanted.0, wanted.1.into()));
    }
    let stored = served.post("/v1/responses", &json!({ "input": "secret", "previous_response_id": "resp_1" }));
    assert_mentions(stored.body, "no response is stored");
    let post = |headers: &str, body: &str| Reply::read(served.send(&format!("POST {CHAT}"), headers, body));
    assert_eq!(post("", "{secret").error().0, 400);
    assert_eq!(post("", &"[".repeat(100_000)).error().0, 400);
    assert_eq!(post("content-length: 33554433\r\n", "").error(), (413, "request_too_large".into()));
    assert_eq!(post(&format!("x-long: {}\r\n", "a".repeat(70_000)), "{}").status, 431);
    assert_eq!(served.get(CHAT, "").error().0, 405);
    assert_eq!(served.get("/secret?secret", "").error().0, 404);
    served.wait_for("404 ");
    assert!(!served.log.contains("secret"), "{}", served.log);
}

#[test]
fn sampling_starts_from_the_models_own_settings() {
    let folder = copy_of("llama");
    std::fs::write(folder.path().join("generation_config.json"), r#"{"do_sample": true, "top_k": 1}"#).unwrap();
    let served = Served::new(&[folder.path().to_str().unwrap()]);
    let warm = with(question(), json!({ "temperature": 1.5, "seed": 1 }));
    assert_eq!(served.post(CHAT, &warm).content(), greedy_answer("llama"));
    assert_ne!(served.post(CHAT, &with(warm, json!({ "top_k": 0 }))).content(), greedy_answer("llama"));
}

#[test]
fn models_load_when_asked_for_and_the_least_recently_used_makes_room() {
    let served = Served::new(&["llama", "qwen3", "rwkv7/model.gguf"]);
    let loaded = || {
        let metrics = served.get("/metrics", "").body;
        ["llama", "qwen3", "model"].map(|name| metrics.contains(&format!("weft_model_loaded{{model=\"{name}\"}} 1")))
    };
    assert_eq!(loaded(), [false; 3]);
    let ask = |name: &str| served.start(CHAT, &with(question(), json!({ "model": name })));
    for (name, fixture) in [("llama", "llama"), ("qwen3", "qwen3"), ("llama", "llama"), ("model", "rwkv7")] {
        assert_eq!(Reply::read(ask(name)).content(), greedy_answer(fixture));
    }
    assert_eq!(loaded(), [true, false, true]);

    let all = [("qwen3", "qwen3"), ("llama", "llama"), ("model", "rwkv7")].repeat(4);
    for (stream, fixture) in Vec::from_iter(all.into_iter().map(|(name, fixture)| (ask(name), fixture))) {
        assert_eq!(Reply::read(stream).content(), greedy_answer(fixture));
    }
    for name in ["gpt2", fixture("gpt2").to_str().unwrap(), "owner/repo"] {
        assert_eq!(Reply::read(ask(name)).error(), (404, "model_not_found".into()));
    }
    assert_eq!(served.post(CHAT, &question()).error().0, 400);
}

fn showing(url: &str) -> Json {
    let content = json!([{ "type": "image_url", "image_url": { "url": url } }, { "type": "text", "text": "What?" }]);
    with(question(), json!({ "model": "owner/repo/m.gguf", "messages": [{ "role": "user", "content": content }] }))
}

#[test]
fn a_request_starts_no_download_and_fetches_a_picture_only_if_that_is_allowed() {
    let home = tempfile::tempdir().unwrap();
    let (model, projector) = (home.path().join("m.gguf"), home.path().join("mmproj.gguf"));
    run(weft().arg("convert").arg(fixture("qwen3vl")).arg(&model).arg("--mmproj").arg(&projector)).ok();
    let picture = fixture("vision").join("wide.png");
    let flags = ["What?", "--temperature=0", "--max-tokens=24", "--backend=cpu", "--kv=f32", "--image"];
    let wanted = run(weft().arg("run").arg(&model).args(flags).arg(&picture)).ok();

    let hub = MockHub::new();
    let files = [("m.gguf", &model), ("mmproj.gguf", &projector), ("a.png", &picture)];
    hub.state().files = files.map(|(name, path)| (name.into(), std::fs::read(path).unwrap())).into();
    let data = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(std::fs::read(&picture).unwrap()));
    let url = format!("{}/owner/repo/resolve/main/a.png", hub.url);
    for fetches in [false, true] {
        let mut command = Served::command(&["owner/repo/m.gguf", "llama"]);
        command.env("HF_HOME", home.path()).env("HF_ENDPOINT", &hub.url).env_remove("HF_HUB_CACHE");
        let served = Served::of(command.args(fetches.then_some("--fetch-images")));
        hub.state().requests.clear();
        assert_eq!(served.post(CHAT, &showing(&data)).content(), wanted.strip_suffix('\n').unwrap());
        assert_eq!(served.post(CHAT, &showing(&format!("file://{}", picture.display()))).error().0, 400);
        assert_eq!(served.post(CHAT, &showing("data:image/png;base64,AAAA")).error().0, 400);
        let by_url = served.post(CHAT, &showing(&url));
        if fetches {
            assert_eq!(by_url.content(), wanted.strip_suffix('\n').unwrap());
        } else {
            assert_mentions(by_url.body, "--fetch-images");
        }
        assert_eq!(hub.state().requests.is_empty(), !fetches);
    }
}

#[test]
fn a_lost_device_is_opened_again_and_the_client_gets_its_answer() {
    let devices = Arc::new(Mutex::new(Vec::new()));
    let opened = devices.clone();
    let loader = move |source: &str| {
        let options = crate::state::exact(Backend::Gpu);
        let device = gpu(&options);
        opened.lock().unwrap().push(device.clone());
        block_on(open(&fixture(source), &options)?.load(Some(device), &options))
    };
    let settings = Settings {
        models: vec![ServedModel { name: "m".into(), source: "llama".into() }],
        loader: Arc::new(loader),
        max_loaded: 1,
        access: Access::default(),
        fetches_images: false,
        log: |_| {},
    };
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client(listener.local_addr().unwrap().port());
    let (stop, stopped) = futures_channel::oneshot::channel::<()>();
    let server = std::thread::spawn(move || serve(listener, settings, || Ok(stopped)));

    assert_eq!(client.post(CHAT, &question()).content(), greedy_answer("llama"));
    devices.lock().unwrap()[0].device.destroy();
    assert_eq!(client.post(CHAT, &question()).content(), greedy_answer("llama"));
    assert_eq!(devices.lock().unwrap().len(), 2);
    drop(stop);
    server.join().unwrap().unwrap();
}
