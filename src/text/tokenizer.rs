//! Text to token ids, and token ids to bytes.

use super::added::AddedTokens;
use super::bpe::{Bpe, byte_spelling};
use super::split::{Scheme, Splitter};
use super::token_type;
use crate::error::{Result, bail, ensure, error};
use crate::format::Metadata;
use std::collections::HashMap;
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Control tokens that end a turn, which exporters often leave out of the metadata.
const TURN_ENDS: [&str; 6] = ["<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>"];

/// What becomes of text that spells a control token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Specials {
    Parsed,
    Text,
    /// Parsed, unless [`Tokenizer::escape`] put this mark before it. The marks are then dropped.
    Escaped(char),
}

pub struct Tokenizer {
    pub bos: Option<u32>,
    pub adds_bos: bool,
    end_tokens: Vec<u32>,
    /// By id. Control tokens print nothing.
    bytes: Vec<Vec<u8>>,
    added: AddedTokens,
    splitter: Splitter,
    bpe: Bpe,
    /// Filled only if whole pieces are looked up before merging.
    whole: HashMap<Vec<u8>, u32>,
    composes: bool,
}

impl Tokenizer {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        match metadata.text("tokenizer.ggml.model")? {
            Some("gpt2") => {}
            None | Some("none" | "no_vocab") => bail!(InvalidModel, "the model has no tokenizer"),
            Some("llama") => bail!(Unsupported, "SentencePiece tokenizers are not supported (byte-level BPE is)"),
            Some(other) => bail!(Unsupported, "the tokenizer {other:?} is not supported (byte-level BPE is)"),
        }
        let missing = |key: &str| error!(InvalidModel, "metadata tokenizer.ggml.{key} is missing");
        let scheme = Scheme::named(metadata.text("tokenizer.ggml.pre")?.ok_or_else(|| missing("pre"))?)?;
        let tokens = metadata.texts("tokenizer.ggml.tokens")?.ok_or_else(|| missing("tokens"))?;
        let merges = metadata.texts("tokenizer.ggml.merges")?.ok_or_else(|| missing("merges"))?;
        let types = metadata.ints("tokenizer.ggml.token_type")?;
        ensure!(types.is_none_or(|types| types.len() == tokens.len()), InvalidModel, "token types do not match tokens");
        let special = |name: &str| {
            let id = metadata.int(&format!("tokenizer.ggml.{name}_token_id"))?;
            Ok(id.filter(|&id| (id as usize) < tokens.len()))
        };
        let ends = ["eos", "eot", "eom"].into_iter().map(special).collect::<Result<Vec<_>>>()?;
        let mut tokenizer = Self {
            bos: special("bos")?,
            adds_bos: metadata.flag("tokenizer.ggml.add_bos_token")?.unwrap_or(scheme.adds_bos),
            end_tokens: ends.into_iter().flatten().collect(),
            bytes: Vec::with_capacity(tokens.len()),
            added: AddedTokens::new(),
            splitter: Splitter::new(scheme)?,
            bpe: Bpe::new(tokens, merges)?,
            whole: HashMap::new(),
            composes: metadata.flag("tokenizer.ggml.normalizer.nfc")?.unwrap_or(scheme.composes),
        };
        let spelled: HashMap<char, u8> = byte_spelling().into_iter().zip(0..=255).collect();
        for (id, text) in (0..).zip(tokens) {
            let kind = types.map_or(token_type::NORMAL, |types| types[id as usize]);
            let bytes = match kind {
                token_type::CONTROL | token_type::UNKNOWN => {
                    tokenizer.added.insert(text, id, true);
                    tokenizer.end_tokens.extend(TURN_ENDS.contains(&text.as_str()).then_some(id));
                    Vec::new()
                }
                token_type::USER_DEFINED => {
                    tokenizer.added.insert(text, id, false);
                    text.as_bytes().to_vec()
                }
                token_type::UNUSED => Vec::new(),
                _ => {
                    let bytes: Option<Vec<u8>> = text.chars().map(|c| spelled.get(&c).copied()).collect();
                    bytes.unwrap_or_else(|| text.as_bytes().to_vec())
                }
            };
            if scheme.ignores_merges && kind == token_type::NORMAL {
                tokenizer.whole.entry(bytes.clone()).or_insert(id);
            }
            tokenizer.bytes.push(bytes);
        }
        Ok(tokenizer)
    }

    /// No BOS is added.
    pub fn encode(&self, text: &str, specials: Specials) -> Vec<u32> {
        let (mut ids, mut start) = (Vec::new(), 0);
        for (at, _) in text.char_indices() {
            if at < start {
                continue;
            }
            let control_counts = || match specials {
                Specials::Parsed => true,
                Specials::Text => false,
                Specials::Escaped(mark) => !text[..at].ends_with(mark),
            };
            if let Some(added) = self.added.starting(&text[at..]).find(|added| !added.is_control || control_counts()) {
                self.encode_plain(&text[start..at], specials, &mut ids);
                ids.push(added.id);
                start = at + added.length;
            }
        }
        self.encode_plain(&text[start..], specials, &mut ids);
        ids
    }

    /// Puts the BOS token in front if the model wants one and it is not there yet.
    pub fn with_bos(&self, mut ids: Vec<u32>) -> Vec<u32> {
        if let Some(bos) = self.bos.filter(|bos| self.adds_bos && ids.first() != Some(bos)) {
            ids.insert(0, bos);
        }
        ids
    }

    fn encode_plain(&self, text: &str, specials: Specials, ids: &mut Vec<u32>) {
        let mut text = match specials {
            Specials::Escaped(mark) => text.replace(mark, "").into(),
            _ => std::borrow::Cow::from(text),
        };
        if self.composes && !is_nfc(&text) {
            text = text.nfc().collect();
        }
        self.splitter.split(&text, |piece| match self.whole.get(piece.as_bytes()) {
            Some(id) => ids.push(*id),
            None => self.bpe.encode(piece.as_bytes(), ids),
        });
    }

    /// Marks every control token that `text` spells, so that it survives a template as text.
    pub fn escape(&self, text: &str, mark: char) -> String {
        let mut escaped = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            escaped.extend(self.added.starting(&text[at..]).any(|added| added.is_control).then_some(mark));
            escaped.push(character);
        }
        escaped
    }

    /// What a token prints. It may be part of a character.
    pub fn bytes(&self, id: u32) -> &[u8] {
        self.bytes.get(id as usize).map_or(&[], Vec::as_slice)
    }

    pub fn ends_turn(&self, id: u32) -> bool {
        self.end_tokens.contains(&id)
    }
}
