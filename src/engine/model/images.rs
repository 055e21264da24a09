//! Images and audio as input.

use super::Model;
use crate::audio::Audio;
use crate::engine::cache::raw::{EncodedAudio, EncodedImage};
use crate::engine::load::Location;
use crate::engine::media::Prepared;
use crate::error::Result;
use crate::image::Image;
use crate::platform::load_deferred_code;

impl Model {
    /// Makes an image ready for [`Part::Image`](crate::Part) or [`Row::Image`](crate::Row).
    ///
    /// The first call loads the vision projector, downloading it if need be. An image that a sequence still holds is
    /// not encoded again.
    pub async fn encode_image(&mut self, image: &Image) -> Result<EncodedImage> {
        let mut encoding = match self.prepare_image(image).await? {
            Prepared::Cached(encoded) => return Ok(encoded),
            Prepared::ToEncode(encoding) => encoding,
        };
        loop {
            if let Some(encoded) = encoding.step(&mut self.runner).await? {
                return Ok(encoded);
            }
        }
    }

    /// Makes up to 30 seconds of audio ready for [`Part::Audio`](crate::Part) or [`Row::Audio`](crate::Row), with a model
    /// that hears, such as Gemma 4 E2B. The first call loads the audio tower from the projector.
    pub async fn encode_audio(&mut self, audio: &Audio) -> Result<EncodedAudio> {
        load_deferred_code().await?;
        self.media.encode_audio(&mut self.runner, audio, &self.options).await
    }

    pub(super) async fn prepare_image(&mut self, image: &Image) -> Result<Prepared> {
        load_deferred_code().await?;
        self.media.prepare(&mut self.runner, image, self.tokenizer.as_deref().ok(), &self.options).await
    }

    /// Tells the model where its own files are, so that the first image can find the projector among them.
    pub(crate) fn set_files(&mut self, location: Location) {
        self.media.model_files = Some(location);
    }

    /// Names the projector, in place of the model's own.
    pub(crate) fn set_projector(&mut self, location: Location) {
        self.media.set_projector(&mut self.runner, location);
    }
}
