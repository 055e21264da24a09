//! Chats and texts that outgrow the context.

use crate::answers::own_template;
use crate::state::exact;
use crate::support::*;
use serde_json::json;
use std::sync::{Arc, Mutex};
use weft_llm::{Backend, EmbedOptions, ErrorKind, Message, Model, Piece, Tool, Truncation};

const CONTEXT: u32 = 512;

fn model() -> Model {
    let mut options = exact(Backend::Cpu);
    options.context = Some(CONTEXT);
    options.chat_template = Some(own_template("hermes"));
    load(&fixture("qwen3"), &options)
}

fn contains(model: &Model, text: &str) -> bool {
    let tokens = model.tokenize(text).unwrap();
    model.tokens().windows(tokens.len()).any(|window| window == tokens)
}

#[test]
fn the_oldest_turns_go_many_at_once_and_later_turns_reuse_their_prefix() {
    let mut model = model();
    let mut options = endless(4);
    options.truncation = Truncation::Auto;
    let mut messages = vec![Message::system("Be brief.")];
    let mut dropped = Vec::new();
    for turn in 0..30 {
        messages.push(Message::user(format!("Turn {turn}.")));
        let mut answer = model.chat(&messages, &options).unwrap();
        block_on(answer.text()).unwrap();
        let usage = answer.usage();
        let is_cut_anew = dropped.last() != Some(&usage.dropped_messages);
        assert!(is_cut_anew || usage.prompt_tokens - usage.cached_tokens < 120, "turn {turn}: {usage:?}");
        dropped.push(usage.dropped_messages);
        assert!(contains(&model, "system\nBe brief.<|im_end|>\n<|im_start|>user\nTurn"), "turn {turn}");

        let mut calling = Message::assistant("");
        calling.push(Piece::ToolCall { index: 0, name: "f".into() });
        messages.extend([calling, Message::tool("1"), Message::assistant("Yes.")].into_iter().skip(turn % 2 * 2));
    }
    dropped.dedup();
    assert!(dropped[0] == 0 && (3..10).contains(&dropped.len()) && dropped.is_sorted(), "{dropped:?}");
}

#[test]
fn a_full_context_gives_its_numbers_and_they_are_those_that_are_counted() {
    let mut model = model();
    let mut options = endless(1);
    options.tools = vec![Tool::new("find", "Finds.", json!({ "type": "object" }))];
    let messages = [Message::user("a b ".repeat(400))];
    let count = model.count_tokens(&messages, &options).unwrap();
    assert!(count > model.count_tokens(&messages, &endless(1)).unwrap());
    for truncation in [Truncation::Disabled, Truncation::Auto] {
        options.truncation = truncation;
        let error = model.chat(&messages, &options).err().unwrap();
        assert_eq!(
            (error.kind(), error.tokens(), error.context()),
            (ErrorKind::ContextFull, Some(count), Some(CONTEXT))
        );
    }
}

#[test]
fn the_command_counts_and_truncates() {
    let request = json!({ "messages": [{ "role": "user", "content": "What is a weft?" }] });
    let counted = feed(weft().arg("count").arg(fixture("llama")), &request.to_string()).ok();
    let mut model = load(&fixture("llama"), &exact(Backend::Cpu));
    let usage = model.chat(&[Message::user("What is a weft?")], &greedy(1)).unwrap().usage();
    assert_eq!(counted, format!("{}\n", usage.prompt_tokens));

    let mut chat = weft();
    chat.arg("run").arg(fixture("llama")).args(["--backend=cpu", "--ctx=128", "--max-tokens=4", "--truncation=auto"]);
    let output = feed(&mut chat, &"What is a weft?\n".repeat(8));
    assert_mentions(&output.stderr, "oldest messages are left out");
    output.ok();
}

#[test]
fn a_text_to_embed_may_lose_its_end_and_progress_is_reported() {
    let mut model = load(&fixture("bert"), &exact(Backend::Cpu));
    let reports = Arc::new(Mutex::new(Vec::new()));
    let heard = reports.clone();
    let mut options = EmbedOptions::default();
    options.truncate = true;
    options.on_progress = Some(Arc::new(move |done, total| heard.lock().unwrap().push((done, total))));
    let cut = block_on(model.embed_with(&vec!["a ".repeat(300); 9], &options)).unwrap();
    assert_close(&cut[8], &block_on(model.embed(&["a ".repeat(158)])).unwrap()[0], 1e-10, "with its closing token");
    let reports = reports.lock().unwrap();
    assert!(reports.len() > 1 && reports.is_sorted() && reports.last() == Some(&(9, 9)), "{reports:?}");
}

#[test]
fn embed_keeps_a_blank_line_in_its_place_and_names_a_long_one_by_its_number() {
    let embed = |flags: &[&str], stdin: &str| {
        feed(weft().arg("embed").arg(fixture("qwen3")).args(["--backend=cpu", "--ctx=32"]).args(flags), stdin)
    };
    let output = embed(&[], "a\n\nb\n");
    assert_mentions(&output.stderr, "line 2 is empty");
    assert_eq!(Vec::from_iter(output.ok().lines().map(|line| line == "null")), [false, true, false]);
    let long = format!("a\n\n{}\n", "b c ".repeat(40));
    assert_mentions(embed(&[], &long).error(), "line 3: the input has");
    assert_eq!(embed(&["--truncate"], &long).ok().lines().count(), 3);
}
