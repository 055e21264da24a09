//! A checkpoint's tokenizer files, as GGUF metadata.

use super::bpe::byte_spelling;
use super::split::{GPT2, SCHEMES, Scheme};
use super::token_type;
use crate::error::{Result, bail, ensure, error};
use crate::format::{Folder, Metadata, read_json, read_text};
use serde_json::Value as Json;

const MAX_TOKENS: u64 = 1 << 22;

/// The files that describe how a checkpoint reads and writes text.
pub struct TextFiles {
    tokenizer: Option<Json>,
    settings: Json,
    generation: Json,
    template: Option<String>,
}

impl TextFiles {
    pub async fn read(folder: &dyn Folder) -> Result<Self> {
        Ok(Self {
            tokenizer: read_json(folder, "tokenizer.json").await?,
            settings: read_json(folder, "tokenizer_config.json").await?.unwrap_or_default(),
            generation: read_json(folder, "generation_config.json").await?.unwrap_or_default(),
            template: read_text(folder, "chat_template.jinja").await?,
        })
    }

    /// `config` is `config.json`.
    pub fn describe(&self, config: &Json, metadata: &mut Metadata) -> Result<()> {
        let templates = &self.settings["chat_template"];
        let default = items(templates).iter().find(|entry| entry["name"] == "default").map(|entry| &entry["template"]);
        if let Some(template) = self.template.as_deref().or(default.unwrap_or(templates).as_str()) {
            metadata.set("tokenizer.chat_template", template);
        }
        metadata.set("tokenizer.ggml.model", "none");
        let Some(tokenizer) = &self.tokenizer else { bail!(Io, "the checkpoint has no tokenizer.json") };
        let scheme = scheme(tokenizer)?;
        let (tokens, types) = vocabulary(tokenizer, config["vocab_size"].as_u64().unwrap_or(0))?;

        let named = |name: &str| {
            let token = &self.settings[format!("{name}_token")];
            let text = token.as_str().or(token["content"].as_str())?;
            tokens.iter().position(|known| known == text).map(|id| id as u32)
        };
        let numbered = |name: &str| {
            let listed = [&self.generation, config].map(|file| &file[format!("{name}_token_id")]);
            let ids = listed.into_iter().flat_map(|ids| [ids].into_iter().chain(items(ids))).filter_map(Json::as_u64);
            ids.filter(|&id| id < tokens.len() as u64).map(|id| id as u32).collect::<Vec<_>>()
        };
        if let Some(bos) = named("bos").or(numbered("bos").first().copied()) {
            metadata.set("tokenizer.ggml.bos_token_id", bos);
        }
        let mut ends: Vec<_> = named("eos").into_iter().chain(numbered("eos")).collect();
        let mut seen = std::collections::HashSet::new();
        ends.retain(|id| seen.insert(*id));
        for (name, id) in ["eos", "eot", "eom"].into_iter().zip(ends) {
            metadata.set(format!("tokenizer.ggml.{name}_token_id"), id);
        }
        let starts_special = |step: &Json| step["single"][0]["SpecialToken"].is_object();
        let adds_bos = steps(&tokenizer["post_processor"], "processors").iter().any(starts_special);
        metadata.set("tokenizer.ggml.add_bos_token", adds_bos || self.settings["add_bos_token"] == true);
        metadata.set("tokenizer.ggml.normalizer.nfc", composes(&tokenizer["normalizer"])?);
        metadata.set("tokenizer.ggml.merges", merges(&tokenizer["model"]["merges"])?);
        set_vocabulary(metadata, scheme, tokens, types);
        Ok(())
    }
}

fn set_vocabulary(metadata: &mut Metadata, scheme: &Scheme, tokens: Vec<String>, types: Vec<i64>) {
    metadata.set("tokenizer.ggml.model", "gpt2");
    metadata.set("tokenizer.ggml.pre", scheme.names[0]);
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", types);
}

/// For a synthetic model: the bytes, an end token, and made-up words up to `size`.
pub fn describe_synthetic(size: u32, metadata: &mut Metadata) {
    let mut tokens: Vec<String> = byte_spelling().map(String::from).into();
    tokens.extend(["<|endoftext|>", "Ġt", "he", "Ġthe"].map(String::from));
    tokens.extend((tokens.len() as u32..size).map(|id| format!("Ġw{id}")));
    let mut types = vec![token_type::NORMAL; tokens.len()];
    types[256] = token_type::CONTROL;
    metadata.set("tokenizer.ggml.bos_token_id", 256);
    metadata.set("tokenizer.ggml.eos_token_id", 256);
    metadata.set("tokenizer.ggml.merges", Vec::from(["Ġ t", "h e", "Ġt he"].map(String::from)));
    metadata.set("tokenizer.chat_template", "{% for message in messages %}{{ message.content }}\n{% endfor %}");
    set_vocabulary(metadata, &GPT2, tokens, types);
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A stage of a tokenizer is absent, one step, or a sequence of them.
fn steps<'a>(stage: &'a Json, list: &str) -> &'a [Json] {
    if stage.is_null() || stage["type"] == "Sequence" { items(&stage[list]) } else { std::slice::from_ref(stage) }
}

