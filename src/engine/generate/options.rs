//! What a caller can choose for one answer.

use super::MAX_TOP_LOGPROBS;
use crate::engine::execute::embedding::ProgressListener;
use crate::engine::load::{Sampling, SamplingSettings};
use crate::error::{Result, ensure};
use crate::graph::SamplingRule;
use crate::platform::random_bits;
use crate::text::{Format, Request, Tool, ToolChoice};
use serde_json::{Map, Value as Json};

/// What becomes of a chat that is too long for the context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Truncation {
    /// It fails with [`ErrorKind::ContextFull`](crate::ErrorKind::ContextFull).
    #[default]
    Disabled,
    /// Its oldest whole turns are left out of the prompt, and its system messages stay. That leaves room for
    /// `max_tokens`, up to half of the context, or else for a quarter of the context.
    Auto,
}

impl Truncation {
    pub(crate) const NAMES: &[(&str, Self)] = &[("auto", Self::Auto), ("disabled", Self::Disabled)];
}

/// Is told after each step how many of the prompt's tokens have been read, and how many it has.
#[derive(Clone, Default)]
pub struct PromptListener(pub Option<ProgressListener>);

impl std::fmt::Debug for PromptListener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// How to generate. Start from `GenerateOptions::default()` and set what you need.
///
/// The steps apply in this order: penalties, bias and format, top-k, top-p, min-p, temperature.
///
/// If every sampling field has its default, and there is no bias and no seed, the model's own settings apply: see
/// [`Sampling`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GenerateOptions {
    /// Stop after this many tokens. By default only the context limits them.
    pub max_tokens: Option<u32>,
    /// Stop at any of these strings, which is left out of the text.
    pub stop: Vec<String>,
    /// 0 always takes the likeliest token. The default is 0.7.
    pub temperature: f32,
    /// Keep this many of the likeliest tokens. The default, 0, keeps all.
    pub top_k: u32,
    /// Keep the fewest tokens that hold this share of the probability. The default is 1.
    pub top_p: f32,
    /// Drop tokens less likely than this share of the likeliest. The default is 0.
    pub min_p: f32,
    /// Divides the positive logits, and multiplies the negative ones, of tokens in the prompt or the answer.
    /// The default is 1.
    pub repetition_penalty: f32,
    /// Subtracted once from the logit of each token in the answer so far. The default is 0.
    pub presence_penalty: f32,
    /// Subtracted for each time that a token is in the answer so far. The default is 0.
    pub frequency_penalty: f32,
    /// Token ids, and what to add to their logits. Minus infinity bans a token.
    pub logit_bias: Vec<(u32, f32)>,
    /// The same seed gives the same draws. By default it is random.
    pub seed: Option<u64>,
    /// The shape that the answer must have. It applies after any reasoning.
    pub format: Option<Format>,
    /// Functions that the model may call in a chat.
    pub tools: Vec<Tool>,
    /// Whether it must call one.
    pub tool_choice: ToolChoice,
    /// Whether one answer may hold several calls. The default is true.
    pub parallel_tool_calls: bool,
    /// Switches a model's reasoning on or off. By default its chat template decides.
    pub reasoning: Option<bool>,
    /// How long gpt-oss reasons: `low`, `medium` or `high`. Other models have no levels.
    pub reasoning_effort: Option<String>,
    /// Gives the log probability of each token of the text, and of this many of the likeliest in its place, up to 20.
    /// It reads every token's logits back, which slows decoding.
    pub logprobs: Option<u32>,
    /// What a schema says, and no grammar can enforce, is checked on the finished answer or call. One that does not fit
    /// fails with [`ErrorKind::InvalidOutput`](crate::ErrorKind::InvalidOutput).
    pub strict: bool,
    /// The last message is the assistant's, and the answer goes on from its text.
    pub continue_final_message: bool,
    /// What becomes of a chat that is too long for the context.
    pub truncation: Truncation,
    /// The sampling fields that a request has named.
    pub(crate) stated: SamplingSettings,
    /// Benchmarks switch this off, since random weights soon repeat themselves.
    pub(crate) may_draft: bool,
    pub(crate) on_prompt: PromptListener,
    /// For the chat template.
    pub(crate) variables: Map<String, Json>,
}

impl Default for GenerateOptions {
    fn default() -> Self {
        let SamplingRule { top_k, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty, .. } =
            SamplingRule::GREEDY;
        Self {
            max_tokens: None,
            stop: Vec::new(),
            temperature: 0.7,
            top_k,
            top_p,
            min_p,
            repetition_penalty,
            presence_penalty,
            frequency_penalty,
            logit_bias: Vec::new(),
            seed: None,
            format: None,
            tools: Vec::new(),
            tool_choice: ToolChoice::Auto,
            parallel_tool_calls: true,
            reasoning: None,
            reasoning_effort: None,
            logprobs: None,
            strict: false,
            continue_final_message: false,
            truncation: Truncation::Disabled,
            stated: SamplingSettings::default(),
            may_draft: true,
            on_prompt: PromptListener::default(),
            variables: Map::new(),
        }
    }
}

