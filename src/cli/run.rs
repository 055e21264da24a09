//! `weft run`.

use super::flags::{Lora, one_of};
use super::io::{note, stdin_lines};
use super::sampling::Sampling;
use super::shape::{Printer, Shape};
use crate::engine::schedule::CallKind;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::format::file::{FileLock, OutputFile};
use crate::{
    FinishReason, GenerateOptions, Image, LoadOptions, Message, Model, Part, SharedModel, ToolCall, Truncation,
    state_file,
};
use clap::Args;
use std::io::{IsTerminal, Write, stderr, stdin};
use std::path::PathBuf;
use std::time::Instant;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Run {
    model: String,
    /// Without it, each line of stdin is a turn; /clear starts a new chat, and /image FILE shows a picture
    prompt: Option<String>,
    /// Continue the prompt as it is, with no chat template
    #[arg(long, conflicts_with = "system")]
    raw: bool,
    /// A system message
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Show this picture with the first turn; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "raw")]
    image: Vec<PathBuf>,
    /// Go on from the chat or text in this file, if there is one, and save it there after each answer
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Stop after this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Stop at this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    stop: Vec<String>,
    /// auto leaves out the oldest turns of a chat that is too long for the context
    #[arg(long, ignore_case = true, conflicts_with = "raw", value_parser = one_of(Truncation::NAMES))]
    truncation: Option<Truncation>,
    #[command(flatten)]
    draws: Sampling,
    #[command(flatten)]
    shape: Shape,
}

impl Run {
    pub async fn run(self, options: LoadOptions, lora: &Lora) -> Result<()> {
        let generate = GenerateOptions {
            max_tokens: self.max_tokens,
            stop: self.stop.clone(),
            truncation: self.truncation.unwrap_or_default(),
            ..self.draws.over(self.shape.options()?)
        };
        generate.rule()?;
        generate.request().check()?;
        // A file that cannot be written should not cost an answer first.
        self.state.as_deref().map(OutputFile::create).transpose()?;
        let on_wait = || note("note: waiting for another run on this state file to end");
        let _lock = self.state.as_deref().map(|path| FileLock::acquire(path, on_wait)).transpose()?;
        let images = self.image.iter().map(Image::open).collect::<Result<Vec<_>>>()?;
        let mut model = lora.load(&self.model, &options).await?;
        let mut messages = self.restore(&mut model).await?;
        let device = model.device_name();
        let model = model.share();
        let mut shown = Vec::new();
        for image in images {
            shown.push(Part::Image(model.encode_image(&image).await?));
        }
        if let Some(prompt) = &self.prompt {
            return self.turn(&model, &mut messages, shown, prompt, &generate).await;
        }
        let interactive = stdin().is_terminal();
        if interactive {
            note(format_args!("Running on {device}. /clear starts a new chat, and /exit leaves."));
        }
        let mut refused = 0;
        let mut lines = stdin_lines();
        while let Some(line) = read_line(&mut lines, interactive)? {
            match line.trim() {
                "" => {}
                "/exit" => break,
                "/clear" => {
                    messages.retain(Message::is_system);
                    shown.clear();
                    if self.state.is_some() {
                        model.exclusive().await?.rewind(0)?;
                        self.save(&model, &messages).await?;
                    }
                }
                command
                    if !self.raw
                        && let Some(path) = command.strip_prefix("/image ") =>
                {
                    match async { model.encode_image(&Image::open(path.trim().trim_matches(['"', '\'']))?).await }.await
                    {
                        Ok(image) => shown.push(Part::Image(image)),
                        Err(cause) if interactive => note(format_args!("not shown: {cause}")),
                        Err(cause) => return Err(cause),
                    }
                }
                _ => match self.turn(&model, &mut messages, std::mem::take(&mut shown), &line, &generate).await {
                    Err(cause) if cause.kind() == ErrorKind::ContextFull => {
                        note(format_args!("not answered: {cause}; /clear starts a new chat"));
                        refused += 1;
                    }
                    result => result?,
                },
            }
        }
        ensure!(interactive || refused == 0, ContextFull, "{refused} turn(s) did not fit the context (see --ctx)");
        Ok(())
    }

