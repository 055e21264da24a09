//! `weft run`.

mod chat;
mod editor;
mod terminal;

use super::flags::{Lora, one_of};
use super::io::{is_stdin_waiting, note, read_file, read_stdin, stdin_lines};
use super::sampling::Sampling;
use super::shape::Shape;
use crate::error::{ErrorKind, Result, ensure};
use crate::format::file::{FileLock, OutputFile};
use crate::{Audio, GenerateOptions, Image, LoadOptions, Truncation};
use chat::Chat;
use clap::Args;
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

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
    /// Play this recording with the first turn, to a model that hears; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "raw")]
    audio: Vec<PathBuf>,
    /// Put this file's text before the prompt; - is stdin; may be repeated
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Go on from the chat or text in this file, if there is one, and save it there after each answer
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Stop after this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Stop at this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    stop: Vec<String>,
    /// auto leaves out the oldest turns of a chat that is too long for the context [default: auto on a terminal]
    #[arg(long, ignore_case = true, conflicts_with = "raw", value_parser = one_of(Truncation::NAMES))]
    truncation: Option<Truncation>,
    #[command(flatten)]
    draws: Sampling,
    #[command(flatten)]
    shape: Shape,
}

impl Run {
    pub async fn run(self, options: LoadOptions, lora: &Lora) -> Result<()> {
        let stdin_files = self.file.iter().filter(|path| is_stdin(path)).count();
        ensure!(stdin_files <= 1, InvalidInput, "--file - is given twice, and stdin can be read only once");
        let reads_turns = self.prompt.is_none() && stdin_files == 0;
        let is_interactive = reads_turns && stdin().is_terminal();
        let usual_truncation = if is_interactive && !self.raw { Truncation::Auto } else { Truncation::Disabled };
        let generate = GenerateOptions {
            max_tokens: self.max_tokens,
            stop: self.stop.clone(),
            truncation: self.truncation.unwrap_or(usual_truncation),
            ..self.draws.over(self.shape.options()?)
        };
        generate.rule()?;
        generate.request().check()?;
        // A file that cannot be read or written should not cost a load or an answer first.
        let texts = self.file.iter().map(|path| read_text(path)).collect::<Result<Vec<_>>>()?;
        self.state.as_deref().map(OutputFile::create).transpose()?;
        let on_wait = || note("note: waiting for another run on this state file to end");
        let _lock = self.state.as_deref().map(|path| FileLock::acquire(path, on_wait)).transpose()?;
        let recordings = self.audio.iter().map(Audio::open).collect::<Result<Vec<_>>>()?;
        let images = self.image.iter().map(Image::open).collect::<Result<Vec<_>>>()?;

        let model = lora.load(&self.model, &options).await?;
        let device = model.device_name();
        let mut chat = Chat::open(model, generate, self.raw, self.state).await?;
        if let Some(system) = &self.system {
            chat.set_system(system);
        }
        for image in &images {
            chat.attach_image(image).await?;
        }
        for audio in &recordings {
            chat.attach_audio(audio).await?;
        }
        texts.iter().for_each(|text| chat.attach_text(text));
        if is_interactive {
            note(format_args!("Running on {device}. /help lists the commands, and /exit leaves."));
            terminal::run(&mut chat).await
        } else if reads_turns {
            answer_lines(&mut chat).await
        } else {
            answer_once(&mut chat, self.prompt.as_deref().unwrap_or_default()).await
        }
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn read_text(path: &Path) -> Result<String> {
    if is_stdin(path) { Ok(read_stdin()?.trim_start_matches('\u{feff}').into()) } else { read_file(path) }
}

async fn answer_once(chat: &mut Chat, prompt: &str) -> Result<()> {
    let tell = || note("note: the text on stdin is not read; --file - puts it before the prompt");
    let was_waiting = is_stdin_waiting();
    was_waiting.then(tell);
    chat.turn(prompt).await?;
    // A slow program before the pipe may have written only now.
    (!was_waiting && is_stdin_waiting()).then(tell);
    Ok(())
}

/// Each line is a turn. Scripts send any text, so this has only the three commands that it always had.
async fn answer_lines(chat: &mut Chat) -> Result<()> {
    let mut refused = 0;
    for line in stdin_lines() {
        let line = line?;
        match line.trim() {
            "" => {}
            "/exit" => break,
            "/clear" => chat.clear().await?,
            command
                if !chat.is_raw
                    && let Some(path) = command.strip_prefix("/image ") =>
            {
                chat.attach_image(&Image::open(unquoted(path))?).await?;
            }
            _ => match chat.turn(&line).await {
                Err(cause) if cause.kind() == ErrorKind::ContextFull => {
                    note(format_args!("not answered: {cause}; /clear starts a new chat"));
                    chat.drop_attachments();
                    refused += 1;
                }
                result => result?,
            },
        }
    }
    ensure!(refused == 0, ContextFull, "{refused} turn(s) did not fit the context (see --ctx)");
    if chat.has_attached_text() { chat.turn("").await } else { Ok(()) }
}

/// A terminal puts a file that is dropped on it in quotes.
fn unquoted(path: &str) -> &str {
    path.trim().trim_matches(['"', '\''])
}
