//! A folder whose large files are not downloaded, so that a model can be refused by its headers first.

use crate::error::Result;
use crate::format::{Folder, Source};
use crate::platform::BoxFuture;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Preview<'a> {
    folder: &'a dyn Folder,
    lacks_weights: AtomicBool,
}

impl<'a> Preview<'a> {
    pub fn new(folder: &'a dyn Folder) -> Self {
        Self { folder, lacks_weights: AtomicBool::new(false) }
    }

    /// Whether a file opened so far is still on its server.
    pub fn lacks_weights(&self) -> bool {
        self.lacks_weights.load(Ordering::Relaxed)
    }
}

impl Folder for Preview<'_> {
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(async move {
            let source = self.folder.peek(name).await?;
            self.lacks_weights.fetch_or(source.as_ref().is_some_and(|source| source.is_preview()), Ordering::Relaxed);
            Ok(source)
        })
    }

    fn has_downloads(&self) -> bool {
        self.folder.has_downloads()
    }
}
