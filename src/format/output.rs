//! Files that are written whole or not at all, and by one process at a time.

use crate::error::{Error, Result};
use std::fs::{self, File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

/// A file that takes its name only once it is whole, so that a failure never damages an earlier one.
pub struct OutputFile {
    pub writer: BufWriter<File>,
    path: PathBuf,
    /// Absent for a device or a pipe, which is written in place.
    partial: Option<PathBuf>,
}

impl OutputFile {
    pub fn create(path: &Path) -> Result<Self> {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let existing = path.metadata().ok();
        let failed = |cause| Error::io("write", path, cause);
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(Self {
                writer: BufWriter::new(File::create(path).map_err(failed)?),
                path: path.into(),
                partial: None,
            });
        }
        // Through a link, it is the link's target that is replaced.
        let target = path.canonicalize().ok().filter(|_| path.is_symlink()).unwrap_or_else(|| path.into());
        remove_abandoned(&target);
        let unique = format!("{}-{}.partial", std::process::id(), CREATED.fetch_add(1, Ordering::Relaxed));
        let partial = target.with_added_extension(unique);
        let writer = BufWriter::new(File::create(&partial).map_err(failed)?);
        // It tells later runs that this one is alive. Some file systems have no locks.
        let _ = writer.get_ref().try_lock();
        // A private file stays private. Some file systems have no permissions to set.
        if let Some(existing) = existing {
            let _ = writer.get_ref().set_permissions(existing.permissions());
        }
        Ok(Self { writer, path: target, partial: Some(partial) })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).map_err(|cause| Error::io("write", &self.path, cause))
    }

    pub fn commit(mut self) -> Result<()> {
        let flushed = self.writer.flush();
        let rename = |partial| self.writer.get_ref().sync_all().and_then(|()| fs::rename(partial, &self.path));
        let renamed = |()| self.partial.as_ref().map_or(Ok(()), rename);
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

/// Removes the partial files that killed runs have left for this target.
fn remove_abandoned(target: &Path) {
    let Some(name) = target.file_name().and_then(|name| name.to_str()) else { return };
    let is_partial = |other: &str| {
        let unique = other.strip_prefix(name)?.strip_prefix('.')?.strip_suffix(".partial")?;
        let (process, count) = unique.split_once('-')?;
        process.parse::<u32>().and(count.parse::<u32>()).ok()
    };
    for entry in fs::read_dir(Path::new(".").join(target.with_file_name(""))).into_iter().flatten().flatten() {
        let is_abandoned = entry.file_name().to_str().and_then(is_partial).is_some()
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok());
        if is_abandoned {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// The right to read, change and write a file. It is a file of its own, since writing replaces the other.
pub struct FileLock {
    file: File,
    path: PathBuf,
}

impl FileLock {
    /// Calls `on_wait` if another process has it.
    pub fn acquire(guarded: &Path, on_wait: impl Fn()) -> Result<Self> {
        let path = guarded.canonicalize().unwrap_or_else(|_| guarded.into()).with_added_extension("weft-lock");
        let failed = |cause| Error::io("lock", &path, cause);
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(&path).map_err(failed)?;
            // Where the file system has no locks, nothing can be done.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                on_wait();
                file.lock().map_err(failed)?;
            }
            if file.metadata().map_err(failed)?.len() == 0 || fs::metadata(&path).is_ok_and(|now| now.len() > 0) {
                return Ok(Self { file, path });
            }
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Those who wait for it learn by its length that it is gone, and make another.
        let _ = fs::remove_file(&self.path).and_then(|()| self.file.set_len(1));
    }
}
