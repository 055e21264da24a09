//! Runs a checked request for answers on a shared model.

use super::inputs::{Attachments, read_messages, read_rows};
use super::request::{Request, RequestPrompt, StreamOptions};
use super::response::{Choice, Delta, Endpoint, Response, Shaper, Totals};
use crate::engine::model::{Call, Input};
use crate::engine::schedule::CallKind;
use crate::engine::{Answer, GenerateOptions, Message, Row, SharedModel, Truncation, Usage};
use crate::error::{Result, bail};
use web_time::Instant;

/// The answers to a request: one response, or the chunks of a stream.
pub struct Responses {
    /// By the index of their choice.
    answers: Vec<Answer>,
    /// The indexes of those that have not ended.
    open: Vec<usize>,
    /// How many of them go on from each prompt.
    n: usize,
    shaper: Shaper,
    stream: Option<StreamOptions>,
    truncates: bool,
    started: Instant,
    /// The chunk with only the usage is still to come.
    owes_usage: bool,
}

/// Takes a place in the model's queue for [`start`], which a transport may do before it has read the request.
pub fn enqueue_answer(model: &SharedModel) -> Result<Call> {
    model.enqueue(CallKind::Answer)
}

/// A prompt whose pictures have been encoded.
enum Prompt {
    Messages(Vec<Message>),
    Text(String),
    Rows(Vec<Row>),
}

impl Prompt {
    async fn read(call: &Call, prompt: RequestPrompt, attachments: &impl Attachments) -> Result<Self> {
        Ok(match prompt {
            RequestPrompt::Messages(messages) => Self::Messages(read_messages(call, messages, attachments).await?),
            RequestPrompt::Text(text) => Self::Text(text),
            RequestPrompt::Rows(rows) => Self::Rows(read_rows(call, rows, attachments).await?),
        })
    }

    async fn answer(&self, call: Call, options: &GenerateOptions) -> Result<Answer> {
        match self {
            Self::Messages(messages) => call.generate(Input::Chat(messages), options).await,
            Self::Text(text) => call.generate(Input::Text(text), options).await,
            Self::Rows(rows) => call.generate_after(rows, options).await,
        }
    }
}

/// Returns once the scheduler has the request, so every refusal comes before the first chunk. `model` is the name to
/// give if the request has none.
pub async fn start(call: Call, request: Request, model: &str, attachments: &impl Attachments) -> Result<Responses> {
    let Request { model: requested, prompts: given, n, mut options, stream } = request;
    // The time behind an exclusive call is not the prompt's.
    drop(call.lock().await);
    let started = Instant::now();
    let endpoint =
        if matches!(given[..], [RequestPrompt::Messages(_)]) { Endpoint::Chat } else { Endpoint::Completion };
    let mut prompts = Vec::new();
    for prompt in given {
        prompts.push(Prompt::read(&call, prompt, attachments).await?);
    }
    // The scheduler computes a prompt once, and forks it for the answers that share it.
    let mut answers = Vec::new();
    for (prompt, choice) in prompts.iter().flat_map(|prompt| (0..n).map(move |choice| (prompt, choice))) {
        let own = if answers.is_empty() { call.clone() } else { call.another_answer()? };
        let seed = options.seed.map(|seed| seed.wrapping_add(u64::from(choice) << 54));
        answers.push(prompt.answer(own, &GenerateOptions { seed, ..options.clone() }).await?);
        // Reports of several prompts could not be told apart.
        options.on_prompt.0 = None;
    }
    let model = requested.as_deref().unwrap_or(model);
    Ok(Responses {
        open: Vec::from_iter(0..answers.len()),
        n: n as usize,
        shaper: Shaper::new(endpoint, model, answers.len(), stream.is_some(), options.logprobs.is_some()),
        answers,
        stream,
        truncates: options.truncation == Truncation::Auto,
        started,
        owes_usage: stream.is_some_and(|stream| stream.include_usage),
    })
}

/// The tokens of a chat request's prompt.
pub async fn count_tokens(call: Call, request: Request, attachments: &impl Attachments) -> Result<u32> {
    let Some(RequestPrompt::Messages(messages)) = request.prompts.into_iter().next() else {
        bail!(InvalidInput, "only the tokens of a chat can be counted");
    };
    let messages = read_messages(&call, messages, attachments).await?;
    call.lock().await.model.count_tokens(&messages, &request.options)
}

impl Responses {
    pub async fn next(&mut self) -> Result<Option<Response>> {
        if self.open.is_empty() {
            let owes_usage = std::mem::take(&mut self.owes_usage);
            return Ok(owes_usage.then(|| self.shaper.response(Vec::new(), Some(self.totals()))));
        }
        let mut choices = vec![self.next_choice().await?];
        while self.stream.is_none() && !self.open.is_empty() {
            choices.push(self.next_choice().await?);
        }
        let totals = (self.open.is_empty() && !self.owes_usage).then(|| self.totals());
        Ok(Some(self.shaper.response(choices, totals)))
    }

    /// A piece of a stream, or else a whole answer.
    async fn next_choice(&mut self) -> Result<Choice> {
        // Waiting for any one of them runs the steps of all.
        let ready = self.open.iter().find(|&&index| self.stream.is_some() && self.answers[index].is_ready());
        let index = *ready.unwrap_or(&self.open[0]);
        let answer = &mut self.answers[index];
        let mut delta = Delta::default();
        while let Some(piece) = answer.next_piece().await? {
            delta.push(piece, answer.take_logprobs());
            if self.stream.is_some() {
                return Ok(self.shaper.choice(index, delta, None));
            }
        }
        self.open.retain(|&other| other != index);
        Ok(self.shaper.choice(index, delta, answer.finish_reason()))
    }

    /// So far.
    pub fn totals(&self) -> Totals {
        let ended = Instant::now();
        let firsts = self.answers.iter().filter_map(|answer| answer.progress.first_token_at);
        let first_token_at = firsts.min().unwrap_or(ended);
        let of_prompts = || self.answers.iter().step_by(self.n).map(Answer::usage);
        let usage = Usage {
            prompt_tokens: of_prompts().map(|usage| usage.prompt_tokens).sum(),
            cached_tokens: of_prompts().map(|usage| usage.cached_tokens).sum(),
            completion_tokens: self.answers.iter().map(|answer| answer.usage().completion_tokens).sum(),
            ..self.answers[0].usage()
        };
        let prompt_time = first_token_at - self.started;
        Totals { usage, truncates: self.truncates, prompt_time, answer_time: ended - first_token_at }
    }
}
