//! What one load has put into a cache, so that a refused model can be taken out again.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

#[derive(Default)]
pub struct Added {
    paths: Mutex<Vec<PathBuf>>,
    has_downloads: AtomicBool,
}

impl Added {
    /// Call it before the file is written. One that is there already stays.
    pub fn note(&self, path: &Path) {
        if !path.exists() {
            self.paths.lock().unwrap_or_else(PoisonError::into_inner).push(path.into());
        }
    }

    pub fn note_download(&self) {
        self.has_downloads.store(true, Ordering::Relaxed);
    }

    pub fn has_downloads(&self) -> bool {
        self.has_downloads.load(Ordering::Relaxed)
    }

    /// With the folders within `root` that this leaves empty. What cannot be removed does no harm.
    pub fn remove(&self, root: &Path) {
        for path in self.paths.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            let _ = fs::remove_file(&path);
            for folder in path.ancestors().skip(1).take_while(|folder| *folder != root) {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}
