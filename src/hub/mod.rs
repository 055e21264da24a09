//! Downloads: Hugging Face repositories into the standard cache, and plain URLs into one of our own.

mod added;
mod cache;
pub mod cached;
mod download;
mod http;
mod partial;
mod preview;
mod repository;
mod url;

use crate::engine::LoadOptions;
use crate::engine::load::Location;
use crate::error::{Result, bail};
use crate::format::{choose_gguf, is_gguf};
pub use http::{decode, fetch};
use repository::Repository;
use std::path::PathBuf;

/// The settings that huggingface_hub reads from the environment.
#[derive(Clone)]
struct Settings {
    endpoint: String,
    token: Option<String>,
    /// Why no request may be made.
    offline: Option<&'static str>,
    hub_cache: PathBuf,
    own_cache: PathBuf,
}

impl Settings {
    fn from_environment() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let user_home = std::env::home_dir().unwrap_or_default();
        let path = |name| {
            variable(name).map(|path| path.strip_prefix("~/").map_or(PathBuf::from(&path), |rest| user_home.join(rest)))
        };
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| user_home.join(".cache"));
        let home = path("HF_HOME").unwrap_or_else(|| caches.join("huggingface"));
        let saved_token = || std::fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok();
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        Self {
            endpoint: variable("HF_ENDPOINT")
                .as_deref()
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/')
                .into(),
            token: variable("HF_TOKEN")
                .or_else(saved_token)
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty()),
            offline: variable("HF_HUB_OFFLINE").is_some_and(is_on).then_some("HF_HUB_OFFLINE is set"),
            hub_cache: path("HF_HUB_CACHE")
                .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
                .unwrap_or_else(|| home.join("hub")),
            own_cache: caches.join("weft"),
        }
    }
}

/// What a name that is no path stands for.
enum Name {
    Hub(HubName),
    /// A URL that is not the hub's.
    Url,
}

struct HubName {
    id: String,
    revision: String,
    file: Option<String>,
    tag: Option<String>,
}

impl Name {
    fn parse(name: &str, settings: &Settings) -> Result<Self> {
        let mut name = name.to_owned();
        let mut revision = "main".to_owned();
        if name.starts_with("http://") || name.starts_with("https://") {
            let on_hub = name.strip_prefix(&format!("{}/", settings.endpoint)).and_then(|path| path.split('?').next());
            match on_hub.map(|path| path.trim_end_matches('/').splitn(5, '/').collect::<Vec<_>>()).as_deref() {
                Some([owner, repo, "resolve" | "blob", at, file]) => {
                    revision = (*at).to_owned();
                    name = format!("{owner}/{repo}/{}", http::decode(file));
                }
                Some([owner, repo]) if !is_gguf(repo) => name = format!("{owner}/{repo}"),
                _ => return Ok(Self::Url),
            }
        }
        let (path, tag) = name.split_once(':').map_or((name.as_str(), None), |(path, tag)| (path, Some(tag)));
        let is_name = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (id, file) = match path.splitn(3, '/').collect::<Vec<_>>()[..] {
            [owner, repo] if is_name(owner) && is_name(repo) && !is_gguf(repo) => (path.to_owned(), None),
            [owner, repo, file] if is_name(owner) && is_name(repo) && tag.is_none() && is_gguf(file) => {
                (format!("{owner}/{repo}"), Some(file.to_owned()))
            }
            _ => bail!(Io, "{name} is not a file or a folder, nor a hub id such as owner/repo"),
        };
        Ok(Self::Hub(HubName { id, revision, file, tag: tag.map(String::from) }))
    }
}

/// Finds a model by URL or hub id. Files are downloaded as they are opened.
pub fn locate(name: &str, options: &LoadOptions) -> Result<Location> {
    let mut settings = Settings::from_environment();
    if options.is_offline {
        settings.offline = Some("a request cannot start a download");
    }
    let Name::Hub(HubName { id, revision, file, tag }) = Name::parse(name, &settings)? else {
        return url::locate(name, settings, options);
    };
    let repository = Repository::new(id, revision, settings, options);
    let gguf = match file {
        Some(file) => Some(file),
        None if tag.is_none() && repository.has_checkpoint()? => None,
        None => choose_gguf(&repository.list()?, tag.as_deref()).map_err(|cause| cause.about(name))?,
    };
    Ok(Location { folder: Box::new(repository), gguf })
}
