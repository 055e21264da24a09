//! A Hugging Face repository as a folder.

use super::Settings;
use super::added::Added;
use super::cache::{Cache, is_contained};
use super::download::Download;
use super::http::{self, Client, Response, header, refusal};
use crate::engine::{Event, LoadOptions};
use crate::error::{Error, Result, bail, ensure, error};
use crate::format::file::open_file;
use crate::format::{Folder, Source, is_projector, parse_json};
use crate::platform::BoxFuture;
use std::sync::OnceLock;

pub struct Repository {
    id: String,
    revision: String,
    settings: Settings,
    options: LoadOptions,
    client: Client,
    cache: Cache,
    added: Added,
    /// Settled by the first request, so that every file comes from one commit.
    pin: OnceLock<PinnedCommit>,
}

struct PinnedCommit {
    commit: String,
    /// Why the hub is not being asked.
    offline: Option<Error>,
}

impl Repository {
    pub fn new(id: String, revision: String, settings: Settings, options: &LoadOptions) -> Self {
        let client = Client::new(settings.token.as_deref().map(|token| (settings.endpoint.as_str(), token)), options);
        let cache = Cache::new(&settings.hub_cache, &id);
        Self {
            id,
            revision,
            settings,
            options: options.clone(),
            client,
            cache,
            added: Added::default(),
            pin: OnceLock::new(),
        }
    }

