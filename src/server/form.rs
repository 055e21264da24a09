//! The form that an audio file is uploaded in.

use crate::api::transcription::add_form_field;
use crate::audio::Audio;
use crate::error::{Result, error};
use futures_util::stream;
use hyper::body::Bytes;
use serde_json::{Value as Json, json};
use std::convert::Infallible;

/// The other fields as JSON, and the file.
pub async fn read(content_type: &str, body: Bytes) -> Result<(Json, Audio)> {
    let wrong =
        |cause: multer::Error| error!(InvalidInput, "the request's body is not a multipart/form-data form: {cause}");
    let boundary = multer::parse_boundary(content_type).map_err(wrong)?;
    let mut form = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut fields = json!({});
    let mut file = None;
    while let Some(field) = form.next_field().await.map_err(wrong)? {
        match field.name().unwrap_or_default().to_owned().as_str() {
            "file" => file = Some(field.bytes().await.map_err(wrong)?),
            name => add_form_field(&mut fields, name, field.text().await.map_err(wrong)?),
        }
    }
    let file = file.ok_or_else(|| error!(InvalidInput, "the form needs a field named file, with the audio"))?;
    Ok((fields, Audio::decode(file.into())?))
}
