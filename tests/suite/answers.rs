//! Plays a model's part against a request's reader and matcher, with no weights.

use crate::support::*;
use serde_json::{Value as Json, json};
use std::sync::{Arc, LazyLock};
use weft_llm::internals::format::Metadata;
use weft_llm::internals::text::{ChatTemplate, Conversation, Grammars, Matcher, Reply, Request, Specials, Tokenizer};
use weft_llm::{GenerateOptions, Message, Result};

pub const END: u32 = 2;
const MARKERS: &str =
    "</think> <tool_call> </tool_call> <|tool_call> <tool_call|> <|\"|> <|tool_response> <|channel> <channel|>";
const CONTROLS: &str = "<|python_tag|> <|tool_call_start|> <|tool_call_end|>";
const OTHER_MARKERS: &str = "<arg_key> </arg_key> <arg_value> </arg_value> <｜tool▁calls▁begin｜> <｜tool▁call▁begin｜> \
    <｜tool▁sep｜> <｜tool▁call▁end｜> <｜tool▁calls▁end｜> <|tool_calls_section_begin|> <|tool_call_begin|> \
    <|tool_call_argument_begin|> <|tool_calls_section_end|>";
const OTHER_CONTROLS: &str = "｜DSML｜ [TOOL_CALLS] [CALL_ID] [ARGS]";
/// Words that run past the end of a marker, or of a string.
const OVERRUNS: &str = ">{ >x \",x \"} '), |>,";

/// The seeded models' tokenizer, with more tokens.
pub fn with_tokens(metadata: &mut Metadata, added: &[(&str, i64)]) {
    let mut tokens = metadata.texts("tokenizer.ggml.tokens").unwrap().unwrap().to_vec();
    let mut types = metadata.ints("tokenizer.ggml.token_type").unwrap().unwrap().to_vec();
    let added = added.iter().flat_map(|(list, kind)| list.split(' ').map(move |token| (token, *kind)));
    // `<think>` is the last that is in use.
    let first = tokens.iter().position(|token| token == "<think>").unwrap() + 1;
    for (id, (token, kind)) in (first..).zip(added) {
        tokens.resize(tokens.len().max(id + 1), String::new());
        types.resize(tokens.len(), 0);
        tokens[id] = token.into();
        types[id] = kind;
    }
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", types);
}

/// With a token for each marker, and with none, so that a marker can be cut anywhere.
pub static TOKENIZERS: LazyLock<[Arc<Tokenizer>; 2]> = LazyLock::new(|| {
    [true, false].map(|has_markers| {
        let mut metadata = container("qwen3").metadata;
        let added = [(OVERRUNS, 1), (MARKERS, 4), (CONTROLS, 3), (OTHER_MARKERS, 4), (OTHER_CONTROLS, 3)];
        with_tokens(&mut metadata, &added[..if has_markers { 5 } else { 1 }]);
        Arc::new(Tokenizer::new(&metadata).unwrap())
    })
});

pub fn own_template(name: &str) -> String {
    std::fs::read_to_string(fixture("tools").join(format!("{name}.jinja"))).unwrap()
}

pub struct Stage {
    pub template: ChatTemplate,
    pub tokenizer: Arc<Tokenizer>,
    pub variables: serde_json::Map<String, Json>,
    grammars: Grammars,
}

impl Stage {
    pub fn new(template: &str, tokenizer: &Arc<Tokenizer>) -> Self {
        let template = ChatTemplate::new(template).unwrap();
        let tokenizer = tokenizer.clone();
        Self { template, tokenizer, variables: Default::default(), grammars: Grammars::default() }
    }

    pub fn prompt(&self, messages: &Json, options: &GenerateOptions) -> (String, Vec<u32>) {
        let conversation = Conversation::new(&self.template, &self.tokenizer, request(options, &self.variables), true);
        let prompt = conversation.unwrap().prompt(messages.as_array().unwrap().clone()).unwrap();
        (prompt.as_str().into(), self.tokenizer.encode_attributed(&prompt))
    }