fn composes(normalizer: &Json) -> Result<bool> {
    match steps(normalizer, "normalizers") {
        [] => Ok(false),
        [only] if only["type"] == "NFC" => Ok(true),
        _ => bail!(Unsupported, "tokenizer.json: the normalizer {normalizer} is not supported"),
    }
}

fn scheme(tokenizer: &Json) -> Result<&'static Scheme> {
    let (model, splitting) = (&tokenizer["model"], &tokenizer["pre_tokenizer"]);
    ensure!(
        model["merges"].is_array() && model["byte_fallback"] != true,
        Unsupported,
        "tokenizer.json is a SentencePiece or other tokenizer that is not supported (byte-level BPE is)"
    );
    let bytes = |step: &Json, with_regex: bool| {
        step["type"] == "ByteLevel" && step["add_prefix_space"] != true && (step["use_regex"] != false) == with_regex
    };
    let gpt2 = GPT2.full_pattern();
    let (pattern, isolates_digits) = match steps(splitting, "pretokenizers") {
        [only] if bytes(only, true) => (Some(gpt2.as_str()), false),
        [digits, last] if digits["individual_digits"] == true && bytes(last, true) => (Some(gpt2.as_str()), true),
        [split, last] if split["behavior"] == "Isolated" && bytes(last, false) => {
            (split["pattern"]["Regex"].as_str(), false)
        }
        _ => (None, false),
    };
    let wanted = (pattern, isolates_digits, model["ignore_merges"] == true);
    (SCHEMES
        .iter()
        .find(|scheme| wanted == (Some(&scheme.full_pattern()), scheme.isolates_digits, scheme.ignores_merges)))
    .ok_or_else(|| error!(Unsupported, "tokenizer.json: the pre-tokenizer {splitting} is not supported"))
}

/// Texts and types by id. Ids that no token has, up to the model's `size`, are padding.
fn vocabulary(tokenizer: &Json, size: u64) -> Result<(Vec<String>, Vec<i64>)> {
    let plain = tokenizer["model"]["vocab"].as_object().into_iter().flatten();
    let plain = plain.map(|(text, id)| (Some(text.as_str()), id.as_u64(), token_type::NORMAL));
    let added = items(&tokenizer["added_tokens"]).iter().map(|token| {
        let kind = if token["special"] == true { token_type::CONTROL } else { token_type::USER_DEFINED };
        (token["content"].as_str(), token["id"].as_u64(), kind)
    });
    let strips = |token: &&Json| ["lstrip", "rstrip", "single_word"].iter().any(|key| token[key] == true);
    if let Some(token) = items(&tokenizer["added_tokens"]).iter().find(strips) {
        bail!(Unsupported, "tokenizer.json: lstrip, rstrip and single_word are not supported ({})", token["content"]);
    }
    let mut entries = vec![None; size.min(MAX_TOKENS) as usize];
    for entry in plain.chain(added) {
        let (Some(text), Some(id @ ..MAX_TOKENS), kind) = entry else {
            bail!(InvalidModel, "tokenizer.json has a token without a text or a valid id");
        };
        entries.resize(entries.len().max(id as usize + 1), None);
        entries[id as usize] = Some((text.to_owned(), kind));
    }
    let padded = |(id, entry): (usize, Option<_>)| entry.unwrap_or_else(|| (format!("[PAD{id}]"), token_type::UNUSED));
    Ok(entries.into_iter().enumerate().map(padded).unzip())
}

fn merges(merges: &Json) -> Result<Vec<String>> {
    let spell = |merge: &Json| match (merge.as_str(), merge[0].as_str(), merge[1].as_str()) {
        (Some(both), ..) => Ok(both.to_owned()),
        (_, Some(left), Some(right)) => Ok(format!("{left} {right}")),
        _ => Err(error!(InvalidModel, "tokenizer.json: merge {merge} is no pair")),
    };
    items(merges).iter().map(spell).collect()
}
