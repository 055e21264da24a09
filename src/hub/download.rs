//! One file, resumed where it was left and checked before it counts as complete.

use super::http::{Client, Response, header, refusal};
use super::partial::{self, HEADER_BYTES};
use super::preview::{PREVIEWED_BYTES, preview};
use crate::engine::{Event, LoadOptions};
use crate::error::{Error, Result, ensure, error};
use crate::format::{Source, is_gguf};
use aws_lc_rs::digest;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

/// Attempts in a row that may fail without getting any further.
const ATTEMPTS: u32 = 4;

pub struct Download<'a> {
    pub client: &'a Client,
    pub url: &'a str,
    pub name: &'a str,
    pub size: Option<u64>,
    pub sha256: Option<&'a str>,
    /// Whether the target's name stands for exactly this content, so that an earlier part of it can be trusted.
    pub resumable: bool,
    pub options: &'a LoadOptions,
}

enum Failure {
    Transient(Error),
    Permanent(Error),
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn create_parent(path: &Path) -> Result<()> {
    path.parent()
        .map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(|cause| Error::io("create", parent, cause)))
}

fn open(path: &Path) -> Result<File> {
    create_parent(path)?;
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
    file.map_err(|cause| Error::io("write", path, cause))
}

impl Download<'_> {
    /// The file on its server, if it is a large one of weights of which nothing has been downloaded.
    pub fn preview(&self, target: &Path) -> Option<Source> {
        let is_weights = !self.name.ends_with(".json") && !self.name.ends_with(".jinja");
        let has_begun = self.resumable && (target.exists() || target.with_added_extension("incomplete").exists());
        let size = self.size.filter(|&size| size > PREVIEWED_BYTES && is_weights && !has_begun)?;
        Some(preview(self.client, self.url, self.name, size))
    }

    /// Other processes that want the same file wait on `lock`.
    pub fn save(&self, target: &Path, lock: &Path) -> Result<()> {
        let guard = open(lock)?;
        if let Err(fs::TryLockError::WouldBlock) = guard.try_lock() {
            self.options.report(Event::Notice(&format!("waiting for another download of {}", self.name)));
            guard.lock().map_err(|cause| Error::io("lock", lock, cause))?;
        }
        if self.resumable && target.exists() {
            return Ok(());
        }
        let partial = target.with_added_extension("incomplete");
        let mut file = open(&partial)?;
        let mut failures = 0;
        let mut furthest = 0;
        let disk = |cause| Error::io("write", &partial, cause);
        while let Err(failure) = self.attempt(&mut file, &partial) {
            let reached = file.metadata().map_err(disk)?.len();
            failures = if reached > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(reached);
            match failure {
                Failure::Transient(_) if failures < ATTEMPTS => {
                    std::thread::sleep(Duration::from_millis(200 << failures))
                }
                Failure::Transient(cause) | Failure::Permanent(cause) => return Err(cause),
            }
        }
        let verdict = self.verify(&mut file, &partial);
        drop(file);
        match verdict {
            Ok(()) => fs::rename(&partial, target).map_err(disk),
            Err(cause) => fs::remove_file(&partial).map_err(disk).and(Err(cause)),
        }
    }

    fn attempt(&self, file: &mut File, path: &Path) -> std::result::Result<(), Failure> {
        let disk = |cause| Failure::Permanent(Error::io("write", path, cause));
        let on_disk = file.metadata().map_err(disk)?.len();
        let on_disk = if self.resumable && self.size.is_some_and(|size| on_disk <= size) { on_disk } else { 0 };
        if on_disk > 0 && Some(on_disk) == self.size {
            return Ok(());
        }
        let response = self.client.get(self.url, on_disk).map_err(Failure::Transient)?;
        let mut done = self.first_byte(&response, on_disk)?;
        file.set_len(done).and_then(|()| file.seek(std::io::SeekFrom::End(0))).map_err(disk)?;
        let broken = |cause| Failure::Transient(error!(Io, "the download of {} broke off: {cause}", self.name));
        let mut on_headers = self.options.on_headers.as_ref().zip(self.size).filter(|_| is_gguf(self.name));
        for chunk in self.client.chunks(response, self.name).map_err(broken)? {
            let chunk = chunk.map_err(broken)?;
            if chunk.is_empty() || self.size.is_some_and(|size| done > size) {
                break;
            }
            file.write_all(&chunk).map_err(disk)?;
            done += chunk.len() as u64;
            self.options.report(Event::Download { file: self.name, done, total: self.size });
            if let Some((listener, size)) = on_headers.take_if(|_| done >= HEADER_BYTES) {
                listener(partial::location(path, self.name, size).map_err(disk)?);
            }
        }
        if self.size.is_some_and(|size| done < size) {
            return Err(broken(std::io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(())
    }

    /// Where in the file the body starts. A server may ignore the range that was asked for.
    fn first_byte(&self, response: &Response, asked: u64) -> std::result::Result<u64, Failure> {
        let continues =
            header(response, "content-range").is_some_and(|range| range.starts_with(&format!("bytes {asked}-")));
        match response.status().as_u16() {
            200 if header(response, "content-type").is_some_and(|kind| kind.starts_with("text/html")) => {
                Err(Failure::Permanent(error!(Io, "{}: the server sent an HTML page, not the file", self.name)))
            }
            200 => Ok(0),
            206 if continues => Ok(asked),
            408 | 429 | 500.. => Err(Failure::Transient(refusal(self.name, response))),
            _ => Err(Failure::Permanent(refusal(self.name, response))),
        }
    }

    fn verify(&self, file: &mut File, path: &Path) -> Result<()> {
        let disk = |cause| Error::io("read", path, cause);
        let name = self.name;
        let length = file.metadata().map_err(disk)?.len();
        ensure!(self.size.is_none_or(|size| size == length), Io, "{name} arrived with the wrong size; try again");
        if let Some(expected) = self.sha256 {
            let mut hash = digest::Context::new(&digest::SHA256);
            let mut buffer = vec![0; 1 << 20];
            file.rewind().map_err(disk)?;
            while let count @ 1.. = file.read(&mut buffer).map_err(disk)? {
                hash.update(&buffer[..count]);
            }
            ensure!(hex(hash.finish().as_ref()) == expected, Io, "{name} arrived damaged (wrong SHA-256); try again");
        }
        file.sync_all().map_err(disk)
    }
}
