//! Answers that are held to a schema, a pattern or a grammar.

use crate::answers::*;
use crate::support::*;
use serde_json::{Value as Json, json};
use weft_llm::{ErrorKind, Format, GenerateOptions, Piece};

const PLAIN: &str = "{{ messages[0].content }}";

fn held_to(format: Format) -> GenerateOptions {
    let mut options = GenerateOptions::default();
    options.format = Some(format);
    options
}

fn plain() -> Stage {
    Stage::new(PLAIN, &TOKENIZERS[1])
}

#[track_caller]
fn assert_language(format: Format, inside: &[&str], outside: &[&str]) {
    let mut stage = plain();
    let options = held_to(format);
    inside.iter().for_each(|text| assert!(stage.allows(&options, text), "{text:?} is refused"));
    outside.iter().for_each(|text| assert!(!stage.allows(&options, text), "{text:?} is allowed"));
}

#[test]
fn every_walk_through_a_schema_ends_in_json_that_fits_it() {
    let mut stage = plain();
    for schema in schemas() {
        for seed in 0..10 {
            assert_fits(&stage.wander(&held_to(Format::Schema(schema.clone())), seed).text(), &schema);
        }
    }
}

#[test]
fn t10_white_space_is_fixed_and_unlisted_properties_are_left_out() {
    assert_language(
        Format::Json,
        &["{}", r#"{"a": [1, {"b": null}], "é": "\n"}"#],
        &["[]", " {}", "{} ", "{ }", "{\"a\":  1}", "{"],
    );
    let mut schema = object_of(json!({ "a": { "type": "integer" } }));
    assert_language(Format::Schema(schema.clone()), &[r#"{"a": 1}"#], &[r#"{"a": 1, "b": 2}"#, "{\"a\":\n1}"]);
    schema["additionalProperties"] = true.into();
    assert_language(Format::Schema(schema), &[r#"{"a": 1, "b": 2}"#], &["{}"]);
    // Closing either part would leave nothing that fits both.
    let parts = ["a", "b"].map(|key| object_of(json!({ key: { "const": 1 } })));
    assert_language(Format::Schema(json!({ "allOf": parts })), &[r#"{"a": 1, "b": 1}"#], &[r#"{"a": 1}"#]);
}

#[test]
fn a_pattern_matches_the_whole_text() {
    assert_language(
        Format::Regex(r" ?\d{2}/(é|no)".into()),
        &["12/é", " 34/no"],
        &["12/", "12/é!", "x12/no", "١٢/no", ""],
    );
    assert_language(Format::Regex("^(a\n)*$".into()), &["", "a\na\n"], &["a"]);
}

#[test]
fn lark_and_gbnf_describe_the_same_sums() {
    let lark = "start: sum\nsum: term (\"+\" term)*\nterm: /[0-9]{1,3}/ | \"(\" sum \")\" | \"π\"";
    let gbnf = "# Sums.\nroot ::= sum\nsum ::= term (\n  \"+\" term\n)*\nterm ::= a-number | \"(\" sum \")\" | \"\\u03c0\"\na-number ::= [0-9]{1, 3}";
    for grammar in [lark, gbnf] {
        assert_language(Format::Grammar(grammar.into()), &["1", "(12+(π))+345"], &["1+", "(1", "1234", ""]);
    }
    // A greedy lexer would take "ab" and find no "bc".
    let gbnf = r#"root ::= ("a" | "ab") "bc" ( | [^a-z\]-] .)"#;
    assert_language(Format::Grammar(gbnf.into()), &["abc", "abbc", "abc1\n"], &["abc]x", "abc-x", "abcdx"]);
}

#[test]
fn gbnf_has_no_lexer_that_could_lose_a_text() {
    let sums = "root ::= (sum \"\\n\")+\nsum ::= part (\"+\" part)*\npart ::= digits | \"(\" sum \")\"\n\
                digits ::= [0-9]+ blank\nblank ::= [ \\n]*";
    assert_language(Format::Grammar(sums.into()), &["1+2\n", "1 \n+(2)\n3\n\n"], &["1+2", "1+\n"]);
    let nested = r#"root ::= "(" root ")" | [a-z]* "ab" | "a" "(" "!""#;
    assert_language(Format::Grammar(nested.into()), &["(cabab)", "ab", "(a(!)"], &["(aba)", "a("]);
    let recursive = "root ::= left right\nleft ::= left \"é\" | \nright ::= [^a-z] right | empty empty\nempty ::= ";
    assert_language(Format::Grammar(recursive.into()), &["", "éé🌦1", "1é"], &["éa"]);
}

#[test]
fn gbnf_names_tokens_and_may_hold_the_reasoning() {
    let mut stage = Stage::new(&own_template("hermes"), &TOKENIZERS[0]);
    let options = held_to(Format::Grammar(r#"root ::= <think> !</think>* </think> ("yes" | "no")"#.into()));
    let text = "<think>Hm <tool_call>.</think>yes";
    assert!(stage.allows(&options, text) && !stage.allows(&options, "yes") && !stage.allows(&options, "<think>Hm."));
    let message = stage.read_text(&options, text);
    assert_eq!((message.reasoning(), &*message.text()), ("Hm <tool_call>.", "yes"));

    let [a, b] = ["a", "b"].map(|text| stage.encode(text)[0]);
    let options = held_to(Format::Grammar(format!("root ::= <[{a}-{b}]> !<[{a}]> | \"a?\" \"!\"")));
    assert_eq!(
        ["ab", "ba", "cb", "a?", "a?!"].map(|text| stage.allows(&options, text)),
        [true, false, false, true, true]
    );
}

/// Each is as zod, pydantic or OpenAPI writes it, with a value that fits and one that does not.
fn generated_schemas() -> Vec<(Json, &'static str, &'static str)> {
    let keyed = |names: Json| json!({ "type": "object", "propertyNames": names, "additionalProperties": { "type": "integer" } });
    let mut colours = keyed(json!({ "$ref": "#/$defs/Colour" }));
    colours["$defs"] = json!({ "Colour": { "enum": ["red", "blue"], "title": "Colour", "type": "string" } });
    let pet = json!({ "type": "string", "format": "password", "maxLength": 3, "example": "a", "xml": { "name": "a" } });
    vec![
        (json!({ "type": "string", "format": "starts_with", "pattern": "^ab.*" }), r#""abc""#, r#""cab""#),
        (json!({ "type": "integer", "format": "int32", "minimum": 0, "exclusiveMinimum": true }), "1", "0"),
        (json!({ "type": "string", "enum": ["a"], "nullable": true }), "null", r#""b""#),
        (
            json!({ "$ref": "#/components/schemas/Pet", "nullable": true, "components": { "schemas": { "Pet": pet } } }),
            "null",
            r#""abcd""#,
        ),
        (json!({ "anyOf": [{ "not": {} }, { "type": "boolean" }] }), "true", "1"),
        (json!({ "properties": { "a": { "not": {} }, "b": {} } }), r#"{"b": 1}"#, r#"{"a": 1}"#),
        (keyed(json!({ "type": "string", "pattern": "^x" })), r#"{"xy": 1}"#, r#"{"y": 1}"#),
        (colours, r#"{"blue": 1}"#, r#"{"green": 1}"#),
    ]
}

#[test]
fn what_generators_write_is_enforced_without_a_notice() {
    for (schema, inside, outside) in generated_schemas() {
        let matcher = plain().start(&held_to(Format::Schema(schema.clone()))).unwrap().1.unwrap();
        assert_eq!(Vec::from_iter(matcher.notices()), [""; 0], "{schema}");
        assert_language(Format::Schema(schema), &[inside], &[outside]);
    }
}

#[test]
fn what_cannot_be_enforced_is_named_and_strict_checks_the_finished_value() {
    let string = |pattern: &str| json!({ "type": "string", "pattern": pattern });
    let conditional =
        json!({ "type": "integer", "if": { "minimum": 5 }, "then": { "multipleOf": 2 }, "else": { "const": 1 } });
    let merged =
        json!({ "allOf": [{ "properties": { "a": {} } }, { "type": "object" }], "unevaluatedProperties": false });
    for (schema, notice, inside, outside) in [
        (json!({ "type": "array", "uniqueItems": true }), "uniqueItems", "[1, 2]", "[1, 1.0]"),
        (string(r"^(?!\.)[a-z.]+$"), "look-around", r#""a.""#, r#"".a""#),
        (string(r"\bweft\b"), "\\b", r#""a weft.""#, r#""wefts""#),
        (string(r"^(.)\1$"), "back-reference", r#""aa""#, r#""ab""#),
        (string(r"^\cJ[^]$"), "pattern", r#""\nb""#, r#""ab""#),
        (
            json!({ "type": "integer", "minimum": i64::MIN, "maximum": i64::MAX }),
            "beyond 2^53",
            "9223372036854775807",
            "9223372036854775808",
        ),
        (json!({ "type": "number", "maximum": 3.4028234663852886e38 }), "beyond 2^53", "1.5", "1e39"),
        (
            json!({ "type": "object", "propertyNames": { "maxLength": 1 } }),
            "propertyNames",
            r#"{"a": 1}"#,
            r#"{"ab": 1}"#,
        ),
        (json!({ "not": { "type": "null" }, "x-guidance": { "lenient": true } }), "not", "1", "null"),
        (json!({ "oneOf": [{ "type": "integer" }, { "type": "number" }] }), "oneOf", "1.5", "1"),
        (json!({ "type": "array", "contains": { "const": 1 } }), "contains", "[2, 1]", "[2]"),
        (json!({ "dependentRequired": { "a": ["b"] } }), "dependentRequired", r#"{"b": 1}"#, r#"{"a": 1}"#),
        (conditional, "else, if, then", "6", "7"),
        (merged, "unevaluatedProperties", r#"{"a": 1}"#, r#"{"b": 1}"#),
    ] {
        assert_language(Format::Schema(schema.clone()), &[inside, outside], &[]);
        let mut options = held_to(Format::Schema(schema));
        for (strict, text, fits) in [(false, outside, true), (true, inside, true), (true, outside, false)] {
            options.strict = strict;
            let mut matcher = plain().start(&options).unwrap().1.unwrap();
            assert_mentions(String::from_iter(matcher.notices()), notice);
            matcher.record(&Piece::Text(text.into()));
            let failure = matcher.check_finished().err().map(|error| error.kind());
            assert_eq!(failure, (!fits).then_some(ErrorKind::InvalidOutput), "{notice}: {text}");
        }
    }
}

#[test]
fn a_thousand_optional_properties_can_be_followed() {
    let wide = Json::from_iter((0..1000).map(|key| (format!("k{key}"), json!({ "type": "integer" }))));
    assert_language(Format::Schema(json!({ "type": "object", "properties": wide })), &[r#"{"k0": 1, "k999": 2}"#], &[]);
}

#[test]
fn special_tokens_are_never_text_and_the_end_comes_only_at_the_end() {
    let mut stage = Stage::new(PLAIN, &TOKENIZERS[0]);
    let mut options = held_to(Format::Regex("(?s).{1,20}".into()));
    options.reasoning = Some(false);
    let mut matcher = stage.start(&options).unwrap().1.unwrap();
    let special = stage.encode("<|im_start|><think></think><tool_call><|python_tag|><|im_end|>");
    assert_eq!(special.len(), 6);
    for expected in [vec![], vec![END]] {
        let allowed = allowed(&mut matcher, &stage.tokenizer);
        assert_eq!(Vec::from_iter(special.iter().copied().filter(|token| allowed.contains(token))), expected);
        matcher.consume(stage.encode("<")[0]).unwrap();
    }
    assert_mentions(matcher.consume(special[3]).unwrap_err(), "broke the answer's grammar");
}

#[test]
fn text_that_has_no_choice_is_forced() {
    let mut stage = plain();
    let schema = object_of(json!({ "the weft": { "type": "boolean" }, "and the warp": { "const": 7 } }));
    let mut matcher = stage.start(&held_to(Format::Schema(schema))).unwrap().1.unwrap();
    let mut tokens = Vec::new();
    let mut drawn = 0;
    loop {
        tokens.extend(matcher.take_forced().unwrap());
        let allowed = allowed(&mut matcher, &stage.tokenizer);
        if allowed == [END] {
            break;
        }
        let token = *allowed.iter().rfind(|&&token| !stage.tokenizer.bytes(token).contains(&b'f')).unwrap();
        matcher.consume(token).unwrap();
        tokens.push(token);
        drawn += 1;
    }
    assert_eq!(stage.tokenizer.decode(&tokens).unwrap(), r#"{"the weft": true, "and the warp": 7}"#);
    assert!(drawn <= 2, "{drawn} of {} were drawn", tokens.len());
}

#[test]
fn t10_a_wrong_format_is_refused_with_its_cause() {
    let nested = (0..70).fold(json!({}), |inner, _| json!({ "items": inner }));
    let wide = Json::from_iter((0..1001).map(|key| (key.to_string(), json!({}))));
    let schemas = [
        (json!({ "type": "strnig" }), "strnig"),
        (json!({ "$ref": "other.json" }), "a $ref must start with #/"),
        (json!({ "$ref": "#/$defs/lost" }), "$defs"),
        (json!({ "$ref": "#" }), "no text fits"),
        (json!({ "type": "integer", "minimum": 2, "maximum": 1 }), "Unsatisfiable"),
        (json!("string"), "must be an object"),
        (nested, "more than 64 deep"),
        (json!({ "properties": wide }), "1001 properties, and the limit is 1000"),
        (json!({ "description": "x".repeat(300_000) }), "the limit is 262144"),
    ];
    let others = [
        (Format::Regex("(a".into()), "unclosed group"),
        (Format::Regex("a(?=b)".into()), "look-around"),
        (Format::Regex("a\\".into()), "ends with a backslash"),
        (Format::Regex(String::new()), "it is empty"),
        (Format::Regex("a".repeat(200_000)), "the limit is 131072"),
        (Format::Grammar("start: missing".into()), "missing"),
        (Format::Grammar("start: start \"a\"".into()), "no text fits"),
        (Format::Grammar("root ::= missing".into()), "no rule named missing"),
        (Format::Grammar("other ::= \"a\"".into()), "no rule named root"),
        (Format::Grammar("root ::= \"a\"\n  \"b".into()), "not closed at line 2"),
        (Format::Grammar("root ::= root \"a\"".into()), "no text fits"),
        (Format::Grammar("root ::= <nothing>".into()), "<nothing> is not one token"),
        (Format::Grammar("root ::= (\"a\"{9999}){9999}".into()), "too large"),
    ];
    let mut stage = plain();
    for (format, cause) in schemas.map(|(schema, cause)| (Format::Schema(schema), cause)).into_iter().chain(others) {
        let error = stage.start(&held_to(format)).err().unwrap_or_else(|| panic!("not refused: {cause}"));
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_mentions(error, cause);
    }
    assert!(stage.allows(&held_to(Format::Schema(json!({ "type": "array", "uniqueItems": false }))), "[1, 1]"));
}

#[test]
fn the_longest_chains_within_the_limits_do_not_overflow_the_stack() {
    let chain = String::from_iter((0..7000).map(|rule| format!("r{rule}:\"a\" r{}\n", rule + 1)));
    assert!(!plain().allows(&held_to(Format::Grammar(format!("start: r0\n{chain}r7000: \"b\""))), "b"));
    let wide = Json::from_iter((0..1000).map(|key| (format!("k{key}"), json!({ "type": "null" }))));
    assert!(!plain().allows(&held_to(Format::Schema(object_of(wide))), "{}"));
}

#[test]
fn reasoning_comes_apart_and_stop_strings_wait_for_the_answer() {
    let mut options = GenerateOptions::default();
    options.stop = vec!["STOP".into()];
    let cases = [
        ("hermes", None, "<think>\nSTOP é\n\n</think>\n\n It is.\nSTOP no", "STOP é", " It is.\n"),
        ("hermes", None, "\n<think>\n\n</think>\n\nIt is.", "", "It is."),
        ("hermes", None, " <thin It is. <think>x</think>", "", " <thin It is. <think>x</think>"),
        ("hermes", Some(true), "So</thing> on</think>It is.", "So</thing> on", "It is."),
        ("hermes", Some(true), "Cut short </thi", "Cut short </thi", ""),
        ("hermes", Some(false), "<think>It is.", "", "<think>It is."),
        ("gemma4", None, "<|channel>thought\nSo.\n<channel|>It is.", "So.", "It is."),
    ];
    for (tokenizer, (template, reasoning, text, thought, answer)) in
        TOKENIZERS.iter().flat_map(|t| cases.map(|case| (t, case)))
    {
        options.reasoning = reasoning;
        let message = Stage::new(&own_template(template), tokenizer).read_text(&options, text);
        assert_eq!((message.reasoning(), &*message.text()), (thought, answer), "{text:?}");
    }
}

#[test]
fn a_marker_that_is_only_spelled_does_not_end_the_reasoning() {
    let mut stage = Stage::new(&own_template("hermes"), &TOKENIZERS[0]);
    let mut options = GenerateOptions::default();
    options.reasoning = Some(true);
    let tokens = [stage.tokenizer.encode_text("It says </think> there."), stage.encode("</think>Yes")].concat();
    let message = stage.read(&options, &tokens);
    assert_eq!((message.reasoning(), &*message.text()), ("It says </think> there.", "Yes"));
}

#[test]
fn reasoning_is_switched_off_even_where_the_template_has_no_switch() {
    let stage = Stage::new("{{ messages[0].content }}<think>\n", &TOKENIZERS[0]);
    let mut options = GenerateOptions::default();
    let messages = json!([{ "role": "user", "content": "?" }]);
    assert_eq!(stage.prompt(&messages, &options).0, "?<think>");
    options.reasoning = Some(false);
    assert_eq!(stage.prompt(&messages, &options).0, "?<think>\n</think>\n\n");
}

#[test]
fn a_format_applies_after_the_reasoning() {
    for tokenizer in &*TOKENIZERS {
        let mut stage = Stage::new(&own_template("hermes"), tokenizer);
        let mut options = held_to(Format::Regex("\n?(yes|no)".into()));
        for (reasoning, inside, outside) in [
            (None, ["no", "<think>\nHm.\n</think>\n\nyes"], ["Hm.", "<think>Hm."]),
            (Some(true), ["Hm.</think>\n\nyes", "</think>\n\n\nno"], ["yes", "Hm.</think>x"]),
            (Some(false), ["no", "\nyes"], ["<think></think>\n\nyes", "\n\nno"]),
        ] {
            options.reasoning = reasoning;
            inside.iter().for_each(|text| assert!(stage.allows(&options, text), "{text:?}"));
            outside.iter().for_each(|text| assert!(!stage.allows(&options, text), "{text:?}"));
            for seed in 0..10 {
                let text = stage.wander(&options, seed).text();
                assert!(["yes", "no", "\nyes", "\nno"].contains(&&*text), "{text:?}");
            }
        }
    }
}