    pub fn start(&mut self, options: &GenerateOptions) -> Result<(Reply, Option<Matcher>)> {
        let conversation =
            Conversation::new(&self.template, &self.tokenizer, request(options, &self.variables), false)?;
        let prompt = conversation.prompt(vec![json!({ "role": "user", "content": "?" })])?;
        conversation.answer(&prompt, None, &mut self.grammars)
    }

    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.tokenizer.encode(text, Specials::Parsed)
    }

    /// One token for each byte, and for each marker that has a token.
    pub fn spell(&self, text: &str) -> Vec<u32> {
        let tokenizer = &*self.tokenizer;
        let of_byte = |byte: &u8| (0..tokenizer.size()).find(|&id| tokenizer.bytes(id) == [*byte]).unwrap();
        let of_token =
            |id| if tokenizer.is_text(id) { tokenizer.bytes(id).iter().map(of_byte).collect() } else { vec![id] };
        self.encode(text).into_iter().flat_map(of_token).collect()
    }

    pub fn read(&mut self, options: &GenerateOptions, tokens: &[u32]) -> Message {
        let (mut reply, matcher) = self.start(options).unwrap();
        let mut message = Message::assistant("");
        for &token in tokens {
            reply.push(&self.tokenizer, token);
            reply.take().into_iter().for_each(|piece| message.push(piece));
        }
        if let Some(mut matcher) = matcher
            && tokens.iter().all(|&token| matcher.consume(token).is_ok())
            && let Some(start) = matcher.calls_in_reasoning().unwrap()
        {
            reply.start_calls(start);
        }
        reply.finish();
        reply.take().into_iter().for_each(|piece| message.push(piece));
        assert_eq!(reply.called_tools(), !message.tool_calls().is_empty());
        message
    }

    /// The same message comes of whole tokens, and of a cut at every byte.
    #[track_caller]
    pub fn read_text(&mut self, options: &GenerateOptions, text: &str) -> Message {
        let whole = self.read(options, &self.encode(text));
        assert_eq!(self.read(options, &self.spell(text)), whole, "{text}");
        whole
    }

    /// Whether a model could write exactly this, drawing the longest token that is allowed.
    pub fn allows(&mut self, options: &GenerateOptions, text: &str) -> bool {
        let mut matcher = self.start(options).unwrap().1.unwrap();
        let tokenizer = &*self.tokenizer;
        let spelling = |id| tokenizer.control_name(id).map_or(tokenizer.bytes(id), str::as_bytes);
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let fitting = allowed(&mut matcher, tokenizer).into_iter().filter(|&id| rest.starts_with(spelling(id)));
            let Some(token) = fitting.max_by_key(|&id| spelling(id).len()).filter(|&id| !spelling(id).is_empty())
            else {
                return false;
            };
            matcher.consume(token).unwrap();
            rest = &rest[spelling(token).len()..];
        }
        allowed(&mut matcher, tokenizer).contains(&END)
    }

    /// Draws among the allowed tokens until the end. Every other draw favours what closes things.
    pub fn wander(&mut self, options: &GenerateOptions, seed: u64) -> Message {
        let mut matcher = self.start(options).unwrap().1.unwrap();
        let tokenizer = &*self.tokenizer;
        let mut state = seed;
        let mut tokens = Vec::new();
        let mut random = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as usize
        };
        let closers = "\n</parameter>|\"|>'),]}";
        let is_closing = |id: &u32| !tokenizer.is_text(*id) || closers.as_bytes().contains(&tokenizer.bytes(*id)[0]);
        // What takes several tokens to close a string hardly ever comes by chance.
        let markers = ["\n</parameter>", "</arg_value>\n", "</｜DSML｜parameter>", "<|\"|>", "</think>", "', ", "')"]
            .map(|text| self.spell(text));
        let mut script = Vec::new();
        for _ in 0..20_000 {
            tokens.extend(matcher.take_forced().unwrap());
            let mut choices = allowed(&mut matcher, tokenizer);
            if script.is_empty() && random() % 4 == 0 {
                script = markers[random() % markers.len()].iter().rev().copied().collect();
            }
            match script.pop().filter(|token| choices.contains(token)) {
                Some(token) => choices = vec![token],
                None => script.clear(),
            }
            if random() % 2 == 0 && choices.iter().any(is_closing) {
                choices.retain(is_closing);
            }
            match choices[random() % choices.len()] {
                END => return self.read(options, &tokens),
                token => {
                    matcher.consume(token).unwrap();
                    tokens.push(token);
                }
            }
        }
        panic!("no end: {:.600}", tokenizer.decode(&tokens).unwrap())
    }
}

fn request<'a>(options: &'a GenerateOptions, variables: &'a serde_json::Map<String, Json>) -> Request<'a> {
    let GenerateOptions { stop, format, tools, tool_choice, .. } = options;
    let parallel_tool_calls = options.parallel_tool_calls;
    let reasoning = options.reasoning;
    let GenerateOptions { strict, continue_final_message, .. } = *options;
    let format = format.as_ref();
    Request {
        stop,
        format,
        tools,
        tool_choice,
        parallel_tool_calls,
        reasoning,
        reasoning_effort: options.reasoning_effort.as_deref(),
        variables,
        strict,
        continue_final_message,
    }
}

pub fn allowed(matcher: &mut Matcher, tokenizer: &Tokenizer) -> Vec<u32> {
    let mask = matcher.mask().unwrap();
    let is_set = |id: &u32| mask.as_ref().is_none_or(|mask| mask[*id as usize / 32] >> (id % 32) & 1 == 1);
    (0..tokenizer.size()).filter(is_set).collect()
}

