//! The start of a GGUF file that is still being downloaded, which has its headers.

use crate::engine::load::Location;
use crate::error::Result;
use crate::format::{ByteSource, Folder, Source};
use crate::platform::BoxFuture;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

/// The largest vocabularies make headers of 16 MB.
pub const HEADER_BYTES: u64 = 24 << 20;

#[derive(Clone)]
struct PartialFile {
    name: String,
    start: Arc<Vec<u8>>,
    /// Of the whole file.
    size: u64,
}

pub fn location(path: &Path, name: &str, size: u64) -> std::io::Result<Location> {
    let mut start = Vec::new();
    File::open(path)?.take(HEADER_BYTES).read_to_end(&mut start)?;
    let file = PartialFile { name: name.into(), start: Arc::new(start), size };
    Ok(Location { folder: Box::new(file), gguf: Some(name.into()) })
}

impl Folder for PartialFile {
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(async move { Ok((name == self.name).then(|| Arc::new(self.clone()) as Source)) })
    }
}

impl ByteSource for PartialFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        ByteSource::read(&*self.start, offset, length)
    }
}
