//! Files under any URL, kept in `weft/downloads-v1/<hash of URL>/<hash of version>` in the user's cache folder.

use super::Settings;
use super::added::Added;
use super::download::{Download, hex};
use super::http::{Client, header, refusal};
use crate::engine::load::Location;
use crate::engine::{Event, LoadOptions};
use crate::error::{Result, error};
use crate::format::file::open_file;
use crate::format::{Folder, Source};
use crate::platform::BoxFuture;
use aws_lc_rs::digest::{SHA256, digest};
use std::fs;
use std::path::{Path, PathBuf};

/// A URL that ends in `/` is a checkpoint's folder. Any other is a GGUF file.
pub fn locate(url: &str, settings: Settings, options: &LoadOptions) -> Result<Location> {
    let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let split = path.rsplit_once('/').filter(|(base, _)| !base.ends_with('/'));
    let (base, file) = split.ok_or_else(|| error!(InvalidInput, "{url} names no file"))?;
    let folder = UrlFolder {
        base: base.into(),
        query: query.into(),
        client: Client::new(None, options),
        added: Added::default(),
        settings,
        options: options.clone(),
    };
    Ok(Location { folder: Box::new(folder), gguf: (!file.is_empty()).then(|| file.to_owned()) })
}

struct UrlFolder {
    base: String,
    query: String,
    client: Client,
    added: Added,
    settings: Settings,
    options: LoadOptions,
}

fn hash(text: &str) -> String {
    hex(&digest(&SHA256, text.as_bytes()).as_ref()[..16])
}

/// Where the versions of one file are kept.
pub fn folder_of(url: &str, settings: &Settings) -> PathBuf {
    settings.own_cache.join("downloads-v1").join(hash(url))
}

/// Most checkpoints lack these.
fn is_optional(name: &str) -> bool {
    let of_embedders =
        ["modules.json", "1_Pooling/config.json", "config_sentence_transformers.json", "sentence_bert_config.json"];
    name == "adapter_config.json" || of_embedders.contains(&name)
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl UrlFolder {
    fn fetch(&self, name: &str, may_preview: bool) -> Result<Option<Source>> {
        let url = format!("{}/{name}{}", self.base, self.query);
        let folder = folder_of(&url, &self.settings);
        let absence = folder.with_added_extension("absent");
        let asked = self.settings.offline.map_or_else(|| self.client.head(&url), |reason| Err(error!(Io, "{reason}")));
        let about = match asked {
            Ok(about) => about,
            // Earlier releases did not ask for these, and so noted no absence.
            Err(_) if absence.exists() || (is_optional(name) && !folder.exists()) => return Ok(None),
            Err(cause) => {
                let whole = files(&folder).find(|file| file.extension().is_none());
                let whole = whole.ok_or_else(|| error!(Io, "{name} is not in the cache, and {cause}"))?;
                if !self.options.is_offline {
                    self.options.report(Event::Notice(&format!("using the cached copy of {name} ({cause})")));
                }
                return open_file(&whole);
            }
        };
        let described = |name| header(&about, name).filter(|_| about.status().is_success());
        match about.status().as_u16() {
            404 => {
                self.added.note(&absence);
                let _ = super::download::create_parent(&absence).map(|()| fs::write(&absence, ""));
                return Ok(None);
            }
            // Object stores answer this for what they do not have.
            403 if is_optional(name) && self.client.get(&url, 0)?.status() == 403 => return Ok(None),
            // Signed URLs and simple servers refuse HEAD, and may still answer GET.
            ..400 | 403 | 405 | 501 => {}
            _ => return Err(refusal(name, &about)),
        }
        let version = described("etag").or(described("last-modified"));
        let size = described("content-length");
        let target = folder.join(hash(&format!("{} {}", version.unwrap_or_default(), size.unwrap_or_default())));
        let download = Download {
            client: &self.client,
            url: &url,
            name,
            size: size.and_then(|size| size.parse().ok()),
            sha256: None,
            resumable: version.is_some(),
            options: &self.options,
        };
        if !target.exists() {
            self.added.note_download();
        }
        if let Some(preview) = download.preview(&target).filter(|_| may_preview && !target.exists()) {
            return Ok(Some(preview));
        }
        let lock = folder.with_added_extension("lock");
        [&target, &lock].into_iter().for_each(|path| self.added.note(path));
        download.save(&target, &lock)?;
        // Earlier versions are of no more use, and failing to remove one harms nothing.
        for stale in files(&folder).filter(|file| *file != target).chain([absence]) {
            let _ = fs::remove_file(stale);
        }
        open_file(&target)
    }
}

impl Folder for UrlFolder {
    fn open<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(async move { self.fetch(name, false) })
    }

    fn peek<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Source>>> {
        Box::pin(async move { self.fetch(name, true) })
    }

    fn has_downloads(&self) -> bool {
        self.added.has_downloads()
    }

    fn discard(&self) {
        self.added.remove(&self.settings.own_cache);
    }
}
