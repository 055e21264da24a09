//! The pictures and audio that a request names.

use crate::api::Attachments;
use crate::audio::Audio;
use crate::error::{Result, bail, ensure, error};
use crate::image::Image;
use data_url::{DataUrl, forgiving_base64};
use std::collections::HashMap;
use std::time::Duration;

/// For all the fetched pictures of one request.
const MAX_FETCHED_BYTES: u64 = 32 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

/// The files that were fetched, by their URLs.
pub struct Pictures(HashMap<String, Vec<u8>>);

fn has_scheme(url: &str, scheme: &str) -> bool {
    url.split_once(':').is_some_and(|(own, _)| own.eq_ignore_ascii_case(scheme))
}

impl Pictures {
    /// Fetching comes before the model is asked, so that a slow server holds up no other request.
    pub async fn gather(mut urls: Vec<&str>, may_fetch: bool) -> Result<Self> {
        urls.retain(|url| !has_scheme(url, "data"));
        let mut fetched = HashMap::new();
        let mut room = MAX_FETCHED_BYTES;
        for url in urls {
            let is_web = has_scheme(url, "http") || has_scheme(url, "https");
            ensure!(is_web, InvalidInput, "a picture's URL must start with data:, or with http: or https:");
            ensure!(
                may_fetch,
                InvalidInput,
                "a picture must be a data: URL, unless the server is started with --fetch-images"
            );
            if fetched.contains_key(url) {
                continue;
            }
            let own = url.to_owned();
            let bytes = match tokio::task::spawn_blocking(move || crate::hub::fetch(&own, room, FETCH_TIMEOUT)).await {
                Ok(bytes) => bytes.map_err(|cause| error!(InvalidInput, "a picture: {cause}"))?,
                Err(cause) => bail!(Io, "{cause}"),
            };
            room = room.saturating_sub(bytes.len() as u64);
            fetched.insert(url.to_owned(), bytes);
        }
        Ok(Self(fetched))
    }
}

impl Attachments for Pictures {
    async fn image(&self, url: &str) -> Result<Image> {
        if let Some(bytes) = self.0.get(url) {
            return Image::decode(bytes);
        }
        let data = DataUrl::process(url).map_err(|cause| error!(InvalidInput, "a picture's URL is wrong: {cause}"))?;
        let (bytes, _) =
            data.decode_to_vec().map_err(|cause| error!(InvalidInput, "a picture's base64 is wrong: {cause}"))?;
        Image::decode(&bytes)
    }

    fn audio(&self, data: &str) -> Result<Audio> {
        // Some clients send a whole `data:` URL.
        let base64 = if has_scheme(data, "data") { data.split_once(',').map_or(data, |parts| parts.1) } else { data };
        let bytes = forgiving_base64::decode_to_vec(base64.as_bytes());
        Audio::decode(bytes.map_err(|cause| error!(InvalidInput, "the audio's base64 is wrong: {cause}"))?)
    }

    async fn embedding(&self, _: &str) -> Result<Vec<f32>> {
        bail!(Unsupported, "the server takes no embeddings as rows")
    }
}
