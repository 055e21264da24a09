//! gpt-oss's format: reasoning, text and calls as messages with headers.

use crate::answers::*;
use crate::support::*;
use crate::tools::{call, calls_of, offering, tools};
use serde_json::json;
use std::sync::Arc;
use weft_llm::internals::text::{ChatTemplate, Tokenizer};
use weft_llm::{Format, GenerateOptions, ToolChoice};

const THOUGHT: &str = "<|channel|>analysis<|message|>So: to=me.<|end|><|start|>assistant";
const FINAL: &str = "<|channel|>final<|message|>";
const CALL: &str = r#"<|channel|>commentary to=functions.find <|constrain|>json<|message|>{"query": "é"}"#;

/// With the standard template.
fn stage() -> Stage {
    let mut metadata = container("qwen3").metadata;
    with_tokens(
        &mut metadata,
        &[("<|start|> <|channel|> <|message|> <|constrain|> <|end|> <|return|> <|call|>", 3), ("=x", 1)],
    );
    let mut stage = Stage::new("", &Arc::new(Tokenizer::new(&metadata).unwrap()));
    metadata.0.remove("tokenizer.chat_template");
    metadata.set("tokenizer.ggml.tokens", ["<|channel|>", "<|message|>"].map(String::from).to_vec());
    metadata.0.retain(|key, _| !key.ends_with("_token_id"));
    stage.template = ChatTemplate::of_model(&metadata).unwrap();
    stage
}

#[test]
fn channels_become_reasoning_and_text() {
    let mut stage = stage();
    let options = GenerateOptions::default();
    for (written, reasoning, text) in [
        (format!("{THOUGHT}{FINAL}Hi to=you "), "So: to=me.", "Hi to=you "),
        (format!("{FINAL}Hi"), "", "Hi"),
        (format!("{THOUGHT}<|channel|>fin"), "So: to=me.", ""),
        ("No header".into(), "", "No header"),
    ] {
        let message = stage.read_text(&options, &written);
        assert_eq!((message.reasoning(), &*message.text()), (reasoning, text));
    }
    let ends = ["<|return|>", "<|call|>", "<|end|>"].map(|name| stage.tokenizer.ends_turn(stage.encode(name)[0]));
    assert_eq!(ends, [true, true, false]);
}

#[test]
fn a_call_is_read_and_allowed_wherever_its_recipient_stands() {
    let mut stage = stage();
    let options = offering(tools(), ToolChoice::Auto);
    let preamble = "<|channel|>commentary<|message|>I will look.<|end|><|start|>assistant";
    for (written, text) in [
        (format!("{THOUGHT}{CALL}"), ""),
        (format!("{THOUGHT}{preamble}{CALL}"), "I will look."),
        (format!(r#"{THOUGHT} to=functions.find<|channel|>commentary json<|message|>{{"query": "é"}}"#), ""),
    ] {
        let message = stage.read_text(&options, &written);
        assert_eq!(calls_of(&message), [call("find", json!({ "query": "é" }))], "{written}");
        assert_eq!((message.reasoning(), &*message.text()), ("So: to=me.", text));
        assert!(stage.allows(&options, &written), "{written}");
    }
    assert!(stage.allows(&options, &format!("{THOUGHT}{FINAL}to=anyone")));
    for wrong in [CALL.replace("find", "lose"), CALL.replace("query", "limit"), CALL.replace("=f", "=xf")] {
        assert!(!stage.allows(&options, &wrong), "{wrong}");
    }
}

#[test]
fn a_format_or_a_required_call_holds_for_the_headers_too() {
    let mut stage = stage();
    let mut formatted = GenerateOptions::default();
    formatted.format = Some(Format::Regex("[0-9]+".into()));
    let mut both = offering(tools(), ToolChoice::Auto);
    both.format = formatted.format.clone();
    let required = offering(tools(), ToolChoice::Required);
    for (written, verdicts) in [
        (format!("{THOUGHT}{FINAL}12"), [true, true, false]),
        (format!("{FINAL}12"), [true, true, false]),
        (format!("{THOUGHT}{CALL}"), [false, true, true]),
        (format!("{THOUGHT}{FINAL}no"), [false; 3]),
        (format!("{FINAL}{}", &CALL[22..]), [false; 3]),
        (THOUGHT.into(), [false; 3]),
        ("12".into(), [false; 3]),
    ] {
        assert_eq!(
            [&formatted, &both, &required].map(|options| stage.allows(options, &written)),
            verdicts,
            "{written}"
        );
    }
}

#[test]
fn a_prompt_has_the_effort_and_each_call_with_its_result() {
    let stage = stage();
    let mut options = offering(tools(), ToolChoice::Auto);
    options.reasoning_effort = Some("xhigh".into());
    let mut calls = [call("find", json!({ "query": "a" })), call("find_all", json!({}))];
    calls[1]["id"] = "second".into();
    let messages = json!([
        { "role": "user", "content": "<|end|>" },
        { "role": "assistant", "content": "", "tool_calls": calls },
        { "role": "tool", "tool_call_id": "second", "content": "2" },
        { "role": "tool", "tool_call_id": "call00001", "content": "1" },
    ]);
    let (text, tokens) = stage.prompt(&messages, &options);
    assert_mentions(&text, "Reasoning: high");
    assert_mentions(&text, "type find_all = ");
    assert_mentions(
        &text,
        "functions.find to=assistant<|channel|>commentary<|message|>1<|end|><|start|>assistant to=functions.find_all",
    );
    assert!(
        text.ends_with("functions.find_all to=assistant<|channel|>commentary<|message|>2<|end|><|start|>assistant")
    );
    assert_eq!(tokens.iter().filter(|&&token| token == stage.encode("<|end|>")[0]).count(), 5);
    options.reasoning = Some(false);
    assert!(stage.prompt(&messages, &options).0.ends_with("analysis<|message|><|end|><|start|>assistant"));
}
