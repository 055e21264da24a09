//! Standard streams and files, with failures as errors.

use crate::error::{Error, Result, ensure, error};
use crate::format::into_text;
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

/// A reader that has gone away, as `head` does, ends the program quietly.
pub fn print(text: impl Display) -> Result<()> {
    let mut out = io::stdout().lock();
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        result => result.map_err(|cause| error!(Io, "cannot write to stdout: {cause}")),
    }
}

macro_rules! say {
    ($($text:tt)*) => { $crate::cli::io::print(format_args!("{}\n", format_args!($($text)*))) };
}

pub(super) use say;

pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// UTF-16 with a byte-order mark, as PowerShell writes it, becomes UTF-8. All else stays as it is.
fn as_utf8(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes)
}

fn not_text(name: impl Display, line: usize) -> Error {
    error!(InvalidInput, "{name} is not UTF-8 text at line {line}")
}

fn read_all(reader: impl Read, name: impl Display) -> Result<String> {
    let mut bytes = Vec::new();
    as_utf8(reader).read_to_end(&mut bytes).map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
    into_text(bytes).map_err(|line| not_text(name, line))
}

pub fn read_stdin() -> Result<String> {
    read_all(io::stdin(), "stdin")
}

/// Whether a pipe or a file on stdin has bytes to read. None is read.
pub fn is_stdin_waiting() -> bool {
    #[cfg(unix)]
    let bytes = rustix::io::ioctl_fionread(io::stdin()).ok();
    // The length of a pipe is what it holds.
    #[cfg(windows)]
    let bytes = std::os::windows::io::AsHandle::as_handle(&io::stdin())
        .try_clone_to_owned()
        .and_then(|handle| File::from(handle).metadata())
        .map(|file| file.len())
        .ok();
    !io::stdin().is_terminal() && bytes > Some(0)
}

/// As they arrive, without their ends or a byte-order mark.
pub fn stdin_lines() -> impl Iterator<Item = Result<String>> {
    BufReader::new(as_utf8(io::stdin())).lines().zip(1..).map(|(line, number)| match line {
        Ok(line) => Ok(line.trim_start_matches('\u{feff}').into()),
        Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Err(not_text("stdin", number)),
        Err(cause) => Err(error!(Io, "cannot read stdin: {cause}")),
    })
}

/// Without a byte-order mark.
pub fn read_file(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
    Ok(read_all(file, path.display())?.trim_start_matches('\u{feff}').to_owned())
}

/// Refuses an output that would replace one of `inputs`, or a part of a checkpoint among them.
pub fn keep_inputs<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let name = output.display();
    let is_weights = output.extension().is_some_and(|extension| extension == "safetensors");
    ensure!(!is_weights, InvalidInput, "{name} is the name of a checkpoint's weights; write to another file");
    let Some(output) = output.canonicalize().ok().filter(|path| path.is_file()) else { return Ok(()) };
    let is_part = |path: &PathBuf| {
        path.extension()
            .is_some_and(|extension| ["json", "jinja", "safetensors"].iter().any(|known| extension == *known))
    };
    for input in inputs {
        let parts = fs::read_dir(input).into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_part);
        let is_read = parts.chain([input.into()]).any(|path| path.canonicalize().is_ok_and(|path| path == output));
        ensure!(!is_read, InvalidInput, "{name} is read by this command; write to another file");
    }
    Ok(())
}

pub fn parse_json(text: &str, name: impl Display) -> Result<serde_json::Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| error!(InvalidInput, "{name} is not valid JSON: {cause}"))
}
