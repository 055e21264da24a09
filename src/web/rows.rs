//! Rows and parts of messages. In their JSON, `{"attachment": N}` stands for a picture or an embedding.

use super::{items, settled};
use crate::error::Result;
use crate::{Image, Message, Model, Part, Row};
use js_sys::{Float32Array, Function, Promise, Uint8Array};
use serde_json::Value as Json;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
/** An embedding, or a picture as RGBA. */
export type Attachment = Float32Array | { width: number; height: number; data: Uint8Array | Uint8ClampedArray };
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(extends = Function, typescript_type = "(index: number) => Promise<Attachment>")]
    pub type Attachments;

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
    crate::image::pixel_count(width, height).map(drop)
}

async fn row(model: &mut Model, item: &Json, attachments: &Attachments) -> Result<Row> {
    let Some(index) = item["attachment"].as_f64() else {
        return Ok(Row::Token(item.as_u64().unwrap_or_default() as u32));
    };
    let reading = attachments.call1(&JsValue::NULL, &index.into());
    let image = match settled(reading.map_or_else(|cause| Promise::reject(&cause), Promise::from)).await?.dyn_into() {
        Ok(values) => return Ok(Row::Embedding(Float32Array::to_vec(&values))),
        Err(other) => {
            let pixels: Pixels = other.unchecked_into();
            Image::from_rgba(pixels.columns(), pixels.lines(), pixels.rgba().to_vec())?
        }
    };
    Ok(Row::Image(model.encode_image(&image).await?))
}

/// The tokens of a list of rows, with stand-in ids for the others.
pub async fn ids(model: &mut Model, list: &Json, attachments: &Attachments) -> Result<Vec<u32>> {
    let tokens = Vec::from_iter(items(list).filter_map(|item| Some(item.as_u64()? as u32)));
    if !tokens.is_empty() {
        // Before any picture is read. An id past the vocabulary must not pass for a stand-in.
        model.runner.admit(&tokens, 0)?;
        tokens.iter().try_for_each(|&token| model.runner.admit_token(token))?;
    }
    let mut rows = Vec::new();
    for item in items(list) {
        rows.push(row(model, item, attachments).await?);
    }
    model.ids_of(&rows)
}

pub async fn messages(model: &mut Model, list: &Json, attachments: &Attachments) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for message in items(list) {
        let Json::Array(content) = &message["content"] else {
            messages.extend(Message::from_json(message));
            continue;
        };
        let mut parts = Vec::new();
        for item in content {
            if let Json::String(text) = item {
                parts.push(Part::Text(text.clone()));
            } else if let Row::Image(image) = row(model, item, attachments).await? {
                parts.push(Part::Image(image));
            }
        }
        messages.push(Message::user_parts(parts));
    }
    Ok(messages)
}