    /// GGUF repositories often carry a `config.json` too, so the weights decide.
    pub fn has_checkpoint(&self) -> Result<bool> {
        for file in ["model.safetensors", "model.safetensors.index.json", "adapter_model.safetensors"] {
            let pin = self.pin(file)?;
            if self.cache.snapshot(&pin.commit).join(file).exists() || self.head(pin, file)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn list(&self) -> Result<Vec<String>> {
        let pin = self.pin("config.json")?;
        if pin.offline.is_some() {
            return Ok(self.cache.list(&pin.commit));
        }
        let url = format!("{}/api/models/{}/revision/{}", self.settings.endpoint, self.id, self.revision);
        let response = self.client.get(&url, 0)?;
        if !response.status().is_success() {
            return Err(refusal(&self.id, &response));
        }
        let body =
            self.client.chunks(response, &self.id).and_then(|chunks| chunks.collect::<std::io::Result<Vec<_>>>());
        let body = body.map_err(|cause| error!(Io, "cannot list {}: {cause}", self.id))?.concat();
        let listing = parse_json(&body, "the hub's list of files")?;
        let files = listing["siblings"].as_array().into_iter().flatten();
        Ok(files.filter_map(|file| file["rfilename"].as_str()).map(String::from).collect())
    }

    fn url(&self, revision: &str, file: &str) -> String {
        format!("{}/{}/resolve/{revision}/{}", self.settings.endpoint, self.id, http::encode(file))
    }

    /// Asks which commit the revision is, by way of any `file`. The cache answers if the hub cannot.
    fn pin(&self, file: &str) -> Result<&PinnedCommit> {
        if let Some(pin) = self.pin.get() {
            return Ok(pin);
        }
        ensure!(is_contained(&self.revision), InvalidInput, "{:?} is not a revision", self.revision);
        let asked =
            self.settings.offline.map_or_else(|| self.resolve_commit(file), |reason| Err(error!(Io, "{reason}")));
        let pin = match (asked, self.cache.commit_of(&self.revision)) {
            (Ok(commit), _) => PinnedCommit { commit, offline: None },
            (Err(cause), Some(commit)) => {
                if self.settings.offline.is_none() {
                    self.options.report(Event::Notice(&format!("using the cached copy ({cause})")));
                }
                PinnedCommit { commit, offline: Some(cause) }
            }
            (Err(cause), None) if self.settings.offline.is_some() => {
                bail!(Io, "{} is not in the cache, and {cause}", self.id)
            }
            (Err(cause), None) => return Err(cause),
        };
        Ok(self.pin.get_or_init(|| pin))
    }

    fn resolve_commit(&self, file: &str) -> Result<String> {
        let mut failure = error!(Io, "{}: the server did not name a commit", self.id);
        let is_cached = self.cache.commit_of(&self.revision).is_some();
        let client = if is_cached { self.client.without_waiting() } else { self.client.clone() };
        // The hub names the commit even for a file that it lacks, but mirrors may not.
        for file in [file, "config.json", "README.md", ".gitattributes"] {
            let response = client.head(&self.url(&self.revision, file))?;
            match (header(&response, "x-repo-commit"), response.status().as_u16()) {
                (Some(commit), ..400 | 404) if is_contained(commit) => return Ok(commit.to_owned()),
                (_, 404) => failure = error!(Io, "{} is not a local path, and the hub has no such model", self.id),
                (_, 400..) => return Err(refusal(&self.id, &response)),
                _ => break,
            }
        }
        Err(failure)
    }

    /// What the hub says of a file, or `None` if there is no such file or no hub to ask.
    fn head(&self, pin: &PinnedCommit, file: &str) -> Result<Option<Response>> {
        if pin.offline.is_some() || self.cache.is_absent(&pin.commit, file) {
            return Ok(None);
        }
        let response = self.client.head(&self.url(&pin.commit, file))?;
        match response.status().as_u16() {
            404 => {
                self.added.note(&self.cache.absence(&pin.commit, file));
                self.cache.note_absent(&pin.commit, file);
            }
            400.. => return Err(refusal(&format!("{}/{file}", self.id), &response)),
            _ => return Ok(Some(response)),
        }
        Ok(None)
    }

    fn fetch(&self, file: &str, may_preview: bool) -> Result<Option<Source>> {
        ensure!(is_contained(file), InvalidInput, "{file:?} is not a file of a repository");
        let pin = self.pin(file)?;
        let path = self.cache.snapshot(&pin.commit).join(file);
        if !path.exists() {
            // The index is asked for only when the single file is not there.
            let is_weights = (file.contains(".safetensors") && file != "model.safetensors") || super::is_gguf(file);
            match (self.head(pin, file)?, &pin.offline) {
                (Some(response), _) => {
                    if let Some(preview) = self.download(&pin.commit, file, &response, may_preview)? {
                        return Ok(Some(preview));
                    }
                }
                (None, Some(cause)) if is_weights => {
                    bail!(Io, "the weights of {} are not in the cache, and {cause}", self.id)
                }
                (None, _) => return Ok(None),
            }
        }
        if self.cache.commit_of(&self.revision).is_none() {
            self.added.note(&self.cache.reference(&self.revision));
            self.mark_complete()?;
        }
        open_file(&path)
    }

    /// It gives a preview in place of the download, if there may be one.
    fn download(&self, commit: &str, file: &str, about: &Response, may_preview: bool) -> Result<Option<Source>> {
        let linked = |name: &str| header(about, &format!("x-linked-{name}"));
        let etag = linked("etag").or(header(about, "etag")).map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let etag = etag.filter(|etag| is_contained(etag) && !etag.contains('/'));
        let etag = etag.ok_or_else(|| error!(Io, "{}/{file}: the server gave no usable ETag", self.id))?;
        let size = linked("size").or(header(about, "content-length").filter(|_| about.status().is_success()));
        let download = Download {
            client: &self.client,
            url: &self.url(commit, file),
            name: file,
            size: size.and_then(|size| size.parse().ok()),
            // Only the hub's own header is sure to be one: a storage server's ETag may be another hash.
            sha256: (etag.len() == 64 && linked("etag").is_some()).then_some(etag),
            resumable: true,
            options: &self.options,
        };
        let (blob, lock) = self.cache.blob(etag);
        self.added.note_download();
        if let Some(preview) = download.preview(&blob).filter(|_| may_preview) {
            return Ok(Some(preview));
        }
        [&blob, &lock, &self.cache.snapshot(commit).join(file)].into_iter().for_each(|path| self.added.note(path));
        download.save(&blob, &lock)?;
        self.cache.link(commit, file, etag).map(|()| None)
    }
}

impl Folder for Repository {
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
        self.added.remove(&self.settings.hub_cache);
    }

    /// The cache answers if the hub cannot, unless that would hide a projector that was never downloaded.
    fn names(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(async move {
            let pin = self.pin("config.json")?;
            pin.offline.clone().map_or_else(|| self.list(), Err).or_else(|cause| {
                let cached = self.cache.list(&pin.commit);
                let has_projector = cached.iter().any(|name| is_projector(name));
                ensure!(has_projector, Io, "no mmproj file of {} is in the cache, and {cause}", self.id);
                Ok(cached)
            })
        })
    }

    /// The revision moves only now, so that a failed update leaves the last whole snapshot in use offline.
    fn mark_complete(&self) -> Result<()> {
        self.pin.get().map_or(Ok(()), |pin| self.cache.set_commit(&self.revision, &pin.commit))
    }
}
