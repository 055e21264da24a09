//! Audio whose samples stay in JavaScript's memory, and the request to transcribe it.

use super::{parse, tell};
use crate::api::transcription::TranscriptionRequest;
use crate::audio::{Audio, PIECE_SAMPLES, Reader, Source};
use crate::engine::model::Call;
use crate::error::Result;
use js_sys::{Float32Array, Function};
use serde_json::json;
use std::sync::Arc;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "{ samples: Float32Array; sampleRate: number }")]
    pub type JsAudio;
    #[wasm_bindgen(method, getter)]
    fn samples(this: &JsAudio) -> Float32Array;
    #[wasm_bindgen(method, getter, js_name = sampleRate)]
    fn sample_rate(this: &JsAudio) -> u32;
}

#[derive(Clone)]
struct Unread {
    samples: Float32Array,
    rate: u32,
}

impl From<JsAudio> for Audio {
    fn from(audio: JsAudio) -> Self {
        Self(Arc::new(Unread { samples: audio.samples(), rate: audio.sample_rate() }))
    }
}

impl Source for Unread {
    fn open(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(self.clone()))
    }
}

impl Reader for Unread {
    fn read(&mut self, samples: &mut Vec<f32>) -> Result<Option<u32>> {
        let piece = self.samples.subarray(0, PIECE_SAMPLES as u32).to_vec();
        self.samples = self.samples.subarray(piece.len() as u32, self.samples.length());
        samples.extend(&piece);
        Ok((!piece.is_empty()).then_some(self.rate))
    }
}

/// Tells `listener` of its progress, and of each event of a stream. Returns any other body.
pub async fn transcribe(
    call: Call,
    body: String,
    audio: JsAudio,
    translates: bool,
    listener: Function,
) -> Result<JsValue> {
    let mut request = TranscriptionRequest::read(&parse(&body)?, audio.into(), translates)?;
    let told = listener.clone();
    request.options.on_progress = Some(Arc::new(move |done, total| {
        tell(&told, &json!({ "progress": { "phase": "transcribe", "loaded": done, "total": total } }));
    }));
    Ok(request.run(call, |event| tell(&listener, &json!({ "response": event }))).await?.into())
}
