//! Files and directories as byte sources.

pub use super::output::{FileLock, OutputFile};
use super::{ByteSource, Folder, Source};
use crate::error::{Error, Result};
use crate::platform::BoxFuture;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

struct FileSource {
    path: PathBuf,
    size: u64,
    modified: Option<SystemTime>,
    file: Mutex<File>,
}

/// `None` when there is no such file.
pub fn open_file(path: &Path) -> Result<Option<Source>> {
    match File::open(path).and_then(|file| Ok((file.metadata()?, file))) {
        Ok((about, file)) => {
            let size = about.len();
            let modified = about.modified().ok();
            Ok(Some(Arc::new(FileSource { path: path.to_owned(), size, modified, file: Mutex::new(file) })))
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::io("open", path, cause)),
    }
}

impl ByteSource for FileSource {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async move {
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            let mut bytes = vec![0; length];
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.read_exact(&mut bytes))
                .map_err(|cause| Error::io("read", &self.path, cause))?;
            // A model's fingerprint is read long after its weights, and must describe the same bytes.
            if file.metadata().is_ok_and(|now| now.modified().ok() != self.modified) {
                return Err(Error::io("read", &self.path, "it has changed since it was opened"));
            }
            Ok(bytes)
        })
    }
}

pub struct Directory(pub PathBuf);

impl Folder for Directory {
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(async move { open_file(&self.0.join(name)) })
    }

    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move {
            // The parent of a bare file name is the empty path.
            let path = Path::new(".").join(&self.0);
            let entries = fs::read_dir(&path).map_err(|cause| Error::io("list", &path, cause))?;
            let files = entries.flatten().filter(|entry| entry.path().is_file());
            Ok(files.filter_map(|entry| entry.file_name().into_string().ok()).collect())
        })
    }
}
