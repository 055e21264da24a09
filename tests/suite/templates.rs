//! Chat templates: Python's results, the bounds on their work, and what a message can become.

use crate::support::*;
use crate::tokenizers::variant;
use serde_json::{Value as Json, json};
use weft_llm::internals::jinja::{Dialect, Program, Variable};
use weft_llm::internals::text::{ChatTemplate, Specials};
use weft_llm::{Backend, ErrorKind, Message, Result};

fn render(source: &str, messages: Json) -> Result<String> {
    ChatTemplate::new(source)?.render(messages, Json::Null, Default::default())
}

#[test]
fn constructs_print_what_they_do_in_transformers() {
    let recorded = read_json(fixture("templates").join("cases.json"));
    let variables = recorded["variables"].as_object().unwrap();
    let mut wrong = Vec::new();
    for case in recorded["cases"].as_array().unwrap() {
        let source = case["source"].as_str().unwrap();
        let printed = ChatTemplate::new(source)
            .and_then(|one| one.render(variables["messages"].clone(), Json::Null, variables.clone()));
        if printed.as_deref().ok() != case["printed"].as_str() {
            wrong.push(format!("{source}\n  gave {printed:?}\n  not {:?}", case["printed"].as_str()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_list_in_a_namespace_serves_as_a_queue() {
    let source = "{% set q = namespace(ids=[]) %}{% for id in 'abc' %}{% set _ = q.ids.append(id) %}{% endfor %}\
                  {{ q.ids.pop(0) | upper }}{{ q.ids.pop() }}{{ q.ids }}";
    assert_eq!(render(source, json!([])).unwrap(), "Ac['b']");
    assert_mentions(render(&format!("{source}{{{{ q.ids.pop(1) }}}}"), json!([])).unwrap_err(), "no item 1");
}

#[test]
fn an_error_names_its_line_and_its_cause() {
    for (source, cause) in [
        ("a\n\n{{ messages.first.role }}", "line 3: first is undefined"),
        ("\n{% if 1 %}\n{{ 1 + }}", "line 3: syntax error: expected an expression, not }}"),
        ("{% for a in messages %}", "expected endfor"),
        ("{{ 1 | wobble }}", "wobble"),
        ("{{ messages.append(1) }}", "append"),
    ] {
        assert_mentions(render(source, json!([])).unwrap_err(), cause);
    }
}

#[test]
fn a_template_past_a_bound_is_an_error_within_the_stack_of_wasm() {
    let repeat = |start: &str, step: &str| {
        format!(
            "{{% set ns = namespace(x={start}) %}}{{% for i in range(9999) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
        )
    };
    let shared = repeat("[]", "[ns.x, ns.x] if i < 100 else ns.x");
    let cases = [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}".into(), "instructions"),
        (repeat("'x' * 10**6", "ns.x | upper"), "instructions"),
        (shared.clone() + "{{ ns.x == ns.x }}", "instructions"),
        (shared + "{{ ns.x | tojson }}", "instructions"),
        (repeat("'x'", "ns.x ~ ns.x"), "memory"),
        (repeat("'xx'", "ns.x.replace('x', ns.x)"), "memory"),
        ("{% set x = 'x' * 10**5 %}{% for a in range(99999) %}{{ x }}{% endfor %}".into(), "memory"),
        ("{{ 'x' * 10**10 }}".into(), "memory"),
        ("{{ '%9999999999s' % 1 }}".into(), "memory"),
        ("{{ [[1]] | tojson(indent=10**10) }}".into(), "memory"),
        (repeat("[1]", "ns.x + ns.x"), "items"),
        ("{{ [1] * 10**10 }}".into(), "items"),
        ("{{ range(10**10) }}".into(), "items"),
        ("{{ 9 ** 99999999 }}".into(), "64 bits"),
        (repeat("[]", "[ns.x]"), "nested"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "nested"),
        ("{% macro f(a=f()) %}{% endmacro %}{{ f() }}".into(), "nested"),
        ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}".into(), "nested"),
        (format!("{{{{ 'a' | map({}'upper') }}}}", "'map', ".repeat(9999)), "failed"),
        (format!("{{{{ {} }}}}", "(".repeat(99999)), "nested"),
        (format!("{{{{ {}1 }}}}", "not -".repeat(9) + &"-".repeat(99999)), "failed"),
        ("{% if 1 %}".repeat(9999), "nested"),
        ("x".repeat((1 << 20) + 1), "limit"),
    ];
    let run = || {
        for (source, cause) in &cases {
            let error = render(source, json!([])).map(drop).expect_err(source);
            assert!(error.kind() == ErrorKind::Template && error.to_string().contains(cause), "{source:.200}: {error}");
        }
    };
    std::thread::scope(|scope| drop(std::thread::Builder::new().stack_size(1 << 20).spawn_scoped(scope, run).unwrap()));
}

#[test]
fn long_chains_and_long_chats_are_within_the_bounds() {
    let chains = format!(
        "{{{{ 'a'{} }}}}{{% if 0 %}}{}{{% endif %}}",
        " ~ 'a' | trim".repeat(20_000),
        "{% elif 0 %}".repeat(20_000)
    );
    assert_eq!(render(&chains, json!([])).unwrap().len(), 20_001);
    // It copies the prompt so far for each message, as some real templates do.
    let gathering = "{% set ns = namespace(out='') %}{% for m in messages %}{% set ns.out = ns.out + m.content + '.' %}\
        {% endfor %}{{ ns.out }}";
    let messages = vec![json!({ "role": "user", "content": "x".repeat(999) }); 1000];
    assert_eq!(render(gathering, messages.into()).unwrap().len(), 1_000_000);
}

#[test]
fn a_users_or_tools_text_stays_text_whatever_the_template_does_with_it() {
    let tokenizer = &variant("gpt-2").tokenizer;
    let tags = ["<s>", "</s>", "<think>"].map(|tag| tokenizer.encode(tag, Specials::Parsed)[0]);
    let cases = [
        ("{{ a }}", "<s><think>", ""),
        ("<{{ a }}", "/s>", ""),
        ("{{ a }}>", "<think", ""),
        ("{{ a | trim }}{{ b | trim }}", "<thi ", " nk>"),
        ("{{ a | lower }}", "<S>", ""),
        ("{{ a.replace('-', '') }}", "<-s>", ""),
        ("{{ a.split('|') | join }}", "<|s>", ""),
        ("{{ a[::-1] }}", ">s<", ""),
        ("{{ messages | tojson }}{{ messages }}", "<s>", "<think>"),
        ("{{ '<%s>' % a }}{{ '<{}>'.format(b) }}", "s", "think"),
        ("{% macro m(x) %}{% for c in x %}{{ c }}{% endfor %}{% endmacro %}{{ m(a) | indent }}", "<s>", ""),
    ];
    for (body, first, second) in cases {
        let source =
            format!("{{% set a, b = messages | map(attribute='content') %}}</s>{body}</{{{{ messages[0].role[1] }}}}>");
        let messages = json!([{ "role": "user", "content": first }, { "role": "tool", "content": second }]);
        let prompt =
            ChatTemplate::new(&source).unwrap().render_attributed(messages, Json::Null, Default::default()).unwrap();
        let tags_in = |ids: Vec<u32>| Vec::from_iter(ids.into_iter().filter(|id| tags.contains(id)));
        assert_eq!(tags_in(tokenizer.encode_attributed(&prompt)), [tags[1]; 2], "{body}");
        assert!(tags_in(tokenizer.encode(prompt.as_str(), Specials::Parsed)).len() > 2, "{body}");
    }
}

#[test]
fn an_answer_keeps_the_markers_that_the_model_wrote_but_gains_no_control_token() {
    let mut container = container("qwen3");
    container.metadata.set("tokenizer.chat_template", "{{ messages[0].content }}<|im_end|>");
    let mut model = load_container(container, &on(Backend::Cpu)).unwrap();
    let text = "<think><|im_end|>";
    let [think, end] = ["<think>", "<|im_end|>"].map(|tag| model.tokenize(tag).unwrap()[0]);
    for (message, thinks) in
        [(Message::assistant(text), 1), (Message::system(text), 1), (Message::user(text), 0), (Message::tool(text), 0)]
    {
        let mut answer = model.chat(std::slice::from_ref(&message), &endless(1)).unwrap();
        block_on(answer.text()).unwrap();
        let length = answer.usage().prompt_tokens as usize;
        let count = |id| model.tokens()[..length].iter().filter(|&&token| token == id).count();
        assert_eq!((count(think), count(end)), (thinks, 1), "{message:?}");
    }
}

#[test]
fn code_templates_have_line_statements_and_includes_and_no_undefined_values() {
    let files = [
        ("library", "unseen\n#macro twice(x)\n{{ x }}{{ x }}\n{%- endmacro %}\n"),
        ("part", "  #for i in range(count)\n  {{ twice(i) }} # {% if i %}b{% endif %}\n  #endfor\n"),
        ("main", "#from \"library\" import twice\n#include \"pa\" ~ \"rt\"\n{{ absent is defined }}\n"),
    ];
    let program = Program::new(Dialect::Code, &files).unwrap();
    let rendered = program.render("main", &[Variable::plain(("count", &json!(2)))]).unwrap();
    assert_eq!(rendered.as_str(), "  00 # \n  11 # b\nFalse\n");
    assert_mentions(program.render("main", &[]).unwrap_err(), "part: count is undefined");
}
