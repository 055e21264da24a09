//! The calls to a loaded model.

use super::attachments::JsAttachments;
use super::files::{JsFolder, fetched};
use super::speech::{self, JsAudio};
use super::{cancellable, parse, tell};
use crate::Model;
use crate::api;
use crate::api::request::{self, EmbeddingRequest, Request, RerankRequest};
use crate::engine::model;
use crate::error::Result;
use crate::platform::load_deferred_code;
use js_sys::{Array, Float32Array, Function, Promise, Uint8Array};
use serde_json::{Value as Json, json};
use std::sync::Arc;
use wasm_bindgen::prelude::*;

/// A place in the model's queue, which freeing this gives up.
#[wasm_bindgen]
pub struct Call(pub(super) model::Call);

impl Call {
    fn with_model(&self, cancel: Promise, work: impl AsyncFnMut(&mut Model) -> Result<JsValue> + 'static) -> Promise {
        let call = self.0.clone();
        cancellable(cancel, async move { call.exclusive().await.recovering(work).await })
    }
}

#[wasm_bindgen]
impl Call {
    /// Resolves once the calls that it must wait for have ended.
    #[wasm_bindgen(unchecked_return_type = "Promise<null>")]
    pub fn due(&self, cancel: Promise) -> Promise {
        let call = self.0.clone();
        cancellable(cancel, async move {
            drop(call.lock().await);
            Ok(JsValue::NULL)
        })
    }

    /// Tells `listener` that the request has been accepted, how far its prompt is, and then its response or each of its chunks.
    #[wasm_bindgen(unchecked_return_type = "Promise<null>")]
    pub fn generate(
        &self,
        #[wasm_bindgen(unchecked_param_type = "'chat' | 'completion'")] endpoint: &str,
        body: String,
        model: String,
        attachments: JsAttachments,
        listener: Function,
        cancel: Promise,
    ) -> Promise {
        let call = self.0.clone();
        let read: fn(&Json) -> Result<Request> = if endpoint == "chat" { Request::chat } else { Request::completion };
        cancellable(cancel, async move {
            let mut request = read(&parse(&body)?)?;
            let told = listener.clone();
            request.options.on_prompt.0 = Some(Arc::new(move |loaded: usize, total: usize| {
                tell(&told, &json!({ "prompt": { "loaded": loaded, "total": total } }));
            }));
            attachments.fetch(request.needs_grammar(), Vec::new()).await?;
            let mut responses = api::start(call, request, &model, &attachments).await?;
            tell(&listener, &json!({ "started": true }));
            while let Some(response) = responses.next().await? {
                tell(&listener, &Json::from_iter([("response", response.to_json())]));
            }
            Ok(JsValue::NULL)
        })
    }

    /// Embeds or reranks. Resolves to the response.
    #[wasm_bindgen(unchecked_return_type = "Promise<string>")]
    pub fn retrieve(&self, reranks: bool, body: String, model: String, listener: Function, cancel: Promise) -> Promise {
        let call = self.0.clone();
        cancellable(cancel, async move {
            let request = match reranks {
                true => api::Retrieval::Rerank(RerankRequest::read(&parse(&body)?)?),
                false => api::Retrieval::Embed(EmbeddingRequest::read(&parse(&body)?)?),
            };
            let on_progress = Arc::new(move |done: usize, total: usize| {
                tell(&listener, &json!({ "progress": { "phase": "embed", "loaded": done, "total": total } }));
            });
            Ok(request.run(call, &model, Some(on_progress)).await?.text.into())
        })
    }

    /// Resolves to the response's body, which is empty for a stream.
    #[wasm_bindgen(unchecked_return_type = "Promise<string>")]
    pub fn transcribe(
        &self,
        body: String,
        audio: JsAudio,
        translates: bool,
        listener: Function,
        cancel: Promise,
    ) -> Promise {
        let call = self.0.clone();
        cancellable(cancel, async move {
            load_deferred_code().await?;
            speech::transcribe(call, body, audio, translates, listener).await
        })
    }

