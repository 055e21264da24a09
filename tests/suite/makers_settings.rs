//! What a model's files say besides its weights: pooling, sampling and the chat template.

use crate::answers::with_tokens;
use crate::state::exact;
use crate::support::*;
use serde_json::{Value as Json, json};
use std::path::Path;
use weft_llm::internals::format::Fingerprint;
use weft_llm::internals::text::ChatTemplate;
use weft_llm::{Backend, GenerateOptions, Message, Pooling, Sampling};

fn write(folder: &Path, name: &str, json: Json) {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, json.to_string()).unwrap();
}

fn module(path: &str, kind: &str) -> Json {
    json!({ "path": path, "type": format!("sentence_transformers.models.{kind}") })
}

#[test]
fn a_decoder_pools_as_its_checkpoint_says_and_keeps_its_fingerprint() {
    let folder = copy_of("qwen3");
    write(folder.path(), "modules.json", json!([module("", "Transformer"), module("pool", "Pooling")]));
    write(
        folder.path(),
        "pool/config.json",
        json!({ "pooling_mode_mean_tokens": true, "pooling_mode_lasttoken": false }),
    );
    let converted = folder.path().join("m.gguf");
    run(weft().arg("convert").arg(folder.path()).arg(&converted).arg("--quant=f32")).ok();
    let mut options = exact(Backend::Cpu);
    let own = [folder.path(), &converted].map(|path| block_on(load(path, &options).embed(&["A red kite."])).unwrap());
    options.pooling = Some(Pooling::Mean);
    let mean = block_on(load(&fixture("qwen3"), &options).embed(&["A red kite."])).unwrap();
    own.iter().for_each(|own| assert_close(&own[0], &mean[0], 1e-10, "the mean"));

    let fingerprint =
        |path: &Path| block_on(Fingerprint::of(&open(path, &options).unwrap().container).unwrap().value()).unwrap();
    assert_eq!(fingerprint(folder.path()), fingerprint(&fixture("qwen3")));
}

#[test]
fn what_would_be_ignored_is_refused_by_name() {
    let mut both_ways = read_json(fixture("qwen2").join("config.json"));
    both_ways["is_causal"] = false.into();
    for (name, json, cause) in [
        ("modules.json", json!([module("2_LSTM", "LSTM")]), "models.LSTM is not supported"),
        ("1_Pooling/config.json", json!({ "pooling_mode_weightedmean_tokens": true }), "weightedmean"),
        ("config.json", both_ways, "is_causal = false"),
        ("adapter_config.json", json!({ "peft_type": "LORA" }), "PEFT adapter (adapter_config.json)"),
    ] {
        let folder = copy_of("qwen2");
        write(folder.path(), name, json);
        assert_mentions(open(folder.path(), &exact(Backend::Cpu)).err().unwrap(), cause);
    }
}

#[test]
fn the_models_sampling_applies_where_a_request_is_silent_or_where_it_is_the_base() {
    let folder = copy_of("llama");
    write(
        folder.path(),
        "generation_config.json",
        json!({ "do_sample": true, "temperature": 5.0, "top_k": 1, "top_p": 7 }),
    );
    let converted = folder.path().join("m.gguf");
    run(weft().arg("convert").arg(folder.path()).arg(&converted).arg("--quant=f32")).ok();
    let greedy = expected("llama")["answers"]["greedy"]["text"].as_str().unwrap().to_owned();
    let ask = |model: &Path, flags: &[&str]| {
        let text =
            run(weft().arg("run").arg(model).args(["What is a weft?", "--backend=cpu", "--max-tokens=24"]).args(flags))
                .ok();
        text.strip_suffix('\n').unwrap().to_owned()
    };
    for model in [folder.path(), &converted] {
        assert_eq!([ask(model, &[]), ask(model, &["--sampling=model", "--seed=1", "--temperature=2"])], [&*greedy; 2]);
    }
    assert_eq!(ask(folder.path(), &["--seed=1"]), ask(&fixture("llama"), &["--seed=1"]));
    for flags in [&["--top-k=0"][..], &["--sampling=model", "--top-k=0"], &["--sampling=off"]] {
        assert_ne!(ask(folder.path(), flags), greedy, "{flags:?}");
    }

    let mut options = exact(Backend::Cpu);
    let mut silent = GenerateOptions::default();
    silent.max_tokens = Some(24);
    for (sampling, is_greedy) in [(Sampling::Auto, true), (Sampling::Off, false)] {
        options.sampling = sampling;
        let text =
            block_on(load(folder.path(), &options).chat(&[Message::user("What is a weft?")], &silent).unwrap().text());
        assert_eq!(text.unwrap() == greedy, is_greedy);
    }
}

