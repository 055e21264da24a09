//! From the body of a request to checked types.

mod embeddings;
mod format;
mod messages;
mod rerank;
mod rows;
mod sampling;
mod tools;

pub use embeddings::{EmbeddingInput, EmbeddingRequest, VectorEncoding};
pub use messages::{PartSource, RequestMessage};
pub use rerank::RerankRequest;
pub use rows::{RowSource, read_rows};
pub use sampling::FIELDS as SAMPLING_FIELDS;

use super::fields::{self, COUNT, FLAG, Fields, Rule, RuleFor, as_count, as_list, as_named, as_string};
use crate::engine::generate::MAX_TOP_LOGPROBS;
use crate::engine::{GenerateOptions, Truncation};
use crate::error::{Result, bail, ensure};
use crate::text::ToolChoice;
use serde_json::{Value as Json, json};

const CHAT_FIELDS: [&str; 12] = [
    "messages",
    "max_completion_tokens",
    "logprobs",
    "top_logprobs",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "reasoning_effort",
    "chat_template_kwargs",
    "continue_final_message",
    "add_generation_prompt",
    "truncation",
];

/// These are about OpenAI's accounts, storage, prices and speed.
pub const IGNORED: &[&str] = &[
    "user",
    "store",
    "metadata",
    "service_tier",
    "safety_identifier",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
];

/// Of one request: `n` for each prompt.
const MAX_CHOICES: usize = 128;

const TRUNCATION: RuleFor<Truncation> = Rule(r#""auto" or "disabled""#, |json| as_named(json, Truncation::NAMES));

const TOP_LOGPROBS: RuleFor<u32> =
    Rule("an integer from 0 to 20", |json| as_count(json).filter(|&count| count <= MAX_TOP_LOGPROBS));

/// Whether it switches reasoning on.
const REASONING_EFFORT: RuleFor<bool> =
    Rule(r#""none" or "minimal" or "low" or "medium" or "high" or "xhigh" or "max""#, |json| match json.as_str()? {
        "none" => Some(false),
        "minimal" | "low" | "medium" | "high" | "xhigh" | "max" => Some(true),
        _ => None,
    });

/// A chat completion or a text completion.
pub struct Request {
    /// It is only echoed.
    pub model: Option<String>,
    /// Only a text completion can have several.
    pub prompts: Vec<RequestPrompt>,
    /// How many answers each prompt gets.
    pub n: u32,
    pub options: GenerateOptions,
    /// Without it, the answer comes whole.
    pub stream: Option<StreamOptions>,
}

pub enum RequestPrompt {
    Messages(Vec<RequestMessage>),
    Text(String),
    Rows(Vec<RowSource>),
}

#[derive(Clone, Copy)]
pub struct StreamOptions {
    /// The usage comes in a further chunk, which has no choices.
    pub include_usage: bool,
}

impl Request {
    pub fn chat(body: &Json) -> Result<Self> {
        let neutral = [("verbosity", json!("medium")), ("modalities", json!(["text"]))];
        let fields = known_fields(body, "a chat request", &CHAT_FIELDS, neutral)?;
        let prompt = RequestPrompt::Messages(messages::read(fields.required("messages", fields::OBJECTS)?)?);
        let mut request = Self::new(&fields, vec![prompt])?;
        let options = &mut request.options;
        let limits = [options.max_tokens, fields.optional("max_completion_tokens", COUNT)?];
        options.max_tokens = limits.into_iter().flatten().min();

        let top_logprobs = fields.optional("top_logprobs", TOP_LOGPROBS)?;
        let wants_logprobs = fields.optional("logprobs", FLAG)? == Some(true);
        ensure!(wants_logprobs || top_logprobs.is_none(), InvalidInput, "top_logprobs needs logprobs: true");
        options.logprobs = wants_logprobs.then_some(top_logprobs.unwrap_or(0));

        tools::read(&fields, options)?;
        read_template_options(&fields, options)?;
        options.truncation = fields.optional("truncation", TRUNCATION)?.unwrap_or_default();
        Ok(request)
    }

    pub fn completion(body: &Json) -> Result<Self> {
        let n = body.get("n").filter(|n| !n.is_null()).cloned().unwrap_or(1.into());
        let neutral = [("echo", json!(false)), ("best_of", n), ("suffix", json!(""))];
        let fields = known_fields(body, "a completion request", &["prompt", "logprobs"], neutral)?;
        let mut request = Self::new(&fields, read_prompts(&body["prompt"])?)?;
        request.options.logprobs = fields.optional("logprobs", TOP_LOGPROBS)?;
        Ok(request)
    }

