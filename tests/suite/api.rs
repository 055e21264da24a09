//! OpenAI's requests and responses, with no transport. The package's tests try many more through JavaScript.

use crate::state::exact;
use crate::support::*;
use serde_json::{Value as Json, json};
use weft_llm::internals::api::request::Request;
use weft_llm::internals::api::{self, Attachments};
use weft_llm::{Audio, Backend, Image, Result};

struct NoAttachments;

impl Attachments for NoAttachments {
    async fn image(&self, url: &str) -> Result<Image> {
        panic!("{url} was read")
    }

    fn audio(&self, url: &str) -> Result<Audio> {
        panic!("{url} was read")
    }

    async fn embedding(&self, url: &str) -> Result<Vec<f32>> {
        panic!("{url} was read")
    }
}

fn question(more: Json) -> Json {
    let mut body = json!({ "messages": [{ "role": "user", "content": "What is a weft?" }], "temperature": 0 });
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

fn responses(body: &Json) -> Vec<Json> {
    let model = load_on_shared_device(container("llama"), &exact(Backend::Cpu)).share();
    let call = api::enqueue_answer(&model).unwrap();
    let mut responses = block_on(api::start(call, Request::chat(body).unwrap(), "own", &NoAttachments)).unwrap();
    std::iter::from_fn(|| block_on(responses.next()).unwrap()).map(|response| response.to_json()).collect()
}

#[test]
fn a_chat_gives_the_answer_of_transformers_whole_or_in_chunks() {
    let wanted = &expected("llama")["answers"]["greedy"]["text"];
    // Python's clients may write a whole number with a point.
    let [whole] = &responses(&question(json!({ "max_tokens": 24.0, "seed": null })))[..] else { panic!("it is one") };
    let message = json!({ "role": "assistant", "content": wanted, "refusal": null });
    assert_eq!(
        whole["choices"],
        json!([{ "index": 0, "message": message, "logprobs": null, "finish_reason": "length" }])
    );
    assert_eq!([&whole["object"], &whole["model"]], ["chat.completion", "own"]);

    let streaming = json!({ "max_tokens": 24, "stream": true, "stream_options": { "include_usage": true } });
    let chunks = responses(&question(streaming));
    let text = String::from_iter(chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()));
    assert_eq!(text, *wanted);
    assert!(chunks.iter().all(|chunk| chunk["id"] == chunks[0]["id"] && chunk["id"] != whole["id"]));
    let last = chunks.last().unwrap();
    assert_eq!([&last["choices"], &last["usage"]], [&json!([]), &whole["usage"]]);
}

fn texts(response: &Json) -> Vec<&str> {
    response["choices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|choice| choice["message"]["content"].as_str().unwrap())
        .collect()
}

#[test]
fn what_cannot_change_the_answer_is_ignored() {
    let function = json!({ "name": "f", "arguments": "{}", "parsed_arguments": {} });
    let call = json!({ "index": 0, "id": "a", "type": "function", "function": function });
    let picture = json!({ "type": "image_url", "image_url": { "url": "a.png", "detail": "low" } });
    let messages = json!([
        { "role": "user", "name": "Ann", "content": [picture] },
        { "role": "assistant", "content": null, "refusal": null, "annotations": [], "parsed": {}, "tool_calls": [call] },
    ]);
    let stored = json!({ "user": "u", "store": true, "metadata": { "a": "b" }, "service_tier": "auto", "prompt_cache_key": "k" });
    assert!(Request::chat(&question(stored)).is_ok() && Request::chat(&json!({ "messages": messages })).is_ok());
    assert_mentions(Request::chat(&question(json!({ "usr": "u" }))).err().unwrap(), "usr is not supported");
    assert_mentions(
        Request::completion(&json!({ "prompt": "a", "echo": true })).err().unwrap(),
        "echo other than false",
    );
}

#[test]
fn n_answers_share_their_prompt_and_differ() {
    let asked =
        |n: u32, stream| question(json!({ "temperature": 1, "seed": 5, "max_tokens": 12, "n": n, "stream": stream }));
    let [one, three] = [1, 3].map(|n| responses(&asked(n, false)).remove(0));
    let all = texts(&three);
    assert!(all[0] == texts(&one)[0] && all[0] != all[1] && all[1] != all[2], "{all:?}");
    assert_eq!(
        [&three["usage"]["prompt_tokens"], &three["usage"]["completion_tokens"]],
        [&one["usage"]["prompt_tokens"], &json!(36)]
    );

    let mut streamed = vec![String::new(); 3];
    let chunks = responses(&asked(3, true));
    for choice in chunks.iter().map(|chunk| &chunk["choices"][0]) {
        streamed[choice["index"].as_u64().unwrap() as usize] += choice["delta"]["content"].as_str().unwrap_or_default();
    }
    assert_eq!(streamed, all);
    assert_eq!(chunks.last().unwrap()["usage"], three["usage"]);
    assert_mentions(Request::chat(&asked(129, false)).err().unwrap(), "the limit is 128");
}

#[test]
fn a_last_message_of_the_assistant_is_continued() {
    let begun = |text: &str, more: Json| {
        let mut body = question(more);
        body["messages"].as_array_mut().unwrap().push(json!({ "role": "assistant", "content": text }));
        body["continue_final_message"] = true.into();
        responses(&body).remove(0)
    };
    let plain = responses(&question(json!({ "max_tokens": 8 }))).remove(0);
    let empty = begun("", json!({ "max_tokens": 8 }));
    assert_eq!((texts(&empty), &empty["usage"]), (texts(&plain), &plain["usage"]));
    let held = begun("It is a ", json!({ "response_format": { "type": "regex", "regex": "It is a thread" } }));
    assert_eq!(texts(&held), ["thread"]);
}

#[test]
fn a_field_of_the_wrong_kind_is_refused_by_its_path_and_never_takes_a_default() {
    let image = |image_url| json!({ "messages": [{ "role": "user", "content": [{ "type": "image_url", "image_url": image_url }] }] });
    for (more, code, start) in [
        (json!({ "temperature": "0" }), "invalid_input", "temperature must be"),
        (json!({ "max_tokens": 1.5 }), "invalid_input", "max_tokens must be"),
        (json!({ "top_k": 4294967296u64 }), "invalid_input", "top_k must be"),
        (json!({ "seed": 1e30 }), "invalid_input", "seed must be"),
        (json!({ "stop": ["a", 1] }), "invalid_input", "stop must be"),
        (json!({ "stream": 1 }), "invalid_input", "stream must be"),
        (json!({ "logit_bias": { "+1": 1 } }), "invalid_input", "logit_bias must be"),
        (json!({ "logprobs": true, "top_logprobs": 21 }), "invalid_input", "top_logprobs must be"),
        (json!({ "tool_choice": [] }), "invalid_input", "tool_choice must be"),
        (json!({ "stream": true, "stream_options": { "usage": true } }), "unsupported", "usage is not supported"),
        (image(json!("a.png")), "invalid_input", "messages[0].content[0].image_url must be"),
        (image(json!({ "url": 1 })), "invalid_input", "messages[0].content[0].image_url.url must be"),
    ] {
        let error = Request::chat(&question(more)).err().unwrap();
        assert!(
            api::error_code(error.kind()) == code && error.to_string().starts_with(start),
            "{error} is not {start}"
        );
    }
}
