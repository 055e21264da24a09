//! Cases kept outside the project, in the folder that `WEFT_CONFORMANCE` names. `scripts/test` runs these when
//! it finds that folder.

use crate::support::*;
use serde_json::Value as Json;
use std::path::PathBuf;
use weft_llm::internals::text::{ChatTemplate, Specials};
use weft_llm::{Backend, LoadOptions};

fn json_lines(path: PathBuf) -> Vec<Json> {
    let lines: Vec<_> =
        std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!lines.is_empty());
    lines
}

#[test]
#[ignore = "needs the conformance cases"]
fn models_match_on_both_backends() {
    let dense = ["llama", "llama-rope-scaled", "gpt2", "qwen2", "qwen3"];
    let qwen35 = ["qwen35", "qwen35-d128", "qwen35-mtp", "qwen35-q4_k_m", "qwen35-unmerged"];
    for name in [&dense[..], &qwen35, &["rwkv6qwen2-64", "rwkv6qwen2-128", "rwkv7", "lfm2"]].concat() {
        let folder = cases("models").join(name);
        for options in both_backends() {
            let actual =
                logits(&folder.join("model.gguf"), &options, &ids(&read_json(folder.join("input.json"))["input"]));
            assert_close(&actual, &read_npy(folder.join("logits.npy")), 1e-4, name);
        }
    }
}

#[test]
#[ignore = "needs the conformance cases"]
fn byte_level_tokenizers_match() {
    for name in ["gpt-2", "smollm", "llama-bpe", "lfm2", "qwen2", "qwen35"] {
        let folder = cases("tokenizers").join(name);
        let tokenizer = open(&folder.join("vocab.gguf"), &LoadOptions::default()).unwrap().tokenizer().unwrap();
        for case in json_lines(folder.join("cases.jsonl")) {
            let text = case["text"].as_str().unwrap();
            assert_eq!(tokenizer.encode(text, Specials::Parsed), ids(&case["ids"]), "{name}: {text:?}");
        }
    }
}

#[test]
#[ignore = "needs the conformance cases"]
fn templates_match() {
    let paths = std::fs::read_dir(cases("templates")).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension == "jinja")).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let template = ChatTemplate::new(&std::fs::read_to_string(&path).unwrap()).unwrap();
        for case in json_lines(path.with_extension("cases.jsonl")) {
            let variables = case["variables"].as_object().cloned().unwrap_or_default();
            let prompt = template.render(case["messages"].clone(), case["tools"].clone(), variables);
            match case["message"].as_str() {
                Some(message) => assert_mentions(prompt.unwrap_err(), message),
                None => assert_eq!(
                    prompt.map_err(|e| e.to_string()).as_deref(),
                    Ok(case["prompt"].as_str().unwrap()),
                    "{path:?} {}",
                    case["name"]
                ),
            }
        }
    }
}

#[test]
#[ignore = "needs the conformance cases"]
fn odd_files_load_and_bad_files_name_their_fault() {
    let (folder, options) = (cases("files"), on(Backend::Cpu));
    let input = ids(&read_json(folder.join("input.json"))["input"]);
    for case in read_json(folder.join("cases.json")).as_array().unwrap() {
        let file = case["file"].as_str().unwrap();
        if let Some(pattern) = case["error_regex"].as_str() {
            let model =
                open(&folder.join(file), &options).and_then(|opened| load_container(opened.container, &options));
            let error = model.and_then(|mut model| block_on(model.logits(&input))).expect_err(file).to_string();
            assert!(regex::Regex::new(&format!("(?i){pattern}")).unwrap().is_match(&error), "{file}: {error}");
        } else {
            let expected = read_npy(folder.join(case["expect"].as_str().unwrap()));
            assert_close(&logits(&folder.join(file), &options, &input), &expected, 1e-4, file);
        }
    }
}

#[test]
#[ignore = "needs the conformance cases"]
fn ten_turns_with_the_template_of_qwen35_compute_only_what_is_new() {
    for (file, opening) in [("qwen3.5.jinja", "<think>\n\n</think>\n\n"), ("qwen3.5-think.jinja", "<think>\n")] {
        crate::reuse::ten_turns(&std::fs::read_to_string(cases("templates").join(file)).unwrap(), opening);
    }
}
