//! Reads a message from the terminal, with editing, history and several lines.

use crate::engine::load::cache_files::CacheFile;
use crate::error::{Error, Result, error};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Cmd, Config, DefaultEditor, KeyCode, KeyEvent, Modifiers};
use std::io::{IsTerminal, stdout};
use std::path::PathBuf;

const HISTORY_ENTRIES: usize = 1000;
/// It opens and closes a message of several lines.
const QUOTES: &str = "\"\"\"";

pub enum Input {
    Text(String),
    Interrupt,
    End,
}

pub struct Editor {
    editor: DefaultEditor,
    history_file: Option<PathBuf>,
}

fn failed(cause: ReadlineError) -> Error {
    error!(Io, "cannot read from the terminal: {cause}")
}

impl Editor {
    pub fn new() -> Result<Self> {
        // A file that takes the answers should not get the prompts too.
        let behavior = if stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm };
        let config = Config::builder().max_history_size(HISTORY_ENTRIES).map_err(failed)?.behavior(behavior);
        let mut editor = DefaultEditor::with_config(config.build()).map_err(failed)?;
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let history_file = CacheFile::history().path;
        // The chat works as well without a history that can be read or written.
        if let Some(path) = &history_file {
            let _ = path.parent().map(std::fs::create_dir_all);
            let _ = editor.load_history(path);
        }
        Ok(Self { editor, history_file })
    }

    pub fn read(&mut self) -> Result<Input> {
        let text = match self.read_lines() {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => return Ok(Input::Interrupt),
            Err(ReadlineError::Eof) => return Ok(Input::End),
            Err(cause) => return Err(failed(cause)),
        };
        if self.editor.add_history_entry(&text).map_err(failed)?
            && let Some(path) = &self.history_file
        {
            let _ = self.editor.append_history(path);
        }
        Ok(Input::Text(text))
    }

    /// What is pasted comes as one line, with its line feeds in it.
    fn read_lines(&mut self) -> rustyline::Result<String> {
        let mut text = self.editor.readline("> ")?;
        if let Some(rest) = text.strip_prefix(QUOTES).filter(|rest| !rest.contains(QUOTES)) {
            let mut block = rest.to_owned();
            while !block.ends_with(QUOTES) {
                block = format!("{block}\n{}", self.editor.readline(". ")?);
            }
            return Ok(block[..block.len() - QUOTES.len()].trim_matches('\n').into());
        }
        while let Some(start) = text.strip_suffix('\\') {
            text = format!("{start}\n{}", self.editor.readline(". ")?);
        }
        Ok(text)
    }
}
