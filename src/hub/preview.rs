//! The headers of a large file of weights, read from its server before it is downloaded.

use super::http::{Chunks, Client, header, refusal};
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
    start: Mutex<Start>,
}

/// One request serves every read, so the server need not honour ranges. Dropping it ends the request.
#[derive(Default)]
struct Start {
    bytes: Vec<u8>,
    rest: Option<Chunks>,
}

pub fn preview(client: &Client, url: &str, name: &str, size: u64) -> Source {
    Arc::new(Preview { client: client.clone(), url: url.into(), name: name.into(), size, start: Mutex::default() })
}

impl Preview {
    fn broken(&self, cause: impl std::fmt::Display) -> Error {
        error!(Io, "the download of {} broke off: {cause}", self.name)
    }

    fn read_up_to(&self, start: &mut Start, end: usize) -> Result<()> {
        let mut rest = match start.rest.take() {
            Some(rest) => rest,
            None => {
                start.bytes.clear();
                self.request()?
            }
        };
        while start.bytes.len() < end {
            let chunk = rest.next().transpose().map_err(|cause| self.broken(cause))?;
            start.bytes.extend(chunk.ok_or_else(|| self.broken("it ended early"))?);
        }
        start.rest = Some(rest);
        Ok(())
    }

    fn request(&self) -> Result<Chunks> {
        let response = self.client.get(&self.url, 0)?;
        if response.status() != 200 {
            return Err(refusal(&self.name, &response));
        }
        if header(&response, "content-type").is_some_and(|kind| kind.starts_with("text/html")) {
            return Err(error!(Io, "{}: the server sent an HTML page, not the file", self.name));
        }
        self.client.chunks(response, &self.name).map_err(|cause| self.broken(cause))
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
            Ok(start.bytes[offset as usize..end].to_vec())
        })
    }

    fn is_preview(&self) -> bool {
        true
    }
}
