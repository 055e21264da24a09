//! How each family of models writes tool calls. One reader and one grammar writer serve them all.
//!
//! Calls are `start NAME after_name ARGUMENTS (between NAME after_name ARGUMENTS)* end`.

/// In a dialect's text, this stands for a call's id, which the model makes up and the reader drops.
pub const ID: char = '\u{1}';

pub struct Dialect {
    pub name: &'static str,
    /// What its models have single tokens for.
    pub markers: &'static [&'static str],
    /// The first is how templates write it.
    pub starts: &'static [&'static str],
    /// What sets calls off from the text before them. Without one, calls are the whole answer.
    pub trigger: Option<&'static str>,
    pub after_name: &'static str,
    /// What a model may write in its place.
    pub other_after_names: &'static [&'static str],
    /// `None` is a JSON object.
    pub fields: Option<Fields>,
    /// `None` if an answer holds one call at most.
    pub between: Option<&'static str>,
    pub end: &'static str,
    /// A token with which the model may then ask for the results.
    pub handover: Option<&'static str>,
}

/// Arguments as `FIELD (comma FIELD)* close`, where a field is `before_key KEY after_key VALUE after_value`.
#[derive(Clone, Copy)]
pub struct Fields {
    pub before_key: &'static str,
    pub after_key: &'static str,
    pub after_value: &'static str,
    pub comma: &'static str,
    pub close: &'static str,
    pub values: Values,
}

/// Each of these also takes JSON, and Python's `True`, `False` and `None`.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// A string has no quotes, so only its schema tells it from a number.
    Bare,
    /// A field's string stands unescaped in single quotes. Lists are as Python prints them.
    Python,
    /// A string stands unescaped between two of this marker. Keys have no quotes.
    Marked(&'static str),
    /// A string follows [`STRING_FLAG`] and has no quotes. Any other value follows [`JSON_FLAG`].
    Flagged,
    /// JSON alone.
    Json,
}

pub const STRING_FLAG: &str = "true\">";
pub const JSON_FLAG: &str = "false\">";

pub const HERMES: Dialect = Dialect {
    name: "Qwen2.5",
    markers: &["<tool_call>", "</tool_call>"],
    starts: &["<tool_call>\n{\"name\": \""],
    trigger: Some("<tool_call>"),
    after_name: "\", \"arguments\": ",
    other_after_names: &[],
    fields: None,
    between: Some("}\n</tool_call>\n<tool_call>\n{\"name\": \""),
    end: "}\n</tool_call>",
    handover: None,
};

pub const QWEN35: Dialect = Dialect {
    name: "Qwen3.5",
    markers: &["<tool_call>", "</tool_call>"],
    starts: &["<tool_call>\n<function="],
    trigger: Some("<tool_call>"),
    after_name: ">",
    other_after_names: &[],
    fields: Some(Fields {
        before_key: "\n<parameter=",
        after_key: ">\n",
        after_value: "\n</parameter>",
        comma: "",
        close: "\n</function>",
        values: Values::Bare,
    }),
    between: Some("\n</tool_call>\n<tool_call>\n<function="),
    end: "\n</tool_call>",
    handover: None,
};

pub const GEMMA4: Dialect = Dialect {
    name: "Gemma 4",
    markers: &["<|tool_call>", "<tool_call|>", "<|\"|>", "<|tool_response>"],
    starts: &["<|tool_call>call:"],
    trigger: Some("<|tool_call>"),
    after_name: "{",
    other_after_names: &[],
    fields: Some(Fields {
        before_key: "",
        after_key: ":",
        after_value: "",
        comma: ",",
        close: "}",
        values: Values::Marked("<|\"|>"),
    }),
    between: Some("<tool_call|><|tool_call>call:"),
    end: "<tool_call|>",
    handover: Some("<|tool_response>"),
};

pub const LLAMA3: Dialect = Dialect {
    name: "Llama 3",
    markers: &["<|python_tag|>"],
    starts: &[
        "{\"name\": \"",
        "{\"type\": \"function\", \"name\": \"",
        "<|python_tag|>{\"name\": \"",
        "<|python_tag|>{\"type\": \"function\", \"name\": \"",
    ],
    trigger: None,
    after_name: "\", \"parameters\": ",
    other_after_names: &[],
    fields: None,
    between: None,
    end: "}",
    handover: None,
};

pub const LFM2: Dialect = Dialect {
    name: "LFM2",
    markers: &["<|tool_call_start|>", "<|tool_call_end|>"],
    starts: &["<|tool_call_start|>["],
    trigger: Some("<|tool_call_start|>"),
    after_name: "(",
    other_after_names: &[],
    fields: Some(Fields {
        before_key: "",
        after_key: "=",
        after_value: "",
        comma: ", ",
        close: ")",
        values: Values::Python,
    }),
    between: Some(", "),
    end: "]<|tool_call_end|>",
    handover: None,
};

const DEEPSEEK_V3: Dialect = Dialect {
    name: "DeepSeek V3",
    markers: &[
        "<｜tool▁calls▁begin｜>",
        "<｜tool▁call▁begin｜>",
        "<｜tool▁sep｜>",
        "<｜tool▁call▁end｜>",
        "<｜tool▁calls▁end｜>",
    ],
    starts: &["<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>"],
    trigger: Some("<｜tool▁calls▁begin｜>"),
    after_name: "\n```json\n",
    other_after_names: &[],
    fields: None,
    between: Some("\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>"),
    end: "\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    handover: None,
};

