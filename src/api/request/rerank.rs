//! A request to rerank, as llama-server's and Cohere's clients send it.

use crate::api::fields::{FLAG, Fields, POSITIVE, Rule, RuleFor, TEXT, as_list, as_string};
use crate::engine::RerankOptions;
use crate::error::Result;
use serde_json::{Value as Json, json};

pub struct RerankRequest {
    /// It is only echoed.
    pub model: Option<String>,
    pub query: String,
    pub documents: Vec<String>,
    /// How many of the best to give.
    pub top_n: Option<u32>,
    pub returns_documents: bool,
    pub options: RerankOptions,
}

const DOCUMENTS: RuleFor<Vec<String>> = Rule("a list, each item a string or an object with a text", |json| {
    as_list(json, |item| as_string(item.get("text").unwrap_or(item)))
});

impl RerankRequest {
    pub fn read(body: &Json) -> Result<Self> {
        const WHAT: &str = "a rerank request";
        let fields = Fields::of_request(body, WHAT)?.ignoring(&["user", "priority", "rank_fields"]);
        let known = [
            "model",
            "query",
            "documents",
            "top_n",
            "return_documents",
            "max_tokens_per_doc",
            "truncate",
            "instruction",
        ];
        fields.allow_only_in(WHAT, &known)?;
        fields.allow_only_value("rank_fields", json!(["text"]))?;
        let max_document_tokens = fields.optional("max_tokens_per_doc", POSITIVE)?;
        Ok(Self {
            model: fields.optional("model", TEXT)?.map(String::from),
            query: fields.required("query", TEXT)?.into(),
            documents: fields.required("documents", DOCUMENTS)?,
            top_n: fields.optional("top_n", POSITIVE)?,
            returns_documents: fields.optional("return_documents", FLAG)? == Some(true),
            options: RerankOptions {
                // Whoever bounds the documents expects them to be cut.
                truncate: fields.optional("truncate", FLAG)?.unwrap_or(max_document_tokens.is_some()),
                instruction: fields.optional("instruction", TEXT)?.map(String::from),
                max_document_tokens,
                on_progress: None,
            },
        })
    }
}
