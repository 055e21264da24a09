//! A request for embeddings.

use crate::api::fields::{FLAG, Fields, POSITIVE, Rule, RuleFor, TEXT, as_count, as_list, as_string};
use crate::error::{Result, ensure};
use serde_json::Value as Json;

pub struct EmbeddingRequest {
    /// It is only echoed.
    pub model: Option<String>,
    pub input: EmbeddingInput,
    pub encoding: VectorEncoding,
    /// How many leading values to keep.
    pub dimensions: Option<u32>,
    /// A text that is longer than the context loses its end.
    pub truncate: bool,
    pub prompt_name: Option<String>,
}

pub enum EmbeddingInput {
    Texts(Vec<String>),
    /// No special tokens are added to these.
    Tokens(Vec<Vec<u32>>),
}

#[derive(Clone, Copy)]
pub enum VectorEncoding {
    Float,
    /// Of little-endian 32-bit floats.
    Base64,
}

const INPUT: RuleFor<EmbeddingInput> = Rule("a string, a list of token ids, or a list of either kind", |json| {
    let as_tokens = |json: &Json| as_list(json, as_count);
    let texts = as_string(json).map(|text| vec![text]).or_else(|| as_list(json, as_string));
    let tokens = || as_tokens(json).map(|tokens| vec![tokens]).or_else(|| as_list(json, as_tokens));
    texts.map(EmbeddingInput::Texts).or_else(|| tokens().map(EmbeddingInput::Tokens))
});

const ENCODING: RuleFor<VectorEncoding> = Rule(r#""float" or "base64""#, |json| match json.as_str()? {
    "float" => Some(VectorEncoding::Float),
    "base64" => Some(VectorEncoding::Base64),
    _ => None,
});

impl EmbeddingRequest {
    pub fn read(body: &Json) -> Result<Self> {
        const WHAT: &str = "an embeddings request";
        let fields = Fields::of_request(body, WHAT)?.ignoring(&["user"]);
        fields.allow_only_in(WHAT, &["model", "input", "encoding_format", "dimensions", "truncate", "prompt_name"])?;
        let input = fields.required("input", INPUT)?;
        let is_empty = matches!(&input, EmbeddingInput::Texts(texts) if texts.is_empty());
        ensure!(!is_empty, InvalidInput, "input is an empty list");
        let prompt_name = fields.optional("prompt_name", TEXT)?.map(String::from);
        let takes_prompt = matches!(input, EmbeddingInput::Texts(_));
        ensure!(takes_prompt || prompt_name.is_none(), InvalidInput, "prompt_name needs texts, not token ids");
        Ok(Self {
            prompt_name,
            model: fields.optional("model", TEXT)?.map(String::from),
            input,
            encoding: fields.optional("encoding_format", ENCODING)?.unwrap_or(VectorEncoding::Float),
            dimensions: fields.optional("dimensions", POSITIVE)?,
            truncate: fields.optional("truncate", FLAG)? == Some(true),
        })
    }
}
