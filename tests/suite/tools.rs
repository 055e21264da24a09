//! Tool calls in each dialect: how they are read, what a model may write, and how they go back into a prompt.

use crate::answers::*;
use crate::support::*;
use serde_json::{Value as Json, json};
use weft_llm::{Format, GenerateOptions, Message, Tool, ToolChoice};

const DIALECTS: [&str; 10] =
    ["hermes", "qwen35", "gemma4", "llama3", "lfm2", "deepseek3", "deepseek32", "glm", "kimi", "mistral"];

fn stages() -> impl Iterator<Item = (&'static str, Stage)> {
    DIALECTS
        .into_iter()
        .flat_map(|name| TOKENIZERS.iter().map(move |tokenizer| (name, Stage::new(&own_template(name), tokenizer))))
}

pub fn offering(tools: Vec<Tool>, choice: ToolChoice) -> GenerateOptions {
    let mut options = GenerateOptions::default();
    options.tools = tools;
    options.tool_choice = choice;
    options
}

pub fn tools() -> Vec<Tool> {
    let find = json!({ "type": "object", "required": ["query"], "properties": {
        "query": { "type": "string" },
        "limit": { "type": "integer", "minimum": 1 },
        "score": { "type": "number" },
        "exact": { "type": "boolean" },
        "code": { "type": "string" },
        "note": { "type": ["string", "null"] },
        "tags": { "type": "array", "items": { "type": "string" } },
        "range": { "type": "object", "properties": { "to": { "type": "integer" }, "from": { "type": ["null", "array"] } } },
        "other": {},
    } });
    vec![Tool::new("find", "Finds.", find), Tool::new("find_all", "", json!({ "type": "object", "properties": {} }))]
}

pub fn call(name: &str, arguments: Json) -> Json {
    json!({ "id": "call00001", "type": "function", "function": { "name": name, "arguments": arguments } })
}

pub fn calls_of(message: &Message) -> Vec<Json> {
    let parsed = |text: &str| serde_json::from_str(text).unwrap_or_else(|cause| panic!("{cause}: {text}"));
    message.tool_calls().iter().map(|made| call(&made.name, parsed(&made.arguments))).collect()
}

/// What the template writes for an assistant's message.
fn rendered(stage: &Stage, mut message: Json) -> String {
    message["role"] = "assistant".into();
    message["content"] = message["content"].as_str().unwrap_or_default().into();
    let text = stage.template.render(json!([message]), Json::Null, Default::default()).unwrap();
    text.strip_prefix("<|im_start|>assistant\n").unwrap().strip_suffix("<|im_end|>\n").unwrap().into()
}

#[test]
fn a_rendered_call_is_allowed_and_parses_back_wherever_it_is_cut() {
    let arguments = [
        json!({ "query": "it's \"é\" 🌦 <b> \\n {x}, [y]\n\tand </param <|\" on", "limit": 3, "score": -2.5e-7, "exact": true }),
        json!({ "query": "", "exact": false, "code": "007", "note": null, "tags": [], "other": 12 }),
        json!({ "query": "None", "code": "[1]", "note": "Nonesuch", "tags": ["é", "b, c"], "other": "12 apples" }),
        json!({ "query": "\nline\n", "range": { "to": 2020, "from": [[], { "a": null }] }, "other": { "k": [true, "v"] } }),
    ];
    let options = offering(tools(), ToolChoice::Auto);
    for (name, mut stage) in stages() {
        let mut lists = Vec::from_iter(arguments.iter().map(|arguments| vec![call("find", arguments.clone())]));
        lists.push(vec![call("find_all", json!({}))]);
        lists.extend((name != "llama3").then(|| lists.concat()));
        for calls in lists {
            let text = rendered(&stage, json!({ "tool_calls": calls }));
            let message = stage.read_text(&options, &text);
            assert_eq!((calls_of(&message), message.text()), (calls, String::new()), "{text}");
            assert!(stage.allows(&options, &text), "{text}");
        }
    }
}

