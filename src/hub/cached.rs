//! The models in the Hugging Face cache, which other programs share.

use super::cache::Cache;
use super::{HubName, Name, Settings, url};
use crate::error::{Error, Result, bail, ensure};
use crate::format::{choose_gguf, is_gguf};
use same_file::is_same_file;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// A file of a snapshot, which is usually a link to its blob.
struct File {
    name: String,
    path: PathBuf,
}

fn files_of(cache: &Cache) -> Vec<File> {
    let mut files = Vec::new();
    for commit in cache.commits() {
        files.extend(
            cache.list(&commit).into_iter().map(|name| File { path: cache.snapshot(&commit).join(&name), name }),
        );
    }
    files
}

/// The shards of a GGUF file go by the first.
fn first_shard(name: &str) -> String {
    let numbered = name.rsplit_once("-of-").and_then(|(start, count)| Some((start.rsplit_once('-')?, count)));
    match numbered {
        Some(((stem, number), count)) if number.len() == 5 && number.parse::<u32>().is_ok() => {
            format!("{stem}-00001-of-{count}")
        }
        _ => name.into(),
    }
}

/// Each blob counts once.
fn bytes_of<'a>(files: impl IntoIterator<Item = &'a File>) -> u64 {
    let blobs = BTreeSet::from_iter(files.into_iter().filter_map(|file| file.path.canonicalize().ok()));
    blobs.iter().filter_map(|blob| blob.metadata().ok()).map(|blob| blob.len()).sum()
}

/// The bytes of each checkpoint and GGUF file, by a name that loads it.
pub fn list() -> BTreeMap<String, u64> {
    let hub_cache = Settings::from_environment().hub_cache;
    let mut models = BTreeMap::<String, Vec<File>>::new();
    for entry in fs::read_dir(&hub_cache).into_iter().flatten().flatten() {
        let folder = entry.file_name().to_string_lossy().into_owned();
        let Some(id) = folder.strip_prefix("models--").map(|id| id.replacen("--", "/", 1)) else { continue };
        let mut files = files_of(&Cache::new(&hub_cache, &id));
        files.retain(|file| file.path.exists());
        let has_checkpoint = files.iter().any(|file| {
            file.name.trim_start_matches("adapter_").starts_with("model") && file.name.ends_with(".safetensors")
        });
        for file in files {
            if is_gguf(&file.name) {
                models.entry(format!("{id}/{}", first_shard(&file.name))).or_default().push(file);
            } else if has_checkpoint {
                models.entry(id.clone()).or_default().push(file);
            }
        }
    }
    models.into_iter().map(|(name, files)| (name, bytes_of(&files))).collect()
}

/// What a name stands for in the caches.
pub enum Removal {
    /// A whole repository, or the versions of one URL.
    Folder(PathBuf),
    /// One GGUF file with its shards, in every snapshot.
    Gguf { id: String, file: String },
}

impl Removal {
    pub fn of(name: &str) -> Result<Self> {
        let settings = Settings::from_environment();
        ensure!(!Path::new(name).exists(), InvalidInput, "{name} is a path, and only downloaded models are removed");
        let folder = match Name::parse(name, &settings)? {
            Name::Url => url::folder_of(name, &settings),
            Name::Hub(HubName { id, file: None, tag: None, .. }) => Cache::new(&settings.hub_cache, &id).root,
            Name::Hub(HubName { id, file, tag, .. }) => {
                let cached = files_of(&Cache::new(&settings.hub_cache, &id));
                let mut names = Vec::from_iter(BTreeSet::from_iter(cached.into_iter().map(|file| file.name)));
                let file = file.map(|file| first_shard(&file)).or_else(|| choose_gguf(&names, tag.as_deref()).ok()?);
                names.retain(|name| Some(first_shard(name)) == file);
                match file.filter(|_| !names.is_empty()) {
                    Some(file) => return Ok(Self::Gguf { id, file }),
                    None => bail!(Io, "{name} is not in the cache; `weft list` shows what is"),
                }
            }
        };
        ensure!(folder.is_dir(), Io, "{name} is not in the cache; `weft list` shows what is");
        Ok(Self::Folder(folder))
    }

    pub fn carry_out(&self) -> Result<()> {
        match self {
            Self::Folder(folder) => remove(folder, |folder| fs::remove_dir_all(folder)),
            Self::Gguf { id, file } => remove_gguf(&Cache::new(&Settings::from_environment().hub_cache, id), file),
        }
    }
}

/// A blob stays for as long as another name links to it.
fn remove_gguf(cache: &Cache, name: &str) -> Result<()> {
    let (named, others): (Vec<_>, Vec<_>) =
        files_of(cache).into_iter().partition(|file| first_shard(&file.name) == name);
    let is_linked =
        |blob: &Path, files: &[File]| files.iter().any(|file| is_same_file(blob, &file.path).unwrap_or(false));
    let blobs = fs::read_dir(cache.root.join("blobs")).into_iter().flatten().flatten().map(|entry| entry.path());
    let freed = Vec::from_iter(blobs.filter(|blob| is_linked(blob, &named) && !is_linked(blob, &others)));
    for path in named.iter().map(|file| &file.path).chain(&freed) {
        remove(path, |path| fs::remove_file(path))?;
    }
    let has_blobs = fs::read_dir(cache.root.join("blobs")).is_ok_and(|mut blobs| blobs.next().is_some());
    if others.is_empty() && !has_blobs {
        remove(&cache.root, |folder| fs::remove_dir_all(folder))?;
    }
    Ok(())
}

/// What is gone already is no failure.
fn remove(path: &Path, remove: fn(&Path) -> std::io::Result<()>) -> Result<()> {
    match remove(path) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(Error::io("remove", path, cause)),
        _ => Ok(()),
    }
}
