//! Reads and encodes the pictures, audio and embeddings that a request names.

use super::request::{PartSource, RequestMessage, RowSource};
use crate::audio::Audio;
use crate::engine::model::Call;
use crate::engine::{Message, Part, Row};
use crate::error::Result;
use crate::image::Image;

/// Only a transport knows which URLs a request may name, and how to read them.
pub trait Attachments {
    fn image(&self, url: &str) -> impl Future<Output = Result<Image>>;
    fn audio(&self, data: &str) -> Result<Audio>;
    fn embedding(&self, url: &str) -> impl Future<Output = Result<Vec<f32>>>;
}

pub async fn read_messages(
    call: &Call,
    given: Vec<RequestMessage>,
    attachments: &impl Attachments,
) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for RequestMessage { mut message, content } in given {
        for part in content {
            message.content.push(match part {
                PartSource::Text(text) => Part::Text(text),
                PartSource::Audio(data) => Part::Audio(call.encode_audio(&attachments.audio(&data)?).await?),
                PartSource::ImageUrl(url) => {
                    Part::Image(call.encode_image(async { attachments.image(&url).await }).await?)
                }
            });
        }
        messages.push(message);
    }
    Ok(messages)
}

pub async fn read_rows(call: &Call, given: Vec<RowSource>, attachments: &impl Attachments) -> Result<Vec<Row>> {
    let token_of = |row: &RowSource| if let RowSource::Token(token) = row { Some(*token) } else { None };
    let tokens = Vec::from_iter(given.iter().filter_map(token_of));
    if !tokens.is_empty() {
        // A wrong token should not cost a picture first.
        let lock = call.lock().await;
        lock.model.runner.check_is_decoder()?;
        lock.model.runner.check_text(&tokens)?;
    }
    let mut rows = Vec::new();
    for row in given {
        rows.push(match row {
            RowSource::Token(token) => Row::Token(token),
            RowSource::EmbeddingUrl(url) => Row::Embedding(attachments.embedding(&url).await?),
            RowSource::ImageUrl(url) => Row::Image(call.encode_image(async { attachments.image(&url).await }).await?),
        });
    }
    Ok(rows)
}
