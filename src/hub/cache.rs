//! One repository's place in the Hugging Face cache, laid out as huggingface_hub does.

use super::download::create_parent;
use crate::error::{Error, Result};
use std::fs;
use std::path::{Path, PathBuf};

pub struct Cache {
    pub root: PathBuf,
    locks: PathBuf,
}

/// Whether a name from a server or a user stays inside the folder that it is joined to.
pub fn is_contained(name: &str) -> bool {
    !name.contains(['\\', ':']) && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl Cache {
    pub fn new(hub_cache: &Path, id: &str) -> Self {
        let folder = format!("models--{}", id.replace('/', "--"));
        Self { root: hub_cache.join(&folder), locks: hub_cache.join(".locks").join(folder) }
    }

    /// The file that names a revision's commit.
    pub fn reference(&self, revision: &str) -> PathBuf {
        self.root.join("refs").join(revision)
    }

    pub fn commit_of(&self, revision: &str) -> Option<String> {
        let named = fs::read_to_string(self.reference(revision)).map(|commit| commit.trim().to_owned());
        named.ok().or_else(|| self.snapshot(revision).is_dir().then(|| revision.to_owned()))
    }

    pub fn set_commit(&self, revision: &str, commit: &str) -> Result<()> {
        if revision == commit || self.commit_of(revision).as_deref() == Some(commit) {
            return Ok(());
        }
        write(&self.reference(revision), commit)
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.root.join("snapshots").join(commit)
    }

    /// A blob, and the lock that guards its download.
    pub fn blob(&self, etag: &str) -> (PathBuf, PathBuf) {
        (self.root.join("blobs").join(etag), self.locks.join(format!("{etag}.lock")))
    }

    pub fn absence(&self, commit: &str, file: &str) -> PathBuf {
        self.root.join(".no_exist").join(commit).join(file)
    }

    pub fn is_absent(&self, commit: &str, file: &str) -> bool {
        self.absence(commit, file).exists()
    }

    /// Only saves a request next time, so a cache that cannot be written is no failure.
    pub fn note_absent(&self, commit: &str, file: &str) {
        let _ = write(&self.absence(commit, file), "");
    }

    pub fn link(&self, commit: &str, file: &str, etag: &str) -> Result<()> {
        let link = self.snapshot(commit).join(file);
        create_parent(&link)?;
        if !link.exists() {
            // A link whose blob was deleted is still in the way.
            let _ = fs::remove_file(&link);
        }
        #[cfg(unix)]
        let linked =
            std::os::unix::fs::symlink(format!("{}blobs/{etag}", "../".repeat(file.split('/').count() + 1)), &link);
        #[cfg(not(unix))]
        let linked = fs::hard_link(self.blob(etag).0, &link);
        match linked {
            Err(_) if !link.exists() => {
                fs::rename(self.blob(etag).0, &link).map_err(|cause| Error::io("write", &link, cause))
            }
            _ => Ok(()),
        }
    }

    pub fn commits(&self) -> Vec<String> {
        let entries = fs::read_dir(self.root.join("snapshots")).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }

    /// The files that a snapshot has, with `/` between folders.
    pub fn list(&self, commit: &str) -> Vec<String> {
        let mut files = Vec::new();
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.snapshot(commit).join(&folder)).into_iter().flatten().flatten() {
                let name = format!("{folder}{}", entry.file_name().to_string_lossy());
                if entry.path().is_dir() { folders.push(name + "/") } else { files.push(name) }
            }
        }
        files
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    create_parent(path)?;
    fs::write(path, text).map_err(|cause| Error::io("write", path, cause))
}
