//! A checkpoint's tokenizer files, as GGUF metadata.

mod pipeline;
mod synthetic;
mod tokens;

pub use synthetic::describe_synthetic;

use super::keys;
use crate::error::{Result, bail};
use crate::format::{Folder, Metadata, read_json, read_text};
use pipeline::Algorithm;
use serde_json::Value as Json;
use tokens::{TokenizerFile, Tokens};

/// The files that describe how a checkpoint reads and writes text.
pub struct TextFiles {
    tokenizer: Option<TokenizerFile>,
    settings: Json,
    /// `generation_config.json`.
    pub generation: Json,
    /// One template, or several by name.
    templates: Json,
    pre_tokenizer: Option<String>,
}

impl TextFiles {
    pub async fn read(folder: &dyn Folder) -> Result<Self> {
        let tokenizer =
            read_text(folder, "tokenizer.json").await?.map(|text| TokenizerFile::parse(&text)).transpose()?;
        let settings = read_json(folder, "tokenizer_config.json").await?.unwrap_or_default();
        let generation = read_json(folder, "generation_config.json").await?.unwrap_or_default();
        let templates = match (read_text(folder, "chat_template.jinja").await?, &settings["chat_template"]) {
            (Some(template), _) => template.into(),
            (None, Json::Null) => {
                read_json(folder, "chat_template.json").await?.unwrap_or_default()["chat_template"].clone()
            }
            (None, templates) => templates.clone(),
        };
        Ok(Self { tokenizer, settings, generation, templates, pre_tokenizer: None })
    }

    /// `name` stands in for the pre-tokenizer of `tokenizer.json`.
    pub fn with_pre_tokenizer(self, name: Option<String>) -> Self {
        Self { pre_tokenizer: name, ..self }
    }

    /// `config` is `config.json`.
    pub fn describe(&self, config: &Json, metadata: &mut Metadata) -> Result<()> {
        self.describe_templates(metadata);
        metadata.set(keys::MODEL, "none");
        let Some(file) = &self.tokenizer else { bail!(Io, "the checkpoint has no tokenizer.json") };
        let mut described = Metadata::default();
        let algorithm = pipeline::describe(&file.pipeline, self.pre_tokenizer.as_deref(), &mut described)?;
        let tokens = Tokens::new(file, &self.settings, config["vocab_size"].as_u64().unwrap_or(0))?;
        self.describe_special_tokens(&file.pipeline, config, &tokens, &mut described)?;
        pipeline::describe_pair(&file.pipeline["post_processor"], &mut described);
        tokens.describe(file, algorithm, &mut described);
        // llama.cpp follows merges only under this name, with which it always adds a BOS token and never a space.
        let is_gemma =
            described.flag(keys::ADDS_SPACE)? == Some(false) && described.flag(keys::ADDS_BOS)? == Some(true);
        let model = match algorithm {
            Algorithm::ByteLevel => "gpt2",
            Algorithm::SentencePiece if is_gemma => "gemma4",
            Algorithm::SentencePiece => "llama",
            Algorithm::Unigram => "t5",
            Algorithm::WordPiece => "bert",
        };
        described.set(keys::MODEL, model);
        metadata.0.extend(described.0);
        Ok(())
    }

    fn describe_templates(&self, metadata: &mut Metadata) {
        let listed =
            items(&self.templates).iter().filter_map(|entry| Some((entry["name"].as_str()?, &entry["template"])));
        let keyed = self.templates.as_object().into_iter().flatten().map(|(name, source)| (name.as_str(), source));
        let mut names = Vec::new();
        for (name, source) in listed.chain(keyed).chain([("default", &self.templates)]) {
            match source.as_str() {
                Some(source) if name == "default" => metadata.set(keys::TEMPLATE, source),
                Some(source) => {
                    metadata.set(format!("{}.{name}", keys::TEMPLATE), source);
                    names.push(name.to_owned());
                }
                None => {}
            }
        }
        if !names.is_empty() {
            metadata.set("tokenizer.chat_templates", names);
        }
    }

    fn describe_special_tokens(
        &self,
        file: &Json,
        config: &Json,
        tokens: &Tokens,
        metadata: &mut Metadata,
    ) -> Result<()> {
        let named = |name: &str| {
            let token = &self.settings[format!("{name}_token")];
            tokens.id(token.as_str().or(token["content"].as_str())?)
        };
        let numbered = |name: &str| {
            let listed = [&self.generation, config].map(|file| &file[format!("{name}_token_id")]);
            let ids = listed.into_iter().flat_map(|ids| [ids].into_iter().chain(items(ids))).filter_map(Json::as_u64);
            ids.filter(|&id| id < tokens.count() as u64).map(|id| id as u32).collect::<Vec<_>>()
        };
        // The tokens that start a transcript depend on its request.
        let post_processor = if config["model_type"] == "whisper" { &Json::Null } else { &file["post_processor"] };
        let [opening, closing] = pipeline::frame(post_processor)?.map(|token| tokens.id(token?));
        let is_bert = file["model"]["continuing_subword_prefix"] == "##";
        for (name, key) in keys::NAMED_TOKENS {
            let id = match name {
                "bos" => opening.or(named(name)).or(numbered(name).first().copied()),
                "unk" if file["model"]["unk_id"].is_u64() => file["model"]["unk_id"].as_u64().map(|id| id as u32),
                "unk" => file["model"]["unk_token"].as_str().and_then(|text| tokens.id(text)).or(named(name)),
                "sep" if is_bert => closing.or(named(name)),
                _ => named(name),
            };
            if let Some(id) = id {
                metadata.set(keys::token_id(key), id);
            }
        }
        let mut ends = Vec::new();
        for id in closing.into_iter().chain(named("eos")).chain(numbered("eos")) {
            if let Some(name) = ["eos", "eot", "eom"].get(ends.len()).filter(|_| !ends.contains(&id)) {
                metadata.set(keys::token_id(name), id);
                ends.push(id);
            }
        }
        metadata.set(keys::ADDS_BOS, opening.is_some() || self.settings["add_bos_token"] == true);
        metadata.set(keys::ADDS_EOS, closing.is_some() || self.settings["add_eos_token"] == true);
        Ok(())
    }
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}