const DEEPSEEK_V31: Dialect = Dialect {
    name: "DeepSeek V3.1",
    starts: &["<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>"],
    after_name: "<｜tool▁sep｜>",
    between: Some("<｜tool▁call▁end｜><｜tool▁call▁begin｜>"),
    end: "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ..DEEPSEEK_V3
};

const DEEPSEEK_V32: Dialect = Dialect {
    name: "DeepSeek V3.2",
    markers: &["｜DSML｜"],
    starts: &["<｜DSML｜function_calls>\n<｜DSML｜invoke name=\""],
    trigger: Some("<｜DSML｜"),
    after_name: "\">",
    other_after_names: &[],
    fields: Some(Fields {
        before_key: "\n<｜DSML｜parameter name=\"",
        after_key: "\" string=\"",
        after_value: "</｜DSML｜parameter>",
        comma: "",
        close: "\n</｜DSML｜invoke>",
        values: Values::Flagged,
    }),
    between: Some("\n<｜DSML｜invoke name=\""),
    end: "\n</｜DSML｜function_calls>",
    handover: None,
};

const DEEPSEEK_V4: Dialect = Dialect {
    name: "DeepSeek V4",
    starts: &["<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\""],
    end: "\n</｜DSML｜tool_calls>",
    ..DEEPSEEK_V32
};

const GLM_FIELDS: Fields = Fields {
    before_key: "<arg_key>",
    after_key: "</arg_key><arg_value>",
    after_value: "</arg_value>",
    comma: "",
    close: "</tool_call>",
    values: Values::Bare,
};

const GLM47: Dialect = Dialect {
    name: "GLM-4.7",
    markers: &[
        "<tool_call>",
        "</tool_call>",
        "<arg_key>",
        "</arg_key>",
        "<arg_value>",
        "</arg_value>",
        "<|observation|>",
    ],
    starts: &["<tool_call>"],
    trigger: Some("<tool_call>"),
    after_name: "",
    other_after_names: &[],
    fields: Some(GLM_FIELDS),
    between: Some("<tool_call>"),
    end: "",
    handover: Some("<|observation|>"),
};

const GLM45: Dialect = Dialect {
    name: "GLM-4.5",
    after_name: "\n",
    fields: Some(Fields { after_key: "</arg_key>\n<arg_value>", after_value: "</arg_value>\n", ..GLM_FIELDS }),
    between: Some("\n<tool_call>"),
    ..GLM47
};

pub const KIMI: Dialect = Dialect {
    name: "Kimi",
    markers: &[
        "<|tool_calls_section_begin|>",
        "<|tool_call_begin|>",
        "<|tool_call_argument_begin|>",
        "<|tool_call_end|>",
        "<|tool_calls_section_end|>",
    ],
    starts: &["<|tool_calls_section_begin|><|tool_call_begin|>functions."],
    trigger: Some("<|tool_calls_section_begin|>"),
    after_name: ":\u{1}<|tool_call_argument_begin|>",
    other_after_names: &[],
    fields: None,
    between: Some("<|tool_call_end|><|tool_call_begin|>functions."),
    end: "<|tool_call_end|><|tool_calls_section_end|>",
    handover: None,
};

const MISTRAL: Dialect = Dialect {
    name: "Mistral",
    markers: &["[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"],
    starts: &["[TOOL_CALLS]"],
    trigger: Some("[TOOL_CALLS]"),
    after_name: "[ARGS]",
    other_after_names: &[],
    fields: None,
    between: Some("[TOOL_CALLS]"),
    end: "",
    handover: None,
};

const MISTRAL_SMALL: Dialect = Dialect { name: "Mistral Small 3.2", after_name: "[CALL_ID]\u{1}[ARGS]", ..MISTRAL };

const MISTRAL_NEMO: Dialect = Dialect {
    name: "Mistral Nemo",
    starts: &["[TOOL_CALLS][{\"name\": \""],
    after_name: "\", \"arguments\": ",
    between: Some(", \"id\": \"\u{1}\"}, {\"name\": \""),
    end: ", \"id\": \"\u{1}\"}]",
    ..MISTRAL
};

const MISTRAL_7B: Dialect = Dialect { name: "Mistral 7B", starts: &["[TOOL_CALLS] [{\"name\": \""], ..MISTRAL_NEMO };

/// The recipient may stand before the channel or after it.
pub const HARMONY: Dialect = Dialect {
    name: "Harmony",
    markers: &["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"],
    starts: &["to=functions."],
    trigger: Some("to="),
    after_name: "<|channel|>commentary json<|message|>",
    other_after_names: &[
        " <|constrain|>json<|message|>",
        "<|constrain|>json<|message|>",
        " json<|message|>",
        "<|message|>",
        "<|channel|>commentary <|constrain|>json<|message|>",
        "<|channel|>commentary<|message|>",
    ],
    fields: None,
    between: None,
    end: "",
    handover: None,
};

/// Llama 3 has no marker, so its text may be a part of another's, and it comes last.
pub const DIALECTS: [&Dialect; 17] = [
    &HERMES,
    &QWEN35,
    &GEMMA4,
    &LFM2,
    &DEEPSEEK_V3,
    &DEEPSEEK_V31,
    &DEEPSEEK_V32,
    &DEEPSEEK_V4,
    &GLM45,
    &GLM47,
    &KIMI,
    &MISTRAL,
    &MISTRAL_SMALL,
    &MISTRAL_NEMO,
    &MISTRAL_7B,
    &HARMONY,
    &LLAMA3,
];

impl Dialect {
    pub fn after_names(&self) -> impl Iterator<Item = &'static str> {
        [self.after_name].into_iter().chain(self.other_after_names.iter().copied())
    }
}

/// The bytes of a tool's name.
pub fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}
