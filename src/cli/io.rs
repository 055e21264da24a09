//! Standard streams and files, with failures as errors.

use crate::error::{Error, Result, error};
use std::fmt::Display;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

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

pub fn read_stdin() -> Result<String> {
    let mut text = String::new();
    io::stdin().read_to_string(&mut text).map_err(|cause| error!(Io, "cannot read stdin: {cause}"))?;
    Ok(text)
}

/// Without a byte-order mark.
pub fn read_file(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn parse_json(text: &str, name: impl Display) -> Result<serde_json::Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| error!(InvalidInput, "{name} is not valid JSON: {cause}"))
}
