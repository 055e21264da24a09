//! The interactive chat and its commands.

use super::chat::Chat;
use super::editor::{Editor, Input};
use super::unquoted;
use crate::cli::io::{note, read_file};
use crate::error::{ErrorKind, Result, bail, ensure, error};
use crate::format::file::OutputFile;
use crate::{Image, Message};
use signal_hook::consts::SIGINT;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

const HELP: &str = r#"/system [TEXT]  Sets the system message, or shows it
/retry          Answers the last message again
/undo           Takes back the last message and its answer
/clear          Starts a new chat
/file FILE      Puts a file's text before the next message
/image FILE     Shows a picture with the next message
/save FILE      Saves the chat for --state FILE, or as text if FILE ends in .md, .txt or .json
/exit           Leaves, as Ctrl-D does

Ctrl-C stops an answer. Up and Ctrl-R find earlier messages.
For several lines, paste them, press Alt-Enter, end a line with \, or put them between """ and """."#;

/// What shells report for a program that was interrupted.
const INTERRUPTED: i32 = 130;

pub async fn run(chat: &mut Chat) -> Result<()> {
    // A second interrupt within one answer ends the program, in case a step never does.
    signal_hook::flag::register_conditional_shutdown(SIGINT, INTERRUPTED, chat.interrupt.clone())
        .and_then(|_| signal_hook::flag::register(SIGINT, chat.interrupt.clone()))
        .map_err(|cause| error!(Io, "cannot catch Ctrl-C: {cause}"))?;
    let mut editor = Editor::new()?;
    let mut saved = Vec::from_iter(chat.state.clone());
    loop {
        let input = editor.read()?;
        chat.interrupt.store(false, Ordering::Relaxed);
        let text = match input {
            Input::Text(text) => text,
            Input::Interrupt => {
                note("/exit or Ctrl-D leaves.");
                continue;
            }
            Input::End => return Ok(()),
        };
        let done = match command_of(&text) {
            Some(("exit" | "quit" | "bye", "")) => return Ok(()),
            Some((name, argument)) => obey(chat, name, argument, &mut saved).await,
            None if text.trim().is_empty() => Ok(()),
            None => chat.turn(&text).await.map_err(|cause| cause.about("not answered")),
        };
        match done {
            Err(cause) if cause.kind() == ErrorKind::Device => return Err(cause),
            Err(cause) if cause.kind() == ErrorKind::ContextFull => {
                chat.drop_attachments();
                note(format_args!("{cause} (see --ctx)"));
            }
            Err(cause) => note(cause),
            Ok(()) => {}
        }
    }
}

/// A name and its argument. A message that starts with a path or a comment is no command.
fn command_of(text: &str) -> Option<(&str, &str)> {
    let line = text.trim().strip_prefix('/')?;
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_word = name == "?" || (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase()));
    // Qwen's models take this as a part of a message.
    let is_for_model = name == "think";
    (is_word && !is_for_model).then_some((name, argument.trim()))
}

/// `saved` has the files that this chat has been saved to.
async fn obey(chat: &mut Chat, name: &str, argument: &str, saved: &mut Vec<PathBuf>) -> Result<()> {
    let needs_messages = ["system", "retry", "undo", "image"].contains(&name);
    ensure!(!(needs_messages && chat.is_raw), InvalidInput, "/{name} does not go with --raw");
    match (name, argument) {
        ("help" | "?", _) => note(HELP),
        ("system", "") => match chat.messages.iter().find(|message| message.is_system()) {
            Some(message) => note(message.text()),
            None => note("There is no system message."),
        },
        ("system", text) => {
            chat.set_system(text);
            chat.save().await?;
            note("The system message is set.");
        }
        ("retry", "") => chat.retry().await?,
        ("undo", "") => {
            chat.undo().await?;
            note("The last turn is taken back.");
        }
        ("clear", "") => {
            chat.clear().await?;
            note("The chat is new.");
        }
        ("file" | "image" | "save", "") => bail!(InvalidInput, "/{name} needs the name of a file"),
        ("file", path) => chat.attach_text(&read_file(unquoted(path).as_ref())?),
        ("image", path) => {
            let attached = async { chat.attach_image(&Image::open(unquoted(path))?).await };
            attached.await.map_err(|cause| cause.about("not shown"))?;
        }
        ("save", path) => save(chat, unquoted(path).as_ref(), saved).await?,
        ("retry" | "undo" | "clear" | "exit", _) => bail!(InvalidInput, "/{name} takes nothing after it"),
        _ => bail!(InvalidInput, "there is no command /{name}; /help lists them"),
    }
    Ok(())
}

async fn save(chat: &Chat, path: &Path, saved: &mut Vec<PathBuf>) -> Result<()> {
    let name = path.display();
    let is_free = saved.iter().any(|own| own == path) || !path.metadata().is_ok_and(|file| file.len() > 0);
    ensure!(is_free, InvalidInput, "{name} exists, and is not from this chat; choose another name");
    let is_state_file = chat.state.as_deref() == Some(path);
    let text =
        match path.extension().and_then(|extension| extension.to_str()).filter(|_| !is_state_file && !chat.is_raw) {
            Some("json") => Some(format!("{:#}\n", chat.to_json())),
            Some("md" | "txt") => Some(Vec::from_iter(chat.messages.iter().map(as_markdown)).join("\n")),
            _ => None,
        };
    if let Some(text) = text {
        let mut file = OutputFile::create(path)?;
        file.write(text.as_bytes())?;
        file.commit()?;
        note(format_args!("Saved to {name}."));
    } else {
        chat.save_to(path).await?;
        note(format_args!("Saved. --state {name} goes on from here."));
    }
    saved.push(path.into());
    Ok(())
}

fn as_markdown(message: &Message) -> String {
    let json = message.to_json();
    let calls = message.tool_calls().iter().map(|call| format!("\n\n`{}({})`", call.name, call.arguments));
    format!("## {}\n\n{}{}\n", json["role"].as_str().unwrap_or_default(), message.text(), String::from_iter(calls))
}