impl GenerateOptions {
    pub(crate) fn request(&self) -> Request<'_> {
        Request {
            stop: &self.stop,
            format: self.format.as_ref(),
            tools: &self.tools,
            tool_choice: &self.tool_choice,
            parallel_tool_calls: self.parallel_tool_calls,
            reasoning: self.reasoning,
            reasoning_effort: self.reasoning_effort.as_deref(),
            variables: &self.variables,
            strict: self.strict,
            continue_final_message: self.continue_final_message,
        }
    }

    /// With the fields that `stated` has, which count as set even if they equal their defaults.
    pub(crate) fn with_sampling(self, stated: SamplingSettings) -> Self {
        Self {
            temperature: stated.temperature.unwrap_or(self.temperature),
            top_k: stated.top_k.unwrap_or(self.top_k),
            top_p: stated.top_p.unwrap_or(self.top_p),
            min_p: stated.min_p.unwrap_or(self.min_p),
            repetition_penalty: stated.repetition_penalty.unwrap_or(self.repetition_penalty),
            presence_penalty: stated.presence_penalty.unwrap_or(self.presence_penalty),
            frequency_penalty: stated.frequency_penalty.unwrap_or(self.frequency_penalty),
            stated,
            ..self
        }
    }

    /// The sampling fields that the caller has set.
    fn stated(&self) -> SamplingSettings {
        let default = Self::default();
        let changed = |field: fn(&Self) -> f32| Some(field(self)).filter(|&value| value != field(&default));
        let changed = SamplingSettings {
            temperature: changed(|options| options.temperature),
            top_k: Some(self.top_k).filter(|&count| count != default.top_k),
            top_p: changed(|options| options.top_p),
            min_p: changed(|options| options.min_p),
            repetition_penalty: changed(|options| options.repetition_penalty),
            presence_penalty: changed(|options| options.presence_penalty),
            frequency_penalty: changed(|options| options.frequency_penalty),
        };
        changed.or(self.stated)
    }

    /// The rule for a model whose files recommend `own`.
    pub(crate) fn rule_over(&self, own: SamplingSettings, sampling: Sampling) -> Result<SamplingRule> {
        let stated = self.stated();
        let is_silent = stated == SamplingSettings::default() && self.logit_bias.is_empty() && self.seed.is_none();
        if sampling == Sampling::Model || (sampling == Sampling::Auto && is_silent) {
            return self.clone().with_sampling(stated.or(own)).rule();
        }
        self.rule()
    }

    /// Refuses values that make no sense, whatever the model.
    pub(crate) fn rule(&self) -> Result<SamplingRule> {
        let Self { temperature, top_k, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty, .. } =
            *self;
        for (name, value, range) in [
            ("temperature", temperature, 0.0..=100.0),
            ("top-p", top_p, 0.0..=1.0),
            ("min-p", min_p, 0.0..=1.0),
            ("the repetition penalty", repetition_penalty, 0.01..=100.0),
            ("the presence penalty", presence_penalty, -100.0..=100.0),
            ("the frequency penalty", frequency_penalty, -100.0..=100.0),
        ] {
            let low = range.start();
            let high = range.end();
            ensure!(range.contains(&value), InvalidInput, "{name} must be from {low} to {high}, not {value}");
        }
        for (token, bias) in &self.logit_bias {
            ensure!(*bias <= 1e6, InvalidInput, "the bias of token {token} must be at most 1000000, not {bias}");
        }
        ensure!(self.stop.iter().all(|stop| !stop.is_empty()), InvalidInput, "a stop string is empty");
        let top = self.logprobs.unwrap_or(0);
        ensure!(top <= MAX_TOP_LOGPROBS, InvalidInput, "logprobs must be from 0 to {MAX_TOP_LOGPROBS}, not {top}");
        let penalizes = repetition_penalty != 1.0 || presence_penalty != 0.0 || frequency_penalty != 0.0;
        Ok(SamplingRule {
            temperature,
            top_k,
            top_p,
            min_p,
            repetition_penalty,
            presence_penalty,
            frequency_penalty,
            uses_records: penalizes || !self.logit_bias.is_empty(),
            uses_mask: false,
            seed: self.seed.unwrap_or_else(random_bits),
        })
    }
}
