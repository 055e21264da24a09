//! A loaded model.

use super::attachments::JsAttachments;
use super::call::Call;
use super::cancellable;
use super::routes::Exchange;
use crate::api;
use crate::api::body::Endpoint;
use crate::api::responses::RecentItems;
use crate::engine::schedule::CallKind;
use crate::error::Result;
use crate::text::{Specials, Tokenizer};
use crate::{Model, SharedModel};
use js_sys::{Function, Promise};
use serde_json::json;
use std::sync::Arc;
use wasm_bindgen::prelude::*;

/// Every call but those on text alone first takes a place in the model's queue.
#[wasm_bindgen]
pub struct Engine {
    model: SharedModel,
    tokenizer: Result<Arc<Tokenizer>>,
    info: String,
    recent_items: Arc<RecentItems>,
}

impl Engine {
    pub fn new(model: Model, architecture: Option<&str>) -> Self {
        let info = json!({
            "backend": if model.runner.graphs.language.is_gpu() { "gpu" } else { "cpu" },
            "device": model.device_name(),
            "architecture": architecture,
            "context": model.context(),
            "vocabulary": model.runner.vocabulary,
        });
        Self {
            tokenizer: model.tokenizer(),
            model: model.share(),
            info: info.to_string(),
            recent_items: Arc::default(),
        }
    }
}

#[wasm_bindgen]
impl Engine {
    /// A `ModelInfo`.
    #[wasm_bindgen(getter)]
    pub fn info(&self) -> String {
        self.info.clone()
    }

    /// Control tokens are parsed, and no BOS is added.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.clone()?.encode(text, Specials::Parsed))
    }

    /// Control tokens print nothing.
    pub fn detokenize(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.clone()?.decode(tokens)
    }

    /// Answers a request's body as the server would.
    #[wasm_bindgen(unchecked_return_type = "Promise<null>")]
    pub fn serve(
        &self,
        #[wasm_bindgen(
            unchecked_param_type = "'chat/completions' | 'completions' | 'embeddings' | 'rerank' | 'responses'"
        )]
        route: &str,
        body: String,
        model: String,
        attachments: JsAttachments,
        listener: Function,
        cancel: Promise,
    ) -> Promise {
        let endpoint = match route {
            "completions" => Endpoint::Completion,
            "embeddings" => Endpoint::Embeddings,
            "rerank" => Endpoint::Rerank,
            "responses" => Endpoint::Responses,
            _ => Endpoint::Chat,
        };
        let is_pass = matches!(endpoint, Endpoint::Embeddings | Endpoint::Rerank);
        let call = self.model.enqueue(if is_pass { CallKind::Pass } else { CallKind::Answer });
        let exchange =
            Exchange { endpoint, body, model, recent_items: self.recent_items.clone(), attachments, listener };
        cancellable(cancel, async move {
            exchange.run(call).await;
            Ok(JsValue::NULL)
        })
    }

    /// A place for `chat` or `complete`.
    #[wasm_bindgen(js_name = enqueueAnswer)]
    pub fn enqueue_answer(&self) -> Result<Call> {
        api::enqueue_answer(&self.model).map(Call)
    }

    /// A place for `retrieve` or `countTokens`.
    #[wasm_bindgen(js_name = enqueueEmbedding)]
    pub fn enqueue_embedding(&self) -> Result<Call> {
        self.model.enqueue(CallKind::Pass).map(Call)
    }

    /// A place for any other call, which has the model to itself.
    #[wasm_bindgen(js_name = enqueueExclusive)]
    pub fn enqueue_exclusive(&self) -> Result<Call> {
        self.model.enqueue(CallKind::Exclusive).map(Call)
    }
}