    /// With the fields that both kinds have.
    fn new(fields: &Fields, prompts: Vec<RequestPrompt>) -> Result<Self> {
        let n = fields.optional("n", fields::POSITIVE)?.unwrap_or(1);
        let choices = prompts.len().saturating_mul(n as usize);
        ensure!(
            choices <= MAX_CHOICES,
            InvalidInput,
            "n and the prompts make {choices} answers, and the limit is {MAX_CHOICES}"
        );
        Ok(Self {
            model: fields.optional("model", fields::TEXT)?.map(String::from),
            prompts,
            n,
            options: sampling::read(fields)?,
            stream: read_stream_options(fields)?,
        })
    }

    /// Whether a grammar may constrain its answer.
    pub fn needs_grammar(&self) -> bool {
        let GenerateOptions { format, tools, tool_choice, .. } = &self.options;
        format.is_some() || (!tools.is_empty() && *tool_choice != ToolChoice::None)
    }
}

/// `neutral` has the fields that are taken only with the value which changes nothing.
fn known_fields<'a, const N: usize>(
    body: &'a Json,
    what: &str,
    own: &[&str],
    neutral: [(&str, Json); N],
) -> Result<Fields<'a>> {
    let fields = Fields::of_request(body, what)?.ignoring(IGNORED);
    let shared = [&["model"][..], &sampling::FIELDS, &["n", "stream", "stream_options"]].concat();
    fields.allow_only_in(what, &[&shared, own, &neutral.each_ref().map(|field| field.0)].concat())?;
    neutral.into_iter().try_for_each(|(name, value)| fields.allow_only_value(name, value))?;
    Ok(fields)
}

fn read_prompts(prompt: &Json) -> Result<Vec<RequestPrompt>> {
    let rows = |list| read_rows(list, "prompt").map(RequestPrompt::Rows);
    match prompt {
        Json::String(text) => Ok(vec![RequestPrompt::Text(text.clone())]),
        Json::Array(items) if items.first().is_some_and(Json::is_array) => items.iter().map(rows).collect(),
        Json::Array(items) => match as_list(prompt, as_string).filter(|_| !items.is_empty()) {
            Some(texts) => Ok(texts.into_iter().map(RequestPrompt::Text).collect()),
            None => Ok(vec![rows(prompt)?]),
        },
        _ => bail!(InvalidInput, "prompt must be a string, or a list of rows, or a list of either kind"),
    }
}

fn read_stream_options(request: &Fields) -> Result<Option<StreamOptions>> {
    let is_streamed = request.optional("stream", FLAG)? == Some(true);
    let mut include_usage = false;
    if request.has("stream_options") {
        let fields = request.inside("stream_options")?.ignoring(&["include_obfuscation"]);
        fields.allow_only(&["include_usage"])?;
        include_usage = fields.optional("include_usage", FLAG)? == Some(true);
        ensure!(is_streamed, InvalidInput, "stream_options needs stream: true");
    }
    Ok(is_streamed.then_some(StreamOptions { include_usage }))
}

fn read_template_options(request: &Fields, options: &mut GenerateOptions) -> Result<()> {
    if let Some(variables) = request.optional("chat_template_kwargs", Rule("an object", Json::as_object))? {
        ensure!(!variables.contains_key("messages"), InvalidInput, "chat_template_kwargs cannot replace messages");
        options.variables = variables.clone();
    }
    options.continue_final_message = request.optional("continue_final_message", FLAG)? == Some(true);
    request.allow_only_value("add_generation_prompt", (!options.continue_final_message).into())?;
    options.reasoning = request.optional("reasoning_effort", REASONING_EFFORT)?;
    options.reasoning_effort = request.optional("reasoning_effort", fields::TEXT)?.map(String::from);
    // The switch is this variable of the template, so the two must not disagree.
    let variable = options.variables.get("enable_thinking").filter(|value| !value.is_null());
    if options.reasoning.zip(variable).is_some_and(|(is_on, variable)| *variable != is_on) {
        let effort = request.required("reasoning_effort", fields::TEXT)?;
        bail!(InvalidInput, "reasoning_effort: \"{effort}\" contradicts chat_template_kwargs.enable_thinking");
    }
    Ok(())
}
