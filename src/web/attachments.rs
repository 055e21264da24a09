//! What a call holds besides JSON. The package has put a URL in its body for each picture, recording and embedding.

use super::speech::JsAudio;
use crate::api::Attachments;
use crate::audio::Audio;
use crate::error::{Error, ErrorKind, Result, error};
use crate::image::{Image, pixel_count};
use js_sys::{Float32Array, Promise, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Attachments {
  /** Fetches what the request will need, while other requests go on. */
  prepare(needsGrammar: boolean, imageUrls: string[]): Promise<void>;
  /** As RGBA. */
  readImage(url: string): Promise<{ width: number; height: number; data: Uint8Array | Uint8ClampedArray }>;
  readAudio(url: string): { samples: Float32Array; sampleRate: number } | undefined;
  readEmbedding(url: string): Promise<Float32Array>;
}
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Attachments")]
    pub type JsAttachments;
    #[wasm_bindgen(method)]
    fn prepare(this: &JsAttachments, needs_grammar: bool, image_urls: Vec<String>) -> Promise;
    #[wasm_bindgen(method, js_name = readImage)]
    fn read_image(this: &JsAttachments, url: &str) -> Promise;
    #[wasm_bindgen(method, js_name = readAudio)]
    fn read_audio(this: &JsAttachments, url: &str) -> Option<JsAudio>;
    #[wasm_bindgen(method, js_name = readEmbedding)]
    fn read_embedding(this: &JsAttachments, url: &str) -> Promise;

    type Pixels;
    #[wasm_bindgen(method, getter, js_name = width)]
    fn columns(this: &Pixels) -> u32;
    #[wasm_bindgen(method, getter, js_name = height)]
    fn lines(this: &Pixels) -> u32;
    #[wasm_bindgen(method, getter, js_name = data)]
    fn rgba(this: &Pixels) -> Uint8Array;
}

/// Throws if a picture of this size would be refused.
#[wasm_bindgen(js_name = checkImageSize)]
pub fn check_image_size(width: u32, height: u32) -> Result<()> {
    pixel_count(width, height).map(drop)
}

/// A picture that cannot be used is the request's fault.
async fn attachment(promise: Promise) -> Result<JsValue> {
    JsFuture::from(promise).await.map_err(|cause| {
        let text = |name: &str| Reflect::get(&cause, &name.into()).ok().and_then(|value| value.as_string());
        let kind = if text("code").as_deref() == Some("io") { ErrorKind::Io } else { ErrorKind::InvalidInput };
        Error::new(kind, text("message").unwrap_or_default())
    })
}

impl JsAttachments {
    /// `image_urls` are those that the body has as they are, with no stand-in.
    pub async fn fetch(&self, needs_grammar: bool, image_urls: Vec<String>) -> Result<()> {
        attachment(self.prepare(needs_grammar, image_urls)).await.map(drop)
    }
}

impl Attachments for JsAttachments {
    async fn image(&self, url: &str) -> Result<Image> {
        let pixels: Pixels = attachment(self.read_image(url)).await?.unchecked_into();
        Image::from_rgba(pixels.columns(), pixels.lines(), pixels.rgba().to_vec())
    }

    fn audio(&self, url: &str) -> Result<Audio> {
        self.read_audio(url).map(Audio::from).ok_or_else(|| error!(InvalidInput, "there is no such audio"))
    }

    async fn embedding(&self, url: &str) -> Result<Vec<f32>> {
        Ok(attachment(self.read_embedding(url)).await?.unchecked_into::<Float32Array>().to_vec())
    }
}
