//! Formats and tools from end to end, on seeded models and through the command.

use crate::answers::*;
use crate::support::*;
use serde_json::{Value as Json, json};
use weft_llm::{FinishReason, Format, GenerateOptions, LoadOptions, Message, Model, Tool, ToolChoice};

const CLOSE_REASONING: u32 = 327;
const OPEN_CALL: u32 = 328;

/// Its instances are short, so that random weights finish one.
fn person() -> Json {
    object_of(json!({
        "name": { "type": "string", "maxLength": 5 },
        "age": { "type": "integer", "minimum": 0, "maximum": 120 },
        "pets": { "type": "array", "items": { "enum": ["cat", "dog"] }, "maxItems": 2 },
    }))
}

fn agent(family: &str, template: &str, options: &LoadOptions) -> Model {
    let mut container = container(family);
    let mut options = options.clone();
    with_tokens(&mut container.metadata, &[("</think> <tool_call> </tool_call>", 4)]);
    container.metadata.set("tokenizer.chat_template", &*own_template(template));
    options.context = Some(1024);
    load_on_shared_device(container, &options)
}

fn sampling(seed: u64) -> GenerateOptions {
    let mut options = GenerateOptions::default();
    options.temperature = 1.0;
    options.seed = Some(seed);
    options.reasoning = Some(false);
    options
}

fn ask(model: &mut Model, messages: &[Message], options: &GenerateOptions) -> (Message, FinishReason) {
    let mut generation = model.chat(messages, options).unwrap();
    let mut message = Message::assistant("");
    while let Some(piece) = block_on(generation.next_piece()).unwrap() {
        message.push(piece);
    }
    (message, generation.finish_reason().unwrap())
}

#[test]
fn answers_fit_their_format_on_both_backends() {
    let code = regex::Regex::new("^ [0-9]{3}-[a-f]{2}$").unwrap();
    for (family, load) in ["qwen3", "qwen35"].into_iter().flat_map(|family| both_backends().map(|load| (family, load)))
    {
        let mut model = agent(family, "hermes", &load);
        let question = [Message::user("Who?")];
        let mut texts = Vec::from_iter((0..3).map(|seed| {
            let mut options = sampling(seed);
            options.format = Some(Format::Schema(person()));
            let (message, finish) = ask(&mut model, &question, &options);
            assert_eq!(finish, FinishReason::Stop);
            assert_fits(&message.text(), &person());
            message.text()
        }));
        texts.dedup();
        assert!(texts.len() > 1);

        let mut options = sampling(0);
        options.format = Some(Format::Regex(r" \d{3}-[a-f]{2}".into()));
        let text = block_on(model.complete("Code:", &options).unwrap().text()).unwrap();
        assert!(code.is_match(&text), "{text:?}");

        // The limit falls among forced tokens.
        options.format = Some(Format::Regex("0123456789".into()));
        options.max_tokens = Some(4);
        let (message, finish) = ask(&mut model, &question, &options);
        assert_eq!((&*message.text(), finish), ("0123", FinishReason::Length));

        // It would end its turn at once if it could.
        options.reasoning = Some(true);
        options.max_tokens = None;
        options.logit_bias = vec![(END, 100.0), (CLOSE_REASONING, 3.0)];
        let (message, finish) = ask(&mut model, &question, &options);
        assert_eq!((&*message.text(), finish), ("0123456789", FinishReason::Stop));
        assert!(!message.reasoning().is_empty());
    }
}