    /// The tokens of a chat request's prompt.
    #[wasm_bindgen(js_name = countTokens, unchecked_return_type = "Promise<number>")]
    pub fn count_tokens(&self, body: String, attachments: JsAttachments, cancel: Promise) -> Promise {
        let call = self.0.clone();
        cancellable(cancel, async move {
            let request = Request::chat(&parse(&body)?)?;
            attachments.fetch(false, Vec::new()).await?;
            Ok(api::count_tokens(call, request, &attachments).await?.into())
        })
    }

    /// The logits after each row. Each leaves the wasm heap as it arrives. Only tests give `step_rows`.
    #[wasm_bindgen(unchecked_return_type = "Promise<Float32Array[]>")]
    pub fn logits(&self, rows: String, attachments: JsAttachments, cancel: Promise, step_rows: Option<u32>) -> Promise {
        let call = self.0.clone();
        cancellable(cancel, async move {
            let rows = api::read_rows(&call, request::read_rows(&parse(&rows)?, "rows")?, &attachments).await?;
            let evaluate = async |model: &mut Model| {
                let tokens = model.ids_of(&rows)?;
                let all = Array::new();
                let keep = |_, logits: &[f32]| {
                    all.push(&Float32Array::from(logits));
                    Ok(())
                };
                model.runner.evaluate(&model.selected, &tokens, 0, step_rows, keep).await?;
                Ok(all.into())
            };
            call.exclusive().await.recovering(evaluate).await
        })
    }

    /// Names the vision encoder's file. Its weights are read at the first picture.
    #[wasm_bindgen(js_name = setProjector, unchecked_return_type = "Promise<null>")]
    pub fn set_projector(&self, folder: JsFolder, opened: Function, cancel: Promise) -> Promise {
        self.with_model(cancel, async move |model| {
            model.set_projector(fetched(folder.clone(), &opened).await?);
            Ok(JsValue::NULL)
        })
    }

    /// Applies a LoRA adapter, in place of any other.
    #[wasm_bindgen(js_name = setAdapter, unchecked_return_type = "Promise<null>")]
    pub fn set_adapter(&self, folder: JsFolder, scale: f32, opened: Function, cancel: Promise) -> Promise {
        self.with_model(cancel, async move |model| {
            model.set_lora(fetched(folder.clone(), &opened).await?, scale).await.map(|()| JsValue::NULL)
        })
    }

    /// Changes the adapter's strength.
    #[wasm_bindgen(js_name = scaleAdapter, unchecked_return_type = "Promise<null>")]
    pub fn scale_adapter(&self, scale: f32, cancel: Promise) -> Promise {
        self.with_model(cancel, async move |model| model.scale_adapter(scale).await.map(|()| JsValue::NULL))
    }

    /// Goes back to the model's own weights.
    #[wasm_bindgen(js_name = removeAdapter, unchecked_return_type = "Promise<null>")]
    pub fn remove_adapter(&self, cancel: Promise) -> Promise {
        self.with_model(cancel, async move |model| model.remove_adapter().await.map(|()| JsValue::NULL))
    }

    /// The sequence as bytes.
    #[wasm_bindgen(js_name = saveState, unchecked_return_type = "Promise<Uint8Array>")]
    pub fn save_state(&self, cancel: Promise) -> Promise {
        self.with_model(cancel, async move |model| Ok(Uint8Array::from(&model.save_state().await?[..]).into()))
    }

    /// Replaces the sequence with a saved one.
    #[wasm_bindgen(js_name = loadState, unchecked_return_type = "Promise<void>")]
    pub fn load_state(&self, saved: Vec<u8>, cancel: Promise) -> Promise {
        self.with_model(cancel, async move |model| model.load_state(&saved).await.map(|()| JsValue::UNDEFINED))
    }
}