    /// The chat so far. `--system` replaces a saved system message.
    async fn restore(&self, model: &mut Model) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        if let Some(path) = self.state.as_deref().filter(|path| path.exists()) {
            let note = state_file::load(model, path).await?;
            if !note.is_empty() {
                let chat: serde_json::Value = serde_json::from_slice(&note).unwrap_or_default();
                let message = |json| Message::from_saved(json, &model.runner.raw);
                let saved = chat["messages"].as_array().and_then(|list| list.iter().map(message).collect());
                messages = saved.ok_or_else(|| error!(InvalidState, "{}: its chat cannot be read", path.display()))?;
            }
            let is_text = messages.is_empty() && !model.tokens().is_empty();
            let path = path.display();
            ensure!(!self.raw || messages.is_empty(), InvalidInput, "{path} holds a chat, which --raw would overwrite");
            ensure!(self.raw || !is_text, InvalidInput, "{path} holds a text and no chat; go on with it using --raw");
        }
        if let Some(system) = &self.system {
            messages.retain(|message| !message.is_system());
            messages.insert(0, Message::system(system));
        }
        Ok(messages)
    }

    /// `messages` grows only if the turn succeeds.
    async fn turn(
        &self,
        model: &SharedModel,
        messages: &mut Vec<Message>,
        mut parts: Vec<Part>,
        text: &str,
        options: &GenerateOptions,
    ) -> Result<()> {
        let calls = unanswered(messages);
        ensure!(
            calls.is_empty() || parts.is_empty(),
            InvalidInput,
            "a tool's result is due, and cannot show a picture"
        );
        parts.push(Part::Text(text.into()));
        let turn = match calls {
            [] => Message::user_parts(parts),
            [call] => Message::tool_result(call, text),
            [call, ..] => {
                messages.push(Message::tool_result(&call.clone(), text));
                return self.save(model, messages).await;
            }
        };
        let asked = [messages.as_slice(), &[turn]].concat();
        let context = model.exclusive().await?.context();
        let started = match (self.raw, &self.state) {
            (true, Some(_)) => {
                let input = model.exclusive().await?.resumed(text)?;
                model.enqueue(CallKind::Answer)?.generate(input, options).await
            }
            (true, None) => model.complete(text, options).await,
            (false, _) => model.chat(&asked, options).await,
        };
        let mut generation = started.map_err(|cause| match cause.kind() {
            ErrorKind::Template => error!(Template, "{cause} (--raw continues a text without one)"),
            _ => cause,
        })?;
        if let dropped @ 1.. = generation.usage().dropped_messages {
            note(format_args!("note: the {dropped} oldest messages are left out, to fit the context"));
        }
        let mut answer = Message::assistant("");
        let mut printer = Printer::default();
        let mut first = None;
        while let Some(piece) = generation.next_piece().await? {
            first.get_or_insert((Instant::now(), generation.usage().completion_tokens));
            printer.show(&piece)?;
            answer.push(piece);
        }
        let is_cut = generation.finish_reason() == Some(FinishReason::Length);
        printer.finish(is_cut)?;
        if is_cut && (options.format.is_some() || !answer.tool_calls().is_empty()) {
            note("note: the answer ran into its limit, so it may be incomplete");
            // A template cannot render half a call.
            answer = Message::assistant(answer.text());
        }
        let usage = generation.usage();
        if is_cut && usage.prompt_tokens + usage.completion_tokens == context {
            note(format_args!("note: the answer stopped because the context of {context} tokens is full (see --ctx)"));
        }
        if let Some((start, before)) = first.filter(|first| stderr().is_terminal() && usage.completion_tokens > first.1)
        {
            let speed = f64::from(usage.completion_tokens - before) / start.elapsed().as_secs_f64();
            note(format_args!("({} tokens, {speed:.1} a second)", usage.completion_tokens));
        }
        if !self.raw {
            *messages = [asked, vec![answer]].concat();
        }
        self.save(model, messages).await
    }

    async fn save(&self, model: &SharedModel, messages: &[Message]) -> Result<()> {
        let Some(path) = &self.state else { return Ok(()) };
        let chat = serde_json::json!({ "messages": Vec::from_iter(messages.iter().map(Message::to_json)) });
        state_file::save(&mut *model.exclusive().await?, path, chat.to_string().as_bytes()).await
    }
}

/// The calls that still await their results.
fn unanswered(messages: &[Message]) -> &[ToolCall] {
    let results = messages.iter().rev().take_while(|message| message.is_tool()).count();
    messages.iter().nth_back(results).and_then(|message| message.tool_calls().get(results..)).unwrap_or_default()
}

fn read_line(lines: &mut impl Iterator<Item = Result<String>>, interactive: bool) -> Result<Option<String>> {
    if interactive {
        let _ = write!(stderr(), "> ");
    }
    lines.next().transpose()
}