#[test]
fn a_tool_loop_runs_on_both_backends() {
    for (template, load) in ["hermes", "qwen35"].into_iter().flat_map(|name| both_backends().map(|load| (name, load))) {
        let mut model = agent("qwen3", template, &load);
        let mut messages = vec![Message::user("Who?")];
        let mut options = sampling(1);
        options.tools = vec![Tool::new("greet", "", person())];
        options.parallel_tool_calls = false;
        options.logit_bias = vec![(OPEN_CALL, 100.0)];
        let (message, finish) = ask(&mut model, &messages, &options);
        let [call] = message.tool_calls() else { panic!("{message:?}") };
        assert_eq!((&*call.name, finish), ("greet", FinishReason::ToolCalls));
        assert_fits(&call.arguments, &person());

        messages.extend([message.clone(), Message::tool_result(call, "Greeted.")]);
        options.logit_bias = vec![(END, 100.0)];
        assert_eq!(ask(&mut model, &messages, &options), (Message::assistant(""), FinishReason::Stop));
        let seen = model.tokens().to_vec();
        for text in ["<tool_call>", "</tool_call><|im_end|>\n<|im_start|>tool\nGreeted."] {
            let tokens = model.tokenize(text).unwrap();
            assert!(seen.windows(tokens.len()).any(|window| window == tokens), "{text}");
        }

        // The limit falls within the arguments.
        options.tool_choice = ToolChoice::Required;
        options.max_tokens = Some(40);
        let (cut, finish) = ask(&mut model, &messages, &options);
        assert_eq!(finish, FinishReason::Length);
        messages.push(cut);
        assert_mentions(model.chat(&messages, &options).err().unwrap(), "a call to greet are not a JSON object");
        assert_mentions(model.complete("Who?", &options).err().unwrap(), "tools need a chat");
    }
}

#[test]
fn the_command_holds_an_answer_to_a_file_and_runs_a_tool_loop() {
    let folder = copy_of("qwen3");
    let file = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    file("chat_template.jinja", own_template("hermes"));
    let command = |flags: &[&str]| {
        let mut command = weft();
        command.arg("run").arg(folder.path()).args(["--backend", "cpu", "--ctx", "1024", "--seed", "1"]).args(flags);
        command
    };
    let answer = |flags: &[&str]| run(command(flags).args(["Who?", "--reasoning", "off"]));

    assert_fits(&answer(&["--json-schema", &file("person.json", format!("\u{feff}{:#}", person()))]).ok(), &person());
    assert_eq!(answer(&["--regex", "-é\\+"]).ok(), "-é+\n");
    assert_eq!(answer(&["--grammar", &file("yes.gbnf", "root ::= \"yes\"\r\n".into())]).ok(), "yes\n");
    let cut = answer(&["--json", "--max-tokens", "1"]);
    assert_mentions(&cut.stderr, "may be incomplete");
    assert!(cut.ok().starts_with('{'));
    let reasoned = run(&mut command(&["Who?", "--regex", "x", "--reasoning", "on", "--max-tokens", "8"]));
    assert!(reasoned.stderr.find("note: the answer").unwrap() > 8 && reasoned.ok() == "\n");

    assert_mentions(answer(&["--json-schema", &file("bad.json", "{".into())]).error(), "bad.json is not valid JSON");
    assert_mentions(answer(&["--json-schema", &file("not.json", r#"{"not": {}}"#.into())]).error(), "is refused");
    let twice = file("twice.json", json!({ "const": [1, 1], "uniqueItems": true }).to_string());
    let relaxed = answer(&["--json-schema", &twice]);
    assert_mentions(&relaxed.stderr, "note: no grammar can enforce these parts of the JSON schema: uniqueItems");
    assert_eq!(relaxed.ok(), "[1, 1]\n");
    let strict = answer(&["--json-schema", &twice, "--strict"]);
    assert_mentions(&strict.stderr, "error: the answer does not fit its strict schema");
    assert_eq!(strict.status, Some(1));
    assert_mentions(answer(&["--tools", &file("one.json", "{}".into())]).error(), "one.json: the tools must be a list");
    assert_eq!(answer(&["--json", "--regex", "x"]).status, Some(2));

    let tools = file(
        "tools.json",
        json!([{ "type": "function", "function": { "name": "greet", "parameters": person() } }]).to_string(),
    );
    let state = folder.path().join("chat.weft");
    let mut chat = command(&[
        "--tools",
        &tools,
        "--tool-choice",
        "greet",
        "--reasoning",
        "off",
        "--state",
        state.to_str().unwrap(),
    ]);
    // The second turn, in a new process, is the result of the first one's call.
    for turn in ["Who?\n", "Greeted.\n"] {
        let line: Json = serde_json::from_str(&feed(&mut chat, turn).ok()).unwrap();
        assert_eq!(line["name"], "greet");
        assert_fits(&line["arguments"].to_string(), &person());
    }
    let saved = String::from_utf8_lossy(&std::fs::read(state).unwrap()).into_owned();
    assert!(saved.contains(r#"{"role":"tool","content":"Greeted.","tool_call_id":"call00000","name":"greet"}"#));
}
