//! The files in the user's cache folder that say what is known about this machine's GPUs, and what was typed.

use crate::format::file::OutputFile;
use crate::gpu::{check_results, tuning};
use crate::platform::StoredText;
use std::path::PathBuf;

const MAX_BYTES: u64 = 1 << 20;

pub struct CacheFile {
    /// Without one, nothing is read or kept.
    pub path: Option<PathBuf>,
}

impl CacheFile {
    pub fn tunings() -> Self {
        Self::new("WEFT_TUNING", tuning::FILE_NAME)
    }

    pub fn checks() -> Self {
        Self::new("WEFT_CHECKS", check_results::FILE_NAME)
    }

    /// The lines of the interactive chat, in rustyline's format.
    pub fn history() -> Self {
        Self::new("WEFT_HISTORY", "history-v1.txt")
    }

    /// Where the variable says, which if it is empty is nowhere, or else in the user's cache folder.
    fn new(variable: &str, name: &str) -> Self {
        let path = |variable| std::env::var_os(variable).map(PathBuf::from);
        let is_set = |path: &PathBuf| !path.as_os_str().is_empty();
        let cache = path("XDG_CACHE_HOME").filter(is_set).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Self { path: path(variable).or(cache.map(|cache| cache.join("weft").join(name))).filter(is_set) }
    }
}

impl StoredText for CacheFile {
    fn read(&self) -> String {
        let is_small = |path: &&PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
        self.path.as_ref().filter(is_small).and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default()
    }

    fn write(&self, text: &str) {
        let Some(path) = &self.path else { return };
        let _ = path.parent().map(std::fs::create_dir_all);
        let _ = OutputFile::create(path).and_then(|mut file| file.write(text.as_bytes()).and_then(|()| file.commit()));
    }

    fn is_kept(&self) -> bool {
        self.path.is_some()
    }
}
