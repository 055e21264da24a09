//! Where bytes come from.

use crate::error::{Result, ensure, error};
use crate::platform::{BoxFuture, Shareable};
use std::sync::Arc;

/// Tensors are read in pieces of about this size, so host memory does not grow with the model.
pub const PIECE_BYTES: usize = 4 << 20;
const MAX_TEXT_BYTES: u64 = 256 << 20;

pub trait ByteSource: Shareable {
    fn size(&self) -> u64;
    /// Exactly `length` bytes, or an error.
    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>>;

    /// Whether it is only good for its headers, since [`Folder::peek`] has not downloaded it.
    fn is_preview(&self) -> bool {
        false
    }
}

pub type Source = Arc<dyn ByteSource>;

/// Named files that belong together: a directory, a hub repository, files picked in a page.
pub trait Folder: Shareable {
    /// `None` when there is no such file.
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>>;

    /// Like [`Self::open`], but a large file of weights stays on its server, where its headers can be read.
    fn peek<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        self.open(name)
    }

    /// Whether a file opened so far has come from a server, and not from a cache.
    fn has_downloads(&self) -> bool {
        false
    }

    /// Removes from the cache what has been downloaded.
    fn discard(&self) {}

    /// The files that [`Self::open`] can find, as far as the folder can tell. A URL cannot.
    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// Says that the files opened so far make a whole model.
    fn mark_complete(&self) -> Result<()> {
        Ok(())
    }
}

impl ByteSource for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        let bytes = usize::try_from(offset).ok().and_then(|start| self.get(start..)?.get(..length));
        Box::pin(async move { bytes.map(<[u8]>::to_vec).ok_or_else(|| error!(Io, "read past the end of the data")) })
    }
}

pub async fn read_text(folder: &dyn Folder, name: &str) -> Result<Option<String>> {
    let Some(source) = folder.open(name).await? else { return Ok(None) };
    ensure!(source.size() <= MAX_TEXT_BYTES, InvalidModel, "{name} is larger than {MAX_TEXT_BYTES} bytes");
    let bytes = source.read(0, source.size() as usize).await?;
    let text = into_text(bytes).map_err(|line| error!(InvalidModel, "{name} is not UTF-8 text at line {line}"))?;
    Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
}

/// The error is the first line that is not UTF-8.
pub fn into_text(bytes: Vec<u8>) -> std::result::Result<String, usize> {
    String::from_utf8(bytes)
        .map_err(|cause| cause.as_bytes()[..cause.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count())
}

pub async fn read_json(folder: &dyn Folder, name: &str) -> Result<Option<serde_json::Value>> {
    read_text(folder, name).await?.map(|text| parse_json(text.as_bytes(), name)).transpose()
}

pub fn parse_json(bytes: &[u8], name: &str) -> Result<serde_json::Value> {
    serde_json::from_slice(bytes).map_err(|cause| error!(InvalidModel, "{name} is not valid JSON: {cause}"))
}

/// Names what a file is when it is one of the things that failed downloads leave behind.
pub(super) async fn refuse_failed_download(source: &Source) -> Result<()> {
    ensure!(source.size() > 0, InvalidModel, "the file is empty");
    let start = source.read(0, source.size().min(64) as usize).await?;
    for (magic, what) in
        [(&b"PK\x03\x04"[..], "a zip archive or a PyTorch pickle"), (b"\x1f\x8b\x08", "gzip-compressed")]
    {
        // A safetensors file starts with a length, which may spell anything.
        let is_safetensors = start.get(4..9).is_some_and(|rest| rest == b"\0\0\0\0{");
        ensure!(
            is_safetensors || !start.starts_with(magic),
            InvalidModel,
            "this is {what}, not a GGUF or safetensors file"
        );
    }
    ensure!(
        start.iter().any(|&byte| byte != 0),
        InvalidModel,
        "it starts with zeros, so the file is incomplete; download it again"
    );
    let start = String::from_utf8_lossy(&start).trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']).to_lowercase();
    ensure!(
        !["{\"", "<?xml", "entry not found"].iter().any(|reply| start.starts_with(reply)) || start.contains('\0'),
        InvalidModel,
        "this is a server's message or a settings file, not a model: it starts with {start:?}"
    );
    ensure!(
        !start.starts_with("version https://git-lfs"),
        InvalidModel,
        "this is a Git LFS pointer, not the model; run `git lfs pull`"
    );
    ensure!(
        !start.starts_with("<!doctype") && !start.starts_with("<html"),
        InvalidModel,
        "this is an HTML page, not a model; download the file itself"
    );
    Ok(())
}