/// A JSON Schema validator for the keywords that these tests use. It shares no code with the grammars.
pub fn fits(value: &Json, schema: &Json, root: &Json) -> bool {
    let Some(keywords) = schema.as_object() else { return schema == true };
    let number = value.as_f64();
    let text = value.as_str();
    let list = value.as_array();
    let object = value.as_object();
    let is_type = |name: &Json| match name.as_str().unwrap() {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "integer" => number.is_some_and(|number| number.fract() == 0.0),
        "number" => number.is_some(),
        "string" => text.is_some(),
        "array" => list.is_some(),
        _ => object.is_some(),
    };
    let matches = |pattern: &str| text.is_none_or(|text| regex::Regex::new(pattern).unwrap().is_match(text));
    keywords.iter().all(|(keyword, rule)| {
        let bound = rule.as_f64().unwrap_or_default();
        let rules = || rule.as_array().unwrap().iter();
        let fitting = || rules().filter(|part| fits(value, part, root)).count();
        let length = text.map(|text| text.chars().count()).or(list.map(Vec::len)).unwrap_or_default() as f64;
        let mut fields = object.into_iter().flatten();
        match keyword.as_str() {
            "type" if rule.is_array() => rules().any(is_type),
            "type" => is_type(rule),
            "$ref" => fits(value, root.pointer(&rule.as_str().unwrap()[1..]).unwrap(), root),
            "const" => value == rule,
            "enum" => rules().any(|option| value == option),
            "anyOf" => fitting() > 0,
            "oneOf" => fitting() == 1,
            "allOf" => fitting() == rules().len(),
            "minimum" => number.is_none_or(|number| number >= bound),
            "maximum" => number.is_none_or(|number| number <= bound),
            "minLength" | "minItems" => length >= bound,
            "maxLength" | "maxItems" => length <= bound,
            "pattern" => matches(rule.as_str().unwrap()),
            "format" if rule == "date" => matches(r"^[0-9]{4}-(0[1-9]|1[0-2])-([0-2][0-9]|3[01])$"),
            "items" => list.into_iter().flatten().all(|item| fits(item, rule, root)),
            "required" => object.is_none_or(|object| rules().all(|key| object.contains_key(key.as_str().unwrap()))),
            "properties" => fields.all(|(key, item)| rule.get(key).is_none_or(|part| fits(item, part, root))),
            "additionalProperties" => {
                fields.all(|(key, item)| schema["properties"].get(key).is_some() || fits(item, rule, root))
            }
            "$defs" | "description" => true,
            other => panic!("the validator does not know {other}"),
        }
    })
}

#[track_caller]
pub fn assert_fits(text: &str, schema: &Json) {
    let value: Json = serde_json::from_str(text).unwrap_or_else(|cause| panic!("{cause}: {text}"));
    assert!(fits(&value, schema, schema), "{text} does not fit {schema}");
}

pub fn object_of(properties: Json) -> Json {
    json!({ "type": "object", "required": Vec::from_iter(properties.as_object().unwrap().keys()), "properties": properties })
}

/// Between them they have every shape that a tool's arguments are written in. Numbers are bounded, to fit an `f64`.
pub fn schemas() -> Vec<Json> {
    let digit = json!({ "type": "integer", "minimum": -3, "maximum": 9 });
    let word = json!({ "type": "string", "maxLength": 4 });
    let tree = json!({ "type": "object", "properties": { "kids": { "type": "array", "items": { "$ref": "#/$defs/tree" }, "maxItems": 2 } } });
    let tagged = |tag| object_of(json!({ "kind": { "const": tag }, "size": digit }));
    let closed = |mut schema: Json| {
        schema["additionalProperties"] = false.into();
        schema
    };
    vec![
        object_of(json!({ "text": { "type": "string" }, "Count": digit, "is": { "type": "boolean" } })),
        json!({ "type": "object", "properties": { "b": word, "a": digit, "ab": { "type": "null" }, "c": digit }, "required": ["ab"] }),
        object_of(json!({ "unit": { "enum": ["°C", "it's", "a\"b\\", 3, null, true, [1], { "k": "v" }] } })),
        object_of(
            json!({ "id": { "type": "string", "pattern": "^[A-C]{2}/\\d$" }, "on": { "type": "string", "format": "date" } }),
        ),
        object_of(json!({ "name": { "type": "string", "minLength": 2, "maxLength": 9, "pattern": "x|y" } })),
        object_of(
            json!({ "tags": { "type": "array", "items": word, "minItems": 1, "maxItems": 3 }, "at": object_of(json!({ "y": digit, "x": word })) }),
        ),
        object_of(
            json!({ "maybe": { "anyOf": [word, { "type": "null" }] }, "either": { "type": ["string", "integer", "boolean"], "minimum": 10, "maximum": 12 } }),
        ),
        object_of(
            json!({ "mixed": { "anyOf": [word, { "type": "array", "items": { "type": "boolean" } }, object_of(json!({ "n": digit }))] } }),
        ),
        json!({ "$ref": "#/$defs/tree", "$defs": { "tree": tree } }),
        object_of(
            json!({ "some": { "type": "string", "minLength": 1 }, "long": { "type": "string", "minLength": 3, "maxLength": 20 } }),
        ),
        json!({ "type": "object", "additionalProperties": digit }),
        closed(object_of(json!({ "shape": { "oneOf": [closed(tagged("box")), closed(tagged("ball"))] } }))),
        closed(object_of(
            json!({ "both": { "allOf": [object_of(json!({ "a": digit })), closed(object_of(json!({ "a": digit, "b": word })))] } }),
        )),
        object_of(json!({ "ratio": { "type": "number", "minimum": 0, "maximum": 1 }, "odd key é": word })),
    ]
}
