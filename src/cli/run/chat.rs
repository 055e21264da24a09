//! The chat of `weft run`: its messages, its answers and its state file.

use crate::cli::io::note;
use crate::cli::shape::Printer;
use crate::engine::schedule::CallKind;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::{
    Answer, Audio, FinishReason, GenerateOptions, Image, Message, Model, Part, Piece, SharedModel, ToolCall, state_file,
};
use std::io::{IsTerminal, stderr};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Instant;

pub struct Chat {
    model: SharedModel,
    options: GenerateOptions,
    /// Turns are continued as texts, and there are no messages.
    pub is_raw: bool,
    pub state: Option<PathBuf>,
    pub messages: Vec<Message>,
    /// These go before the next turn.
    attached: Vec<Part>,
    attached_text: String,
    dropped_messages: u32,
    /// Setting it stops the answer that is being written.
    pub interrupt: Arc<AtomicBool>,
}

impl Chat {
    pub async fn open(
        mut model: Model,
        options: GenerateOptions,
        is_raw: bool,
        state: Option<PathBuf>,
    ) -> Result<Self> {
        let messages = match state.as_deref().filter(|path| path.exists()) {
            Some(path) => restore(&mut model, path, is_raw).await?,
            None => Vec::new(),
        };
        Ok(Self {
            model: model.share(),
            options,
            is_raw,
            state,
            messages,
            attached: Vec::new(),
            attached_text: String::new(),
            dropped_messages: 0,
            interrupt: Arc::default(),
        })
    }

    /// It replaces any other.
    pub fn set_system(&mut self, text: &str) {
        self.messages.retain(|message| !message.is_system());
        self.messages.insert(0, Message::system(text));
    }

    pub async fn attach_audio(&mut self, audio: &Audio) -> Result<()> {
        self.attached.push(Part::Audio(self.model.encode_audio(audio).await?));
        Ok(())
    }

    pub async fn attach_image(&mut self, image: &Image) -> Result<()> {
        self.attached.push(Part::Image(self.model.encode_image(image).await?));
        Ok(())
    }

    pub fn attach_text(&mut self, text: &str) {
        self.attached_text = self.after_attached(text);
    }

    pub fn has_attached_text(&self) -> bool {
        !self.attached_text.is_empty()
    }

    pub fn drop_attachments(&mut self) {
        self.attached.clear();
        self.attached_text.clear();
    }

    /// A blank line sets the parts of a message apart. A raw text is kept exactly.
    fn after_attached(&self, text: &str) -> String {
        match self.is_raw || self.attached_text.is_empty() || text.is_empty() {
            true => format!("{}{text}", self.attached_text),
            false => format!("{}\n\n{text}", self.attached_text.trim_end_matches(['\r', '\n'])),
        }
    }

    /// The system message stays.
    pub async fn clear(&mut self) -> Result<()> {
        self.messages.retain(Message::is_system);
        self.drop_attachments();
        self.model.exclusive().await?.rewind(0)?;
        self.save().await
    }

    /// Takes back the user's last message, and all that came after it.
    pub async fn undo(&mut self) -> Result<()> {
        let last = self.messages.iter().rposition(Message::is_user);
        self.messages.truncate(last.ok_or_else(|| error!(InvalidInput, "there is no turn to undo"))?);
        if self.messages.iter().all(Message::is_system) { self.clear().await } else { self.save().await }
    }

    /// Replaces the last answer.
    pub async fn retry(&mut self) -> Result<()> {
        let last = self.messages.iter().rposition(Message::is_assistant);
        let asked = self.messages[..last.ok_or_else(|| error!(InvalidInput, "there is no answer to retry"))?].to_vec();
        // The same seed would give the same answer.
        self.options.seed = self.options.seed.map(|seed| seed.wrapping_add(1));
        self.answer(asked, "").await
    }

    /// The chat changes only if the turn succeeds.
    pub async fn turn(&mut self, text: &str) -> Result<()> {
        let text = self.after_attached(text);
        let calls = unanswered(&self.messages);
        ensure!(
            calls.is_empty() || self.attached.is_empty(),
            InvalidInput,
            "a tool's result is due, and cannot show a picture"
        );
        let turn = match calls.first() {
            Some(call) => Message::tool_result(call, &text),
            None => Message::user_parts([&self.attached[..], &[Part::Text(text.clone())]].concat()),
        };
        if calls.len() > 1 {
            self.messages.push(turn);
            self.save().await?;
        } else {
            self.answer([&self.messages[..], &[turn]].concat(), &text).await?;
        }
        self.drop_attachments();
        Ok(())
    }

