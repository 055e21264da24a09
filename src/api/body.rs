//! The bodies of OpenAI's routes: what one asks for, and the text of its answer. The server and `llm.fetch` share this.

use super::Retrieval;
use super::failure::Failure;
use super::request::{EmbeddingRequest, PartSource, Request, RequestPrompt, RerankRequest, RowSource};
use super::responses::{self, RecentItems, ResponseWriter};
use crate::error::{Result, error};
use serde_json::Value as Json;
use std::sync::Arc;

/// A byte order mark is let pass.
pub fn parse(bytes: &[u8]) -> Result<Json> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(text).map_err(|cause| error!(InvalidInput, "the request's body is not valid JSON: {cause}"))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    Chat,
    Completion,
    Embeddings,
    Rerank,
    Responses,
}

/// A checked request.
pub enum Work {
    Generate(Box<Request>, Writer),
    Retrieve(Retrieval),
}

/// Turns the request layer's responses into the text of a body.
pub enum Writer {
    Whole,
    Events,
    /// Events with no mark after the last.
    Transcript,
    Responses(Box<ResponseWriter>),
}

impl Work {
    pub fn read(endpoint: Endpoint, body: &Json, recent_items: &Arc<RecentItems>) -> Result<Self> {
        let request = match endpoint {
            Endpoint::Chat => Request::chat(body)?,
            Endpoint::Completion => Request::completion(body)?,
            Endpoint::Embeddings => return Ok(Self::Retrieve(Retrieval::Embed(EmbeddingRequest::read(body)?))),
            Endpoint::Rerank => return Ok(Self::Retrieve(Retrieval::Rerank(RerankRequest::read(body)?))),
            Endpoint::Responses => {
                let request = Request::chat(&responses::as_chat_request(body, recent_items)?)?;
                return Ok(Self::Generate(
                    request.into(),
                    Writer::Responses(ResponseWriter::new(body, recent_items).into()),
                ));
            }
        };
        let writer = if request.stream.is_some() { Writer::Events } else { Writer::Whole };
        Ok(Self::Generate(request.into(), writer))
    }

    pub fn is_streamed(&self) -> bool {
        match self {
            Self::Generate(_, Writer::Events) => true,
            Self::Generate(_, Writer::Responses(writer)) => writer.is_streamed,
            _ => false,
        }
    }

    pub fn image_urls(&self) -> Vec<&str> {
        let Self::Generate(request, _) = self else { return Vec::new() };
        let mut urls = Vec::new();
        for prompt in &request.prompts {
            match prompt {
                RequestPrompt::Messages(messages) => {
                    for part in messages.iter().flat_map(|message| &message.content) {
                        urls.extend(if let PartSource::ImageUrl(url) = part { Some(url.as_str()) } else { None });
                    }
                }
                RequestPrompt::Rows(rows) => {
                    for row in rows {
                        urls.extend(if let RowSource::ImageUrl(url) = row { Some(url.as_str()) } else { None });
                    }
                }
                RequestPrompt::Text(_) => {}
            }
        }
        urls
    }
}

impl Writer {
    pub fn response(&mut self, response: &Json) -> String {
        match self {
            Self::Whole => response.to_string(),
            Self::Events | Self::Transcript => format!("data: {response}\n\n"),
            Self::Responses(writer) => writer.chunk(response),
        }
    }

    pub fn end(&self) -> String {
        if matches!(self, Self::Events) { "data: [DONE]\n\n".into() } else { String::new() }
    }

    /// Within a stream.
    pub fn failure(&mut self, failure: &Failure) -> String {
        match self {
            Self::Responses(writer) => writer.failure(failure),
            _ => format!("data: {}\n\n", failure.to_json()),
        }
    }
}
