//! The headers of a large file of weights, read from its server before it is downloaded.

use super::http::{Client, header, refusal};
use crate::error::{Error, Result, error};
use crate::format::{ByteSource, Source};
use crate::platform::BoxFuture;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// A smaller file is downloaded at once, since its headers are a good part of it.
pub const PREVIEWED_BYTES: u64 = 4 << 20;
const ATTEMPTS: u32 = 4;

struct Preview {
    client: Client,
    url: String,
    name: String,
    size: u64,
    /// The start of the file, as far as it has been read.
    start: Mutex<Vec<u8>>,
}

pub fn preview(client: &Client, url: &str, name: &str, size: u64) -> Source {
    Arc::new(Preview { client: client.clone(), url: url.into(), name: name.into(), size, start: Mutex::default() })
}

impl Preview {
    fn broken(&self, cause: impl std::fmt::Display) -> Error {
        error!(Io, "the download of {} broke off: {cause}", self.name)
    }

    /// The request ends with the read, since a small server answers only one at a time.
    fn read_up_to(&self, start: &mut Vec<u8>, end: usize) -> Result<()> {
        if end <= start.len() {
            return Ok(());
        }
        let response = self.client.get(&self.url, start.len() as u64)?;
        let range = format!("bytes {}-", start.len());
        match response.status().as_u16() {
            200 => start.clear(),
            206 if header(&response, "content-range").is_some_and(|sent| sent.starts_with(&range)) => {}
            _ => return Err(refusal(&self.name, &response)),
        }
        if header(&response, "content-type").is_some_and(|kind| kind.starts_with("text/html")) {
            return Err(error!(Io, "{}: the server sent an HTML page, not the file", self.name));
        }
        let mut chunks = self.client.chunks(response, &self.name).map_err(|cause| self.broken(cause))?;
        while start.len() < end {
            let chunk = chunks.next().transpose().map_err(|cause| self.broken(cause))?;
            start.extend(chunk.ok_or_else(|| self.broken("it ended early"))?);
        }
        Ok(())
    }
}

impl ByteSource for Preview {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async move {
            let mut start = self.start.lock().unwrap_or_else(PoisonError::into_inner);
            let end = offset as usize + length;
            let mut failures = 0;
            while let Err(cause) = self.read_up_to(&mut start, end) {
                failures += 1;
                if failures == ATTEMPTS {
                    return Err(cause);
                }
                std::thread::sleep(Duration::from_millis(200 << failures));
            }
            Ok(start[offset as usize..end].to_vec())
        })
    }

    fn is_preview(&self) -> bool {
        true
    }
}