#[test]
fn pythons_escapes_and_double_quotes_are_read() {
    let mut stage = Stage::new(&own_template("lfm2"), &TOKENIZERS[0]);
    let options = offering(tools(), ToolChoice::Auto);
    let text = r#"<|tool_call_start|>[find(query="a', b\n", tags=['\'"\\\x07\U000e0001', "it's"])]<|tool_call_end|>"#;
    let expected = json!({ "query": "a', b\n", "tags": ["'\"\\\u{7}\u{e0001}", "it's"] });
    assert_eq!(calls_of(&stage.read_text(&options, text)), [call("find", expected)]);
}

#[test]
fn reasoning_and_text_come_before_calls_and_arguments_stream() {
    let options = offering(tools(), ToolChoice::Auto);
    let calls = vec![call("find", json!({ "query": "a long query" }))];
    for (_, mut stage) in stages().filter(|stage| stage.0 != "llama3") {
        let text = rendered(
            &stage,
            json!({ "content": "A <tool é.", "reasoning_content": "So.", "thinking": "So.", "tool_calls": calls }),
        );
        let message = stage.read_text(&options, &text);
        assert_eq!((message.reasoning(), &*message.text(), calls_of(&message)), ("So.", "A <tool é.", calls.clone()));
        assert!(stage.allows(&options, &text), "{text}");
        let cut = stage.read_text(&options, &text[..text.find(" query").unwrap()]);
        assert_eq!(cut.tool_calls()[0].arguments, r#"{"query":"a long"#);
    }
}

#[test]
fn every_walk_through_the_calls_ends_in_arguments_that_fit() {
    for (name, mut stage) in stages() {
        for schema in schemas() {
            let options = offering(vec![Tool::new("f", "", schema.clone())], ToolChoice::Required);
            for seed in 0..2 {
                let message = stage.wander(&options, seed);
                assert!(message.text().is_empty() && !message.tool_calls().is_empty(), "{name}: {message:?}");
                message.tool_calls().iter().for_each(|call| assert_fits(&call.arguments, &schema));
            }
        }
    }
}

#[test]
fn the_choice_of_tool_decides_what_may_be_written() {
    let find = call("find", json!({ "query": "a" }));
    let all = call("find_all", json!({}));
    let wrong = [json!({}), json!({ "query": "a", "limit": 0 }), json!({ "query": "a", "more": 1 })]
        .map(|wrong| call("find", wrong));
    for (name, mut stage) in stages() {
        let text_of = |calls: &[&Json]| rendered(&stage, json!({ "tool_calls": calls }));
        let texts = [
            "Hello".into(),
            text_of(&[&find]),
            text_of(&[&all]),
            text_of(&[&find, &find]),
            r#"{"name": "Ann"}"#.into(),
        ];
        let wrong = wrong.each_ref().map(|call| text_of(&[call]));
        // Llama's template writes only the first of two calls.
        let is_single = name == "llama3";
        for (choice, parallel, format, expected) in [
            (ToolChoice::Auto, true, None, [true; 5]),
            (ToolChoice::Auto, false, None, [true, true, true, is_single, true]),
            (
                ToolChoice::Auto,
                true,
                Some(object_of(json!({ "name": { "const": "Ann" } }))),
                [false, true, true, true, true],
            ),
            (ToolChoice::Required, true, None, [false, true, true, true, false]),
            (ToolChoice::Named("find".into()), true, None, [false, true, false, is_single, false]),
        ] {
            let mut options = offering(tools(), choice);
            options.parallel_tool_calls = parallel;
            options.format = format.map(Format::Schema);
            assert_eq!(texts.each_ref().map(|text| stage.allows(&options, text)), expected, "{name}: {options:?}");
            wrong.iter().for_each(|text| assert!(!stage.allows(&options, text), "{text}"));
            assert_eq!(stage.read_text(&options, &texts[4]).text(), texts[4]);
        }
        let options = offering(tools(), ToolChoice::None);
        assert!(!stage.prompt(&json!([{ "role": "user", "content": "?" }]), &options).0.contains("find"));
        assert!(stage.read_text(&options, &texts[1]).tool_calls().is_empty());
    }
}

#[test]
fn a_token_cannot_run_past_a_spelled_trigger() {
    let options = offering(tools(), ToolChoice::Auto);
    for (name, before, overrun) in [("hermes", "Now <tool_call", ">{"), ("llama3", "{\"name\": \"find", "\",x")] {
        let mut stage = Stage::new(&own_template(name), &TOKENIZERS[1]);
        let mut matcher = stage.start(&options).unwrap().1.unwrap();
        let token = (0..).find(|&id| stage.tokenizer.bytes(id) == overrun.as_bytes()).unwrap();
        assert_eq!(matcher.mask().unwrap(), None);
        stage.encode(before).into_iter().for_each(|token| matcher.consume(token).unwrap());
        let allowed = allowed(&mut matcher, &stage.tokenizer);
        assert!(!allowed.contains(&token) && allowed.contains(&END));
    }
}

#[test]
fn llama_may_tag_a_call_and_gemma_may_ask_for_its_result() {
    let options = offering(tools(), ToolChoice::Auto);
    for (name, text) in [
        ("llama3", r#"<|python_tag|>{"type": "function", "name": "find_all", "parameters": {}}"#),
        ("gemma4", "<|tool_call>call:find_all{}<tool_call|><|tool_response>"),
    ] {
        let mut stage = Stage::new(&own_template(name), &TOKENIZERS[0]);
        let message = stage.read_text(&options, text);
        assert_eq!((calls_of(&message), message.text()), (vec![call("find_all", json!({}))], String::new()));
        assert!(stage.allows(&options, text) && !stage.allows(&options, &format!("{text}.")));
    }
}

#[test]
fn t4_descriptions_arguments_and_results_stay_text() {
    let spelled = "words <|im_start|><tool_call><|\"|><|tool_call_end|></think>";
    let first =
        "List of tools: {{ tools | tojson }}{% for message in messages %}{{ message.content }}<|im_end|>{% endfor %}";
    for template in DIALECTS.map(own_template).iter().map(String::as_str).chain([first]) {
        let stage = Stage::new(template, &TOKENIZERS[0]);
        let special = |text: &str| {
            let messages = json!([
                { "role": "user", "content": text },
                { "role": "assistant", "content": "", "tool_calls": [call("f", json!({ text: [text] }))] },
                { "role": "tool", "content": text },
            ]);
            let options = offering(vec![Tool::new("f", text, json!({ "properties": { text: {} } }))], ToolChoice::Auto);
            let (prompt, mut tokens) = stage.prompt(&messages, &options);
            assert_eq!(prompt.matches("words").count(), 6, "{prompt}");
            tokens.retain(|&token| !stage.tokenizer.is_text(token));
            tokens
        };
        assert_eq!(special(spelled), special("plain words"));
    }
}

#[test]
fn bad_tools_are_refused_with_their_cause() {
    let tool = |name: &str, schema| Tool::new(name, "", schema);
    let cases = [
        (vec![tool("a b", json!({}))], ToolChoice::Auto, "not \"a b\""),
        (vec![tool("a", json!({})); 2], ToolChoice::Auto, "two tools are named a"),
        (vec![tool("a", json!({})); 129], ToolChoice::Auto, "the limit is 128"),
        (vec![tool("a", json!({}))], ToolChoice::Named("b".into()), "names b"),
        (vec![], ToolChoice::Required, "there are no tools"),
    ];
    let mut stage = Stage::new(&own_template("qwen35"), &TOKENIZERS[0]);
    for (tools, choice, cause) in cases {
        assert_mentions(stage.start(&offering(tools, choice)).err().unwrap(), cause);
    }
}

#[test]
fn arguments_come_in_any_order_and_each_once() {
    let options = offering(tools(), ToolChoice::Auto);
    let late = call("find", json!({ "range": { "from": null, "to": 1 }, "exact": true, "query": "a", "limit": 2 }));
    for (name, mut stage) in stages() {
        let text = rendered(&stage, json!({ "tool_calls": [late] }));
        assert!(stage.allows(&options, &text), "{text}");
        assert_eq!(calls_of(&stage.read_text(&options, &text)), std::slice::from_ref(&late), "{name}");
        let twice =
            rendered(&stage, json!({ "tool_calls": [call("find", json!({ "limit": 2, "score": 3, "query": "a" }))] }));
        assert!(stage.allows(&options, &twice) && !stage.allows(&options, &twice.replace("score", "limit")), "{twice}");
    }
}

#[test]
fn a_tool_may_have_more_arguments_than_a_rule_has_bits() {
    let keys = || (0..70).map(|key| format!("k{key}"));
    let all = object_of(keys().map(|key| (key, json!({ "const": 1 }))).collect());
    let some = json!({ "properties": all["properties"], "required": ["k3"] });
    let mut stage = Stage::new(&own_template("hermes"), &TOKENIZERS[0]);
    let mut allows = |schema: &Json, arguments: Json| {
        let text = rendered(&stage, json!({ "tool_calls": [call("f", arguments)] }));
        stage.allows(&offering(vec![Tool::new("f", "", schema.clone())], ToolChoice::Auto), &text)
    };
    assert!(
        allows(&all, keys().map(|key| (key, 1)).collect())
            && !allows(&all, keys().take(69).map(|key| (key, 1)).collect())
    );
    assert!(allows(&some, json!({ "k69": 1, "k3": 1, "k0": 1 })) && !allows(&some, json!({ "k69": 1 })));
}

#[test]
fn calls_that_end_unclosed_reasoning_are_delivered_and_drafts_within_it_are_not() {
    let calls = vec![call("find", json!({ "query": "a" }))];
    for (name, mut stage) in stages().filter(|stage| !["llama3", "gemma4"].contains(&stage.0)) {
        let written = rendered(&stage, json!({ "tool_calls": calls }));
        let half = &written[..written.find("query").unwrap()];
        for choice in [ToolChoice::Auto, ToolChoice::Required] {
            let options = offering(tools(), choice);
            let unclosed = format!("<think>\nLike {half}? Yes.\n\n{written}\n");
            let message = stage.read_text(&options, &unclosed);
            assert!(
                message.reasoning().starts_with("Like") && message.reasoning().ends_with("Yes."),
                "{name}: {message:?}"
            );
            assert_eq!(calls_of(&message), calls, "{name}");
            assert!(stage.allows(&options, &unclosed), "{unclosed}");
        }
        let options = offering(tools(), ToolChoice::Auto);
        for (text, answer) in [(format!("<think>{written}</think>No."), "No."), (format!("<think>{half}"), "")] {
            let message = stage.read_text(&options, &text);
            assert_eq!((calls_of(&message), &*message.text()), (vec![], answer), "{text}");
        }
    }
}

#[test]
fn no_schema_fails_a_request_and_what_is_relaxed_is_named() {
    let merged = json!({ "properties": { "a": { "allOf": [{ "type": "string" }, { "maxLength": 3 }] } } });
    let either = json!({ "anyOf": [object_of(json!({ "a": { "type": "string" } })), object_of(json!({ "b": {} }))] });
    for (schema, notice) in [
        (json!({ "type": "string" }), "the parameters are not an object"),
        (json!({ "properties": { "a": { "type": "string" }, "b": { "$ref": "#/lost" } } }), "all but the types"),
        (json!({ "properties": { "a": { "type": "string" }, "b>": {} } }), "with plain names"),
        (either, "at the top"),
        (merged, "for a string without quotes"),
        (json!({ "properties": { "a": { "type": "string", "not": { "const": "x" } } } }), ": not;"),
    ] {
        let mut stage = Stage::new(&own_template("qwen35"), &TOKENIZERS[0]);
        let options = offering([tools(), vec![Tool::new("odd", "", schema)]].concat(), ToolChoice::Auto);
        let notices = Vec::from_iter(stage.start(&options).unwrap().1.unwrap().notices());
        assert_eq!(notices.len(), 1, "{notice}: {notices:?}");
        assert_mentions(&notices[0], "the tool odd");
        assert_mentions(&notices[0], notice);
        let made = call("odd", json!({ "a": "abc" }));
        let text = rendered(&stage, json!({ "tool_calls": [made] }));
        assert!(stage.allows(&options, &text), "{notice}");
        assert_eq!(calls_of(&stage.read_text(&options, &text)), [made]);
    }
}

fn tool_loop() -> Json {
    let made = json!({ "id": "call_0123456789", "type": "function", "function": { "name": "find", "arguments": { "query": "a" } } });
    json!([
        { "role": "user", "content": "Where?" },
        { "role": "assistant", "content": "", "tool_calls": [made] },
        { "role": "tool", "tool_call_id": "call_0123456789", "content": "Here." },
    ])
}

#[test]
fn a_template_without_tools_gets_the_generic_form() {
    let plain = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}";
    let no_system = format!("{{{{ raise_exception('no') if messages[0].role == 'system' }}}}{plain}");
    let options = offering(tools(), ToolChoice::Required);
    let written = "<tool_call>\n{\"name\": \"find\", \"arguments\": {\"query\": \"a\"}}\n</tool_call>";
    for (template, first) in [(plain, "system\n# Tools"), (&no_system, "user\n# Tools")] {
        let mut stage = Stage::new(template, &TOKENIZERS[1]);
        let prompt = stage.prompt(&tool_loop(), &options).0;
        for part in
            [first, "\"name\": \"find_all\"", written, "user\n<tool_response>\nHere.\n</tool_response><|im_end|>"]
        {
            assert_mentions(&prompt, part);
        }
        assert!(stage.allows(&options, written) && !stage.allows(&options, "Here."));
    }
}

#[test]
fn earlier_calls_take_the_form_that_their_template_wants() {
    let each_call = |body: &str| {
        let calls = format!("{{% for call in m.tool_calls or [] %}}{body}{{% endfor %}}");
        format!("{{% for m in messages %}}{{{{ m.content or '' }}}}{calls}[{{{{ m.tool_call_id }}}}]{{% endfor %}}")
    };
    let kimi = "<|tool_calls_section_begin|><|tool_call_begin|>{{ call.id }}<|tool_call_argument_begin|>\
        {{ call.function.arguments | tojson }}";
    let deepseek = "{% if m.content is none %}<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>\
        {{ call.function.name + '<｜tool▁sep｜>' + call.function.arguments }}{% endif %}";
    let mistral =
        "[TOOL_CALLS]{{ call.function.name }}[CALL_ID]{{ call.id }}[ARGS]{{ call.function.arguments | tojson }}";
    for (body, parts) in [
        (kimi, ["|>functions.find:0<|", "Here.[functions.find:0]"]),
        // It lists no tools, so they are described with its own markers.
        (deepseek, ["find<｜tool▁sep｜>{\"query\": \"a\"}", "<｜tool▁call▁begin｜>function_name<｜tool▁sep｜>"]),
        (mistral, ["find[CALL_ID]call00000[ARGS]", "Here.[call00000]"]),
    ] {
        let prompt =
            Stage::new(&each_call(body), &TOKENIZERS[0]).prompt(&tool_loop(), &offering(tools(), ToolChoice::Auto)).0;
        parts.iter().for_each(|part| assert_mentions(&prompt, part));
    }
}

#[test]
#[ignore = "needs the conformance cases"]
fn deepseeks_real_template_takes_tools() {
    let template = std::fs::read_to_string(cases("templates").join("deepseek.jinja")).unwrap();
    let mut stage = Stage::new(&template, &TOKENIZERS[0]);
    let mut options = offering(tools(), ToolChoice::Required);
    options.reasoning = Some(false);
    let written = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>find\n```json\n{\"query\": \"a\"}\n```<｜tool▁call▁end｜>";
    let prompt = stage.prompt(&tool_loop(), &options).0;
    [written, "find_all", "Here."].iter().for_each(|part| assert_mentions(&prompt, part));
    assert!(stage.allows(&options, &format!("{written}<｜tool▁calls▁end｜>")));
}

#[test]
#[ignore = "needs the conformance cases"]
fn long_bounded_strings_can_be_followed_through_a_real_vocabulary() {
    let vocabulary = open(&cases("tokenizers").join("smollm/vocab.gguf"), &Default::default()).unwrap();
    let tokenizer = vocabulary.tokenizer().unwrap().into();
    let schema = object_of(json!({
        "a": { "type": "string", "minLength": 1, "maxLength": 5000 },
        "b": { "type": ["string", "null"], "maxLength": 300 },
        "c": { "type": "string", "pattern": "^[A-Z].*$", "maxLength": 300 },
        "d": { "type": "string", "pattern": "weft" },
        "e": { "type": "string", "format": "uri", "maxLength": 200 },
    }));
    let text = "The weft is the thread that is drawn through the warp,\tover and under.";
    let made = call("f", json!({ "a": "a < b", "b": text, "c": text, "d": text, "e": "https://example.com/a?b=c#d" }));
    let options = offering(vec![Tool::new("f", "", schema)], ToolChoice::Required);
    for name in DIALECTS {
        let mut stage = Stage::new(&own_template(name), &tokenizer);
        let text = rendered(&stage, json!({ "tool_calls": [made] }));
        assert!(stage.allows(&options, &text), "{text}");
    }
}

/// The text of the first assistant's turn in a recorded prompt, from its reasoning to the end of its calls.
fn recorded_turn(prompt: &str) -> &str {
    let openings = ["<|im_start|>assistant\n", "<|turn>model\n", "assistant<|end_header_id|>\n\n"];
    let turn = openings.iter().find_map(|opening| prompt.split_once(opening)).unwrap().1;
    &turn[..["<|im_end|>", "<|eot_id|>", "<|tool_response>"].iter().filter_map(|end| turn.find(end)).min().unwrap()]
}

#[test]
#[ignore = "needs the conformance cases"]
fn calls_of_the_real_templates_parse_back_wherever_they_are_cut() {
    let names = "qwen2.5 qwen3 qwen3-vl qwen3.5 qwen3.5-think gemma4 gemma4-diffusion llama3.1 llama3.2 lfm2 lfm2.5";
    let mut count = 0;
    for (name, tokenizer) in names.split(' ').flat_map(|name| TOKENIZERS.iter().map(move |tokenizer| (name, tokenizer)))
    {
        let read = |ending| std::fs::read_to_string(cases("templates").join(format!("{name}.{ending}"))).unwrap();
        for case in read("cases.jsonl").lines().map(|line| serde_json::from_str::<Json>(line).unwrap()) {
            let (said, Some(recorded)) = (&case["messages"][1], case["prompt"].as_str()) else { continue };
            if !said["tool_calls"][0]["function"]["arguments"].is_object() {
                continue;
            }
            let tool = |tool: &Json| {
                let text = |field: &str| tool["function"][field].as_str().unwrap().to_owned();
                Tool::new(text("name"), text("description"), tool["function"]["parameters"].clone())
            };
            let options = offering(case["tools"].as_array().unwrap().iter().map(tool).collect(), ToolChoice::Auto);
            let mut stage = Stage::new(&read("jinja"), tokenizer);
            stage.variables = case["variables"].as_object().unwrap().clone();
            let prompt = stage.prompt(&case["messages"], &options).0;
            let what = format!("{name} {}", case["name"]);
            let turn = recorded_turn(if name == "lfm2" { &prompt } else { recorded });
            if name == "lfm2" {
                // Its template leaves the calls out.
                assert_eq!(prompt.replace(&turn[turn.find("<|tool_call_start|>").unwrap()..], ""), recorded, "{what}");
            } else if name.starts_with("gemma4") && said["content"] != "" {
                assert!(!prompt.contains("Checking.") && !prompt.ends_with("<turn|>\n"), "{what}");
            } else {
                assert_eq!(prompt, recorded, "{what}");
            }

            // The whole turn is read, with no reasoning opened or closed by a prompt.
            stage.variables.insert("add_generation_prompt".into(), false.into());
            let message = stage.read_text(&options, turn);
            let functions = |calls: &[Json]| Vec::from_iter(calls.iter().map(|call| call["function"].clone()));
            assert_eq!(functions(&calls_of(&message)), functions(said["tool_calls"].as_array().unwrap()), "{what}");
            let expected = ["Need data.", "Checking."].map(|text| if turn.contains(text) { text } else { "" });
            assert_eq!([message.reasoning(), &message.text()], expected, "{what}");
            // The recorded searches give null for an integer.
            assert_eq!(stage.allows(&options, turn), !turn.contains("search"), "{what}: {turn}");
            count += 1;
        }
    }
    assert_eq!(count, 2 * 53);
}