#[test]
fn a_file_without_a_template_gets_the_one_that_its_tokens_are_for() {
    let chat = json!([{ "role": "system", "content": "S" }, { "role": "user", "content": "U" }]);
    for (tokens, wanted) in [
        (
            "<|im_start|> <|im_end|>",
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n",
        ),
        ("<start_of_turn> <end_of_turn>", "<start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\n"),
        ("<|turn> <turn|>", "<|turn>system\nS<turn|>\n<|turn>user\nU<turn|>\n<|turn>model\n"),
        (
            "<|start_header_id|> <|eot_id|>",
            "<|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nU<|eot_id|>\
             <|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
        ("<｜User｜> <｜Assistant｜>", "S<｜User｜>U<｜Assistant｜>"),
        ("[gMASK] <|assistant|> </think>", "[gMASK]<sop><|system|>S<|user|>U<|assistant|><think>"),
        (
            "<|im_user|> <|im_middle|>",
            "<|im_system|>system<|im_middle|>S<|im_end|><|im_user|>user<|im_middle|>U<|im_end|><|im_assistant|>assistant<|im_middle|>",
        ),
        ("[INST] [/INST]", "[INST]S\n\nU[/INST]"),
    ] {
        let mut metadata = container("qwen3").metadata;
        metadata.0.retain(|key, _| !key.contains("chat_template") && !key.ends_with("bos_token_id"));
        let plain =
            metadata.texts("tokenizer.ggml.tokens").unwrap().unwrap().iter().map(|token| token.replace("im_", ""));
        metadata.set("tokenizer.ggml.tokens", Vec::from_iter(plain));
        assert_mentions(ChatTemplate::of_model(&metadata).err().unwrap(), "no chat template");
        with_tokens(&mut metadata, &[(tokens, 3)]);
        let template = ChatTemplate::of_model(&metadata).unwrap();
        let variables = [("add_generation_prompt".into(), true.into())].into_iter().collect();
        assert_eq!(template.render(chat.clone(), Json::Null, variables).unwrap(), wanted);
    }
}

#[test]
fn a_standard_template_comes_with_a_notice_and_a_given_one_replaces_any() {
    let folder = copy_of("qwen3");
    let own = folder.path().join("chat_template.jinja");
    std::fs::remove_file(&own).unwrap();
    let output = feed(weft().arg("run").arg(folder.path()).args(["--backend=cpu", "--max-tokens=1"]), "a\nb\n");
    assert_eq!(output.stderr.matches("the standard one of ChatML").count(), 1, "{}", output.stderr);

    std::fs::write(&own, "{{ messages[0].name }}: {{ messages[0].content }}").unwrap();
    let request = json!({ "messages": [{ "role": "user", "name": "Ann", "content": "a" }] }).to_string();
    let given =
        |command| feed(weft().arg(command).arg(fixture("llama")).arg("--chat-template").arg(&own), &request).ok();
    let model = load(&fixture("llama"), &exact(Backend::Cpu));
    assert_eq!(given("template"), "Ann: a");
    assert!(given("count").trim().parse::<usize>().unwrap().abs_diff(model.tokenize("Ann: a").unwrap().len()) <= 1);
}
