//! Standard streams and files, with failures as errors.

use crate::error::{Error, Result, error};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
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

/// A file that takes its name only once it is whole, so that a failure never damages an earlier one.
pub struct OutputFile {
    pub writer: BufWriter<File>,
    path: PathBuf,
    /// Absent for a device or a pipe, which is written in place.
    partial: Option<PathBuf>,
}

impl OutputFile {
    pub fn create(path: &Path) -> Result<Self> {
        let in_place = path.metadata().is_ok_and(|existing| !existing.is_file());
        let partial = (!in_place).then(|| path.with_added_extension(format!("{}.partial", std::process::id())));
        let file = File::create(partial.as_deref().unwrap_or(path)).map_err(|cause| Error::io("write", path, cause))?;
        Ok(Self { writer: BufWriter::new(file), path: path.into(), partial })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).map_err(|cause| Error::io("write", &self.path, cause))
    }

    pub fn commit(mut self) -> Result<()> {
        let flushed = self.writer.flush();
        let renamed = |()| self.partial.as_ref().map_or(Ok(()), |partial| fs::rename(partial, &self.path));
        flushed.and_then(renamed).map_err(|cause| Error::io("write", &self.path, cause))
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if let Some(partial) = &self.partial {
            let _ = fs::remove_file(partial);
        }
    }
}
