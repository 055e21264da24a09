//! What a model's files say about embedding and reranking, apart from its graph.

use super::ollama;
use crate::error::{Result, bail};
use crate::format::Container;
use std::collections::BTreeMap;

/// GGUF has no keys for these. Under the family's name, they would change the fingerprint by which saved state knows
/// the model.
pub mod keys {
    /// A decoder's `pooling_type`.
    pub const DECODER_POOLING: &str = "weft.pooling_type";
    /// The name of a prompt follows.
    pub const PROMPTS: &str = "weft.prompts.";
    pub const DEFAULT_PROMPT: &str = "weft.default_prompt";
    /// Whether the rows of a prompt count in the pooling.
    pub const POOLS_PROMPT: &str = "weft.include_prompt";
    pub const LOWERCASES: &str = "weft.lowercase";
    /// The tokens with which a decoder says that a document fits, and that it does not.
    pub const ANSWER_TOKENS: &str = "weft.answer_token_ids";
}

/// The names under which models keep their prompt for documents.
const DOCUMENT: [&str; 3] = ["document", "passage", "corpus"];

/// The texts that a model wants before what it embeds, by name.
pub struct Prompts {
    texts: BTreeMap<String, String>,
    default: Option<String>,
    pub are_pooled: bool,
    /// Whether the model wants all its input in lower case.
    pub lowercases: bool,
}

impl Prompts {
    pub fn of(model: &Container) -> Result<Self> {
        let metadata = &model.metadata;
        let mut texts = BTreeMap::new();
        for (key, name) in metadata.0.keys().filter_map(|key| Some((key, key.strip_prefix(keys::PROMPTS)?))) {
            texts.insert(name.into(), metadata.text(key)?.unwrap_or_default().into());
        }
        if texts.values().all(String::is_empty) {
            texts.extend(published(model)?.iter().map(|&(name, text)| (name.into(), text.into())));
        }
        Ok(Self {
            texts,
            default: metadata.text(keys::DEFAULT_PROMPT)?.map(String::from),
            are_pooled: metadata.flag(keys::POOLS_PROMPT)? != Some(false),
            lowercases: metadata.flag(keys::LOWERCASES)? == Some(true),
        })
    }

    /// Without a name, the model's default. Every model has `query` and `document`, which may be empty.
    pub fn get(&self, name: Option<&str>) -> Result<&str> {
        let Some(name) = name.or(self.default.as_deref()) else { return Ok("") };
        let names = if name == DOCUMENT[0] { &DOCUMENT[..] } else { &[name] };
        match names.iter().filter_map(|name| self.texts.get(*name)).find(|text| !text.is_empty()) {
            Some(text) => Ok(text),
            None if self.texts.contains_key(name) || ["query", "document"].contains(&name) => Ok(""),
            None => {
                let others = self.texts.keys().map(String::as_str).filter(|name| !["query", "document"].contains(name));
                let known = Vec::from_iter(["query", "document"].into_iter().chain(others)).join(", ");
                bail!(InvalidInput, "the model has no prompt named {name:?} (it has: {known:.400})")
            }
        }
    }
}

/// Those that a model's makers give, for files that hold none.
fn published(model: &Container) -> Result<&'static [(&'static str, &'static str)]> {
    let family = ollama::family_name(model.metadata.text("general.architecture")?.unwrap_or_default(), model);
    Ok(match family {
        "gemma-embedding" => &[("query", "task: search result | query: "), ("document", "title: none | text: ")],
        "nomic-bert" if is_named(model, "nomic-embed-text") => &[
            ("query", "search_query: "),
            ("document", "search_document: "),
            ("clustering", "clustering: "),
            ("classification", "classification: "),
        ],
        "qwen3" if is_named(model, "qwen3-embedding") => {
            &[("query", "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery:")]
        }
        _ => &[],
    })
}

/// Whether the model's name has this part, which is in lower case. Converters put spaces in place of hyphens.
pub fn is_named(model: &Container, part: &str) -> bool {
    let name = model.metadata.text("general.name").ok().flatten().unwrap_or_default();
    name.to_ascii_lowercase().replace(' ', "-").contains(part)
}
