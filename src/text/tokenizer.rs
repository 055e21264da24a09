//! Text to token ids, and token ids to bytes.

use super::added::AddedTokens;
use super::bpe::{Bpe, byte_spelling};
use super::longest::{Longest, unescape};
use super::split::{Scheme, Splitter};
use super::token_type;
use crate::error::{Result, bail, ensure, error};
use crate::format::Metadata;
use crate::platform::composed;
use std::collections::HashMap;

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
    method: Method,
    composes: bool,
}

/// How plain text becomes tokens.
enum Method {
    Merges {
        splitter: Box<Splitter>,
        bpe: Box<Bpe>,
        /// Filled only if whole pieces are looked up before merging.
        whole: HashMap<Vec<u8>, u32>,
    },
    Longest(Longest),
}

impl Tokenizer {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        let missing = |key: &str| error!(InvalidModel, "metadata tokenizer.ggml.{key} is missing");
        let scheme = match metadata.text("tokenizer.ggml.model")? {
            Some("gpt2") => Some(Scheme::named(metadata.text("tokenizer.ggml.pre")?.ok_or_else(|| missing("pre"))?)?),
            Some("rwkv") => None,
            None | Some("none" | "no_vocab") => bail!(InvalidModel, "the model has no tokenizer"),
            Some("llama") => bail!(Unsupported, "SentencePiece tokenizers are not supported (byte-level BPE is)"),
            Some(other) => {
                bail!(Unsupported, "the tokenizer {other:?} is not supported (byte-level BPE and RWKV's are)")
            }
        };
        let tokens = metadata.texts("tokenizer.ggml.tokens")?.ok_or_else(|| missing("tokens"))?;
        let types = metadata.ints("tokenizer.ggml.token_type")?;
        ensure!(types.is_none_or(|types| types.len() == tokens.len()), InvalidModel, "token types do not match tokens");
        let kind = |id: u32| types.map_or(token_type::NORMAL, |types| types[id as usize]);
        let special = |name: &str| {
            let id = metadata.int(&format!("tokenizer.ggml.{name}_token_id"))?;
            Ok(id.filter(|&id| (id as usize) < tokens.len()))
        };
        let ends = ["eos", "eot", "eom"].into_iter().map(special).collect::<Result<Vec<_>>>()?;
        let (mut end_tokens, mut added) = (Vec::from_iter(ends.into_iter().flatten()), AddedTokens::new());

        let spelled: HashMap<char, u8> = byte_spelling().into_iter().zip(0..=255).collect();
        let read = |(id, text): (u32, &String)| match kind(id) {
            token_type::CONTROL | token_type::UNKNOWN => {
                added.insert(text, id, true);
                end_tokens.extend(TURN_ENDS.contains(&text.as_str()).then_some(id));
                Vec::new()
            }
            token_type::USER_DEFINED => {
                added.insert(text, id, false);
                text.as_bytes().to_vec()
            }
            token_type::UNUSED => Vec::new(),
            _ if scheme.is_none() => unescape(text),
            _ => {
                let bytes: Option<Vec<u8>> = text.chars().map(|c| spelled.get(&c).copied()).collect();
                bytes.unwrap_or_else(|| text.as_bytes().to_vec())
            }
        };
        let bytes: Vec<_> = (0..).zip(tokens).map(read).collect();
        let printing = (0..).zip(bytes.iter().map(Vec::as_slice)).filter(|(_, bytes)| !bytes.is_empty());
        let method = match scheme {
            Some(scheme) => {
                let mut whole = HashMap::new();
                for (id, bytes) in printing.filter(|(id, _)| scheme.ignores_merges && kind(*id) == token_type::NORMAL) {
                    whole.entry(bytes.to_vec()).or_insert(id);
                }
                let merges = metadata.texts("tokenizer.ggml.merges")?.ok_or_else(|| missing("merges"))?;
                Method::Merges { splitter: Splitter::new(scheme)?.into(), bpe: Bpe::new(tokens, merges)?.into(), whole }
            }
            None => Method::Longest(Longest::new(printing)?),
        };
        let (adds_bos, composes) = scheme.map_or((false, false), |scheme| (scheme.adds_bos, scheme.composes));
        Ok(Self {
            bos: special("bos")?,
            adds_bos: metadata.flag("tokenizer.ggml.add_bos_token")?.unwrap_or(adds_bos),
            composes: metadata.flag("tokenizer.ggml.normalizer.nfc")?.unwrap_or(composes),
            end_tokens,
            bytes,
            added,
            method,
        })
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
        let text = match specials {
            Specials::Escaped(mark) => text.replace(mark, "").into(),
            _ => std::borrow::Cow::from(text),
        };
        let text = if self.composes { composed(&text) } else { text.as_ref().into() };
        match &self.method {
            Method::Merges { splitter, bpe, whole } => {
                splitter.split(&text, |piece| match whole.get(piece.as_bytes()) {
                    Some(id) => ids.push(*id),
                    None => bpe.encode(piece.as_bytes(), ids),
                })
            }
            Method::Longest(longest) => longest.encode(text.as_bytes(), ids),
        }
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

    #[allow(dead_code, reason = "only the npm package asks for this")]
    pub fn size(&self) -> u32 {
        self.bytes.len() as u32
    }

    /// How a token that prints nothing is spelled.
    #[allow(dead_code, reason = "only the npm package asks for this")]
    pub fn control_name(&self, id: u32) -> Option<&str> {
        self.bytes(id).is_empty().then(|| self.added.text_of(id)).flatten()
    }

    pub fn ends_turn(&self, id: u32) -> bool {
        self.end_tokens.contains(&id)
    }

    /// RWKV ends a turn with a blank line, which outside a chat is text like any other.
    pub fn ends_text(&self, id: u32) -> bool {
        self.ends_turn(id) && (self.bytes(id).is_empty() || !matches!(self.method, Method::Longest(_)))
    }
}
