//! Runs a checked request for embeddings, or to rerank, on a shared model.

use super::request::{EmbeddingInput, EmbeddingRequest, RerankRequest};
use super::response::EmbeddingResponse;
use crate::engine::execute::embedding::{ProgressListener, Text};
use crate::engine::model::Call;
use crate::engine::{EmbedOptions, Model, Ranked, RerankOptions};
use crate::error::Result;
use serde_json::{Value as Json, json};

pub enum Retrieval {
    Embed(EmbeddingRequest),
    Rerank(RerankRequest),
}

pub struct Retrieved {
    /// The response's JSON.
    pub text: String,
    /// Of all the texts.
    pub tokens: usize,
}

impl Retrieval {
    /// `model` is the name to give if the request has none.
    pub async fn run(self, call: Call, model: &str, on_progress: Option<ProgressListener>) -> Result<Retrieved> {
        match self {
            Self::Embed(request) => embed(call, request, model, on_progress).await,
            Self::Rerank(request) => rerank(call, request, model, on_progress).await,
        }
    }
}

fn count_tokens(texts: &[Text]) -> usize {
    texts.iter().map(|text| text.tokens.len()).sum()
}

async fn embed(
    call: Call,
    request: EmbeddingRequest,
    model: &str,
    on_progress: Option<ProgressListener>,
) -> Result<Retrieved> {
    let EmbeddingRequest { model: requested, input, encoding, dimensions, truncate, prompt_name } = request;
    let options = EmbedOptions { truncate, prompt: prompt_name, on_progress };
    let mut tokens = 0;
    let start = |model: &mut Model| {
        let texts = match input {
            EmbeddingInput::Texts(texts) => model.embedding_texts(&texts, &options)?,
            EmbeddingInput::Tokens(mut texts) => {
                texts.iter_mut().filter(|_| truncate).for_each(|ids| ids.truncate(model.context() as usize));
                texts.into_iter().map(Text::from).collect()
            }
        };
        tokens = count_tokens(&texts);
        model.embedding(texts, &options)
    };
    let vectors = call.embed(start).await?;
    let mut response =
        EmbeddingResponse { model: requested.unwrap_or_else(|| model.into()), vectors, encoding, tokens };
    if let Some(dimensions) = dimensions {
        response.shorten(dimensions as usize)?;
    }
    Ok(Retrieved { text: response.to_json_text(), tokens })
}

async fn rerank(
    call: Call,
    request: RerankRequest,
    model: &str,
    on_progress: Option<ProgressListener>,
) -> Result<Retrieved> {
    let RerankRequest { model: requested, query, documents, top_n, returns_documents, options } = request;
    let options = RerankOptions { on_progress, ..options };
    let mut tokens = 0;
    let start = |model: &mut Model| {
        let pairs = model.pairs(&query, &documents, &options)?;
        tokens = count_tokens(&pairs);
        model.scoring(pairs, &options)
    };
    let best = Ranked::all(&call.embed(start).await?).into_iter().take(top_n.unwrap_or(u32::MAX) as usize);
    let results = best.map(|Ranked { index, logit, score }| {
        let mut result = json!({ "index": index, "relevance_score": score, "logit": logit });
        if returns_documents {
            result["document"] = json!({ "text": documents[index] });
        }
        result
    });
    let usage = json!({ "prompt_tokens": tokens, "total_tokens": tokens });
    let mut response = json!({ "object": "list", "model": requested.as_deref().unwrap_or(model), "usage": usage });
    response["results"] = Json::from_iter(results);
    Ok(Retrieved { text: response.to_string(), tokens })
}
