//! How each family of models writes tool calls. One reader and one grammar writer serve them all.
//!
//! Calls are `start NAME after_name ARGUMENTS (between NAME after_name ARGUMENTS)* end`.

pub struct Dialect {
    pub name: &'static str,
    /// What its models have single tokens for.
    pub markers: &'static [&'static str],
    /// The first is how templates write it.
    pub starts: &'static [&'static str],
    /// What sets calls off from the text before them. Without one, calls are the whole answer.
    pub trigger: Option<&'static str>,
    pub after_name: &'static str,
    /// `None` is a JSON object.
    pub fields: Option<Fields>,
    /// `None` if an answer holds one call at most.
    pub between: Option<&'static str>,
    pub end: &'static str,
    /// A token with which the model may then ask for the results.
    pub handover: Option<&'static str>,
}

/// Arguments as `FIELD (comma FIELD)* close`, where a field is `before_key KEY after_key VALUE after_value`.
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
    /// A string stands unescaped between two of this marker. Keys have no quotes, and are sorted.
    Marked(&'static str),
}

pub const HERMES: Dialect = Dialect {
    name: "Qwen2.5",
    markers: &["<tool_call>", "</tool_call>"],
    starts: &["<tool_call>\n{\"name\": \""],
    trigger: Some("<tool_call>"),
    after_name: "\", \"arguments\": ",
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

pub const DIALECTS: [&Dialect; 5] = [&HERMES, &QWEN35, &GEMMA4, &LLAMA3, &LFM2];

/// The bytes of a tool's name.
pub fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}
