//! Files and directories as byte sources.

use super::{ByteSource, Folder, Source};
use crate::error::{Error, Result};
use crate::platform::BoxFuture;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

struct FileSource {
    path: PathBuf,
    size: u64,
    file: Mutex<File>,
}

/// `None` when there is no such file.
pub fn open_file(path: &Path) -> Result<Option<Source>> {
    match File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))) {
        Ok((size, file)) => Ok(Some(Arc::new(FileSource { path: path.to_owned(), size, file: Mutex::new(file) }))),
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
            Ok(bytes)
        })
    }
}

pub struct Directory(pub PathBuf);

impl Folder for Directory {
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(async move { open_file(&self.0.join(name)) })
    }
}