    /// `text` is what a raw turn continues.
    async fn start(&self, asked: &[Message], text: &str) -> Result<Answer> {
        let Self { model, options, .. } = self;
        let started = match (self.is_raw, &self.state) {
            (true, Some(_)) => {
                let input = model.exclusive().await?.resumed(text)?;
                model.enqueue(CallKind::Answer)?.generate(input, options).await
            }
            (true, None) => model.complete(text, options).await,
            (false, _) => model.chat(asked, options).await,
        };
        started.map_err(|cause| match cause.kind() {
            ErrorKind::Template => error!(Template, "{cause} (--raw continues a text without one)"),
            _ => cause,
        })
    }

    async fn answer(&mut self, asked: Vec<Message>, text: &str) -> Result<()> {
        let context = self.model.exclusive().await?.context();
        let mut answer = self.start(&asked, text).await?;
        let dropped = answer.usage().dropped_messages;
        if std::mem::replace(&mut self.dropped_messages, dropped) != dropped && dropped > 0 {
            note(format_args!("note: the {dropped} oldest messages are left out, to fit the context"));
        }
        let mut message = Message::assistant("");
        let mut printer = Printer::default();
        let mut first = None;
        while let Some(piece) = self.next_piece(&mut answer).await? {
            first.get_or_insert((Instant::now(), answer.usage().completion_tokens));
            printer.show(&piece)?;
            message.push(piece);
        }
        let (finish, usage) = (answer.finish_reason(), answer.usage());
        drop(answer);

        let is_cut = matches!(finish, None | Some(FinishReason::Length));
        printer.finish(is_cut)?;
        if finish.is_none() {
            note("(stopped)");
        } else if is_cut && (self.options.format.is_some() || !message.tool_calls().is_empty()) {
            note("note: the answer ran into its limit, so it may be incomplete");
        }
        if is_cut && (self.options.format.is_some() || !message.tool_calls().is_empty()) {
            // A template cannot render half a call.
            message = Message::assistant(message.text());
        }
        if is_cut && usage.prompt_tokens + usage.completion_tokens == context {
            note(format_args!("note: the answer stopped because the context of {context} tokens is full (see --ctx)"));
        }
        if let Some((start, before)) = first.filter(|first| stderr().is_terminal() && usage.completion_tokens > first.1)
        {
            let speed = f64::from(usage.completion_tokens - before) / start.elapsed().as_secs_f64();
            note(format_args!("({} tokens, {speed:.1} tokens/s)", usage.completion_tokens));
        }
        if !self.is_raw {
            self.messages = [asked, vec![message]].concat();
        }
        self.save().await
    }

    /// `None` also after an interrupt. The future is polled after every step, within a prompt too.
    async fn next_piece(&self, answer: &mut Answer) -> Result<Option<Piece>> {
        let mut piece = pin!(answer.next_piece());
        std::future::poll_fn(|context| match self.interrupt.load(Ordering::Relaxed) {
            true => Poll::Ready(Ok(None)),
            false => piece.as_mut().poll(context),
        })
        .await
    }

    /// To the state file, if there is one.
    pub async fn save(&self) -> Result<()> {
        match &self.state {
            Some(path) => self.save_to(path).await,
            None => Ok(()),
        }
    }

    pub async fn save_to(&self, path: &Path) -> Result<()> {
        state_file::save(&mut *self.model.exclusive().await?, path, self.to_json().to_string().as_bytes()).await
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({ "messages": Vec::from_iter(self.messages.iter().map(Message::to_json)) })
    }
}

/// The chat in a state file.
async fn restore(model: &mut Model, path: &Path, is_raw: bool) -> Result<Vec<Message>> {
    let note = state_file::load(model, path).await?;
    let path = path.display();
    let mut messages = Vec::new();
    if !note.is_empty() {
        let chat: serde_json::Value = serde_json::from_slice(&note).unwrap_or_default();
        let message = |json| Message::from_saved(json, &model.runner.raw);
        let saved = chat["messages"].as_array().and_then(|list| list.iter().map(message).collect());
        messages = saved.ok_or_else(|| error!(InvalidState, "{path}: its chat cannot be read"))?;
    }
    let is_text = messages.is_empty() && !model.tokens().is_empty();
    ensure!(!is_raw || messages.is_empty(), InvalidInput, "{path} holds a chat, which --raw would overwrite");
    ensure!(is_raw || !is_text, InvalidInput, "{path} holds a text and no chat; go on with it using --raw");
    Ok(messages)
}

/// The calls that still await their results.
fn unanswered(messages: &[Message]) -> &[ToolCall] {
    let results = messages.iter().rev().take_while(|message| message.is_tool()).count();
    messages.iter().nth_back(results).and_then(|message| message.tool_calls().get(results..)).unwrap_or_default()
}
