//! Text to token ids, and token ids to text.

use super::added::{AddedTokens, Part};
use super::byte_level::{self, ByteLevel};
use super::longest::{self, LongestMatch};
use super::schemes::Scheme;
use super::sentencepiece::{self, Prefix, SPACE, SentencePiece};
use super::stream::TextStream;
use super::unigram::Unigram;
use super::vocabulary::{Kind, Vocabulary, spellings};
use super::wordpiece::{self, WordPiece};
use super::{Table, keys};
use crate::error::{Result, bail, ensure};
use crate::format::Metadata;
use crate::jinja::{Attributed, Author};
use crate::platform::composed;
use std::borrow::Cow;

/// What becomes of text that spells a control token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Specials {
    Parsed,
    Text,
}

pub struct Tokenizer {
    pub bos: Option<u32>,
    pub adds_bos: bool,
    /// What [`Self::with_special_tokens`] puts last.
    closing: Option<u32>,
    /// How many of those stand between the texts of a pair.
    pair_separators: usize,
    pair_has_segments: bool,
    end_tokens: Vec<u32>,
    control_names: Table<u32, Box<str>>,
    vocabulary: Vocabulary,
    added: AddedTokens,
    added_normalized: AddedTokens,
    method: Method,
}

/// How plain text becomes tokens.
enum Method {
    ByteLevel(ByteLevel),
    SentencePiece(SentencePiece),
    Unigram(Unigram),
    WordPiece(WordPiece),
    LongestMatch(LongestMatch),
}

impl Method {
    /// With its vocabulary, and whether such models want a BOS token if the file does not say.
    fn read(metadata: &Metadata) -> Result<(Self, Vocabulary, bool)> {
        Ok(match metadata.text(keys::MODEL)? {
            Some("gpt2") => {
                let scheme = Scheme::of(metadata)?;
                let vocabulary = Vocabulary::new(metadata, byte_level::print)?;
                (Self::ByteLevel(ByteLevel::new(metadata, scheme, &vocabulary)?), vocabulary, scheme.adds_bos)
            }
            Some(model @ ("llama" | "gemma4")) => {
                let vocabulary = Vocabulary::new(metadata, sentencepiece::print)?;
                // Ollama's files of Gemma name Llama's tokenizer, and do not say that theirs adds no space.
                let names = [metadata.text(keys::FAMILY)?, metadata.text(keys::PRE)?, Some(model)];
                let adds_space = !names.into_iter().flatten().any(|name| name.starts_with("gemma"));
                (Self::SentencePiece(SentencePiece::new(metadata, &vocabulary, adds_space)?), vocabulary, true)
            }
            Some("t5") => {
                let vocabulary = Vocabulary::new(metadata, sentencepiece::print)?;
                (Self::Unigram(Unigram::new(metadata, &vocabulary)?), vocabulary, true)
            }
            Some("bert") => {
                let vocabulary = Vocabulary::new(metadata, wordpiece::print)?;
                (Self::WordPiece(WordPiece::new(metadata, &vocabulary)?), vocabulary, true)
            }
            Some("rwkv") => {
                let vocabulary = Vocabulary::new(metadata, longest::print)?;
                (Self::LongestMatch(LongestMatch::new(&vocabulary)?), vocabulary, false)
            }
            None | Some("none" | "no_vocab") => bail!(InvalidModel, "the model has no tokenizer"),
            Some(other) => {
                bail!(
                    Unsupported,
                    "the tokenizer {other:?} is not supported (gpt2, llama, gemma4, t5, bert and rwkv are)"
                )
            }
        })
    }

    fn prefix(&self) -> Prefix {
        if let Self::SentencePiece(method) = self { method.prefix } else { Prefix::Never }
    }

    fn normalize<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self {
            Self::ByteLevel(method) if method.composes => composed(text),
            Self::SentencePiece(method) => method.normalize(text).into(),
            Self::Unigram(method) => method.normalize(text).into(),
            Self::WordPiece(method) => method.normalize(text).into(),
            Self::ByteLevel(_) | Self::LongestMatch(_) => text.into(),
        }
    }
}

impl Tokenizer {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        let (method, vocabulary, adds_bos) = Method::read(metadata)?;
        let prefix = if method.prefix() == Prefix::Legacy { SPACE } else { "" };
        let normalize = |text: &str| [prefix, &method.normalize(text)].concat();
        let [added, added_normalized] = AddedTokens::new(metadata, &vocabulary, &normalize)?;

        let named = |name| vocabulary.named(metadata, name);
        let is_bert = matches!(method, Method::WordPiece(_));
        let bos = if is_bert { named("cls")?.or(named("bos")?) } else { named("bos")? };
        let eos = if is_bert { named("seperator")?.or(named("eos")?) } else { named("eos")? };
        let controls = (0..).zip(spellings(metadata)?).filter(|(id, _)| vocabulary.kind(*id) == Kind::Control);
        let control_names: Table<_, _> = controls.map(|(id, text)| (id, Box::<str>::from(text.as_str()))).collect();
        let spelled = |wanted: &str| control_names.iter().filter(|name| **name.1 == *wanted).map(|name| *name.0).min();
        // The oldest files name no tokens.
        let bos = bos.or_else(|| spelled(if is_bert { "[CLS]" } else { "<s>" }).filter(|_| adds_bos));
        // llama.cpp closes BERT's input whatever add_eos_token says, so its files may say false.
        let closes = is_bert || metadata.flag(keys::ADDS_EOS)?.unwrap_or(matches!(method, Method::Unigram(_)));
        // RoBERTa and its relatives have two separators, and one segment.
        let is_roberta = eos.is_some() && eos == spelled("</s>");
        Ok(Self {
            bos,
            adds_bos: metadata.flag(keys::ADDS_BOS)?.unwrap_or(adds_bos),
            closing: eos.or_else(|| spelled("[SEP]")).filter(|_| closes),
            pair_separators: metadata.int(keys::PAIR_SEPARATORS)?.unwrap_or(1 + u32::from(is_roberta)).min(2) as usize,
            pair_has_segments: metadata.flag(keys::PAIR_HAS_SEGMENTS)?.unwrap_or(!is_roberta),
            end_tokens: vocabulary.ends(metadata)?,
            control_names,
            vocabulary,
            added,
            added_normalized,
            method,
        })
    }

    /// No BOS is added.
    pub fn encode(&self, text: &str, specials: Specials) -> Vec<u32> {
        let author = if specials == Specials::Parsed { Author::Template } else { Author::Trusted };
        self.encode_attributed(&Attributed::new(text, author))
    }

    /// A marker or control token counts only where every byte of it has an author who may spell it.
    pub fn encode_attributed(&self, text: &Attributed) -> Vec<u32> {
        self.encode_from(text, true)
    }

    /// For text that follows other tokens, so that SentencePiece puts no space before it. Control tokens are parsed.
    pub fn encode_continuation(&self, text: &str) -> Vec<u32> {
        self.encode_from(&Attributed::new(text, Author::Template), false)
    }

    /// For text that follows other tokens, and that spells no marker or control token.
    pub fn encode_text(&self, text: &str) -> Vec<u32> {
        self.encode_from(&Attributed::new(text, Author::Untrusted), false)
    }

    /// The marker or control token with this spelling.
    pub fn marker(&self, spelling: &str) -> Option<u32> {
        let is_it = |id: &u32| match self.vocabulary.kind(*id) {
            Kind::Marker => self.bytes(*id) == spelling.as_bytes(),
            _ => self.control_name(*id) == Some(spelling),
        };
        self.encode_continuation(spelling).into_iter().find(is_it)
    }

    /// In the order of `tokenizers`: added tokens, normalising, added tokens again, then the method.
    fn encode_from(&self, text: &Attributed, is_start: bool) -> Vec<u32> {
        let mut ids = Vec::new();
        let prefix = self.method.prefix();
        self.added.split(text, &mut |part| {
            let range = match part {
                Part::Token(id) => return ids.push(id),
                Part::Text(range) => range,
            };
            let is_first = range.start == 0;
            let mut normalized = Attributed::default();
            if prefix == Prefix::Legacy && (is_start || !is_first) {
                normalized.push(SPACE, Author::Template);
            }
            for (part, author) in text.parts(range) {
                normalized.push(&self.method.normalize(part), author);
            }
            self.added_normalized.split(&normalized, &mut |part| match part {
                Part::Token(id) => ids.push(id),
                Part::Text(range) => {
                    let wants_space = match is_first && range.start == 0 {
                        true => is_start && matches!(prefix, Prefix::First | Prefix::Always),
                        false => prefix == Prefix::Always,
                    };
                    self.encode_plain(&normalized.as_str()[range], wants_space, &mut ids);
                }
            });
        });
        ids
    }

    fn encode_plain(&self, text: &str, wants_space: bool, ids: &mut Vec<u32>) {
        match &self.method {
            Method::ByteLevel(method) => method.encode(text, &self.vocabulary, ids),
            Method::SentencePiece(method) => method.encode(text, wants_space, &self.vocabulary, ids),
            Method::Unigram(method) => method.encode(text, &self.vocabulary, ids),
            Method::WordPiece(method) => method.encode(text, &self.vocabulary, ids),
            Method::LongestMatch(method) => method.encode(text.as_bytes(), ids),
        }
    }

    /// Puts the BOS token in front if the model wants one and it is not there yet.
    pub fn with_bos(&self, mut ids: Vec<u32>) -> Vec<u32> {
        if let Some(bos) = self.bos.filter(|bos| self.adds_bos && ids.first() != Some(bos)) {
            ids.insert(0, bos);
        }
        ids
    }

    /// Wraps a whole input as the model's post-processor does: in `[CLS]` and `[SEP]`, or in whichever of BOS and EOS
    /// the model wants. Like the original, it does so whatever `ids` start and end with.
    pub fn with_special_tokens(&self, ids: Vec<u32>) -> Vec<u32> {
        self.bos.filter(|_| self.adds_bos).into_iter().chain(ids).chain(self.closing).collect()
    }

    /// Two texts as one input of up to `most` tokens, for which the longer is cut first. Also gives where the second
    /// segment starts, if the model has one.
    pub fn pair(&self, first: &[u32], second: &[u32], most: usize) -> (Vec<u32>, Option<usize>) {
        let separators = Vec::from_iter(self.closing).repeat(self.pair_separators);
        let room = most.saturating_sub(self.with_special_tokens(separators.clone()).len());
        let share = if first.len() > second.len() { room.div_ceil(2) } else { room / 2 };
        let first = &first[..first.len().min(share.max(room.saturating_sub(second.len())))];
        let second = &second[..second.len().min(room - first.len())];
        let start = self.with_special_tokens(first.into()).len();
        (self.with_special_tokens([first, &separators, second].concat()), self.pair_has_segments.then_some(start))
    }

    pub fn size(&self) -> u32 {
        self.vocabulary.size()
    }

    /// Whether a token stands for nothing but what it prints.
    pub fn is_text(&self, id: u32) -> bool {
        matches!(self.vocabulary.kind(id), Kind::Normal | Kind::Byte | Kind::Word) && !self.ends_turn(id)
    }

    /// What a token prints within a text. It may be part of a character.
    pub fn bytes(&self, id: u32) -> &[u8] {
        self.vocabulary.bytes(id)
    }

    /// For the bytes of the tokens that follow `before`. If they start the text, the space that encoding put in front
    /// of it is dropped.
    pub fn stream(&self, before: &[u32], stops: &[String]) -> TextStream {
        let adds_space = match &self.method {
            Method::WordPiece(_) => true,
            Method::Unigram(method) => method.adds_space,
            method => method.prefix() != Prefix::Never,
        };
        let is_start = before.iter().all(|&id| self.bytes(id).is_empty());
        TextStream::new(stops).dropping_space(adds_space && is_start)
    }

    /// A whole text. Control tokens print nothing.
    #[allow(dead_code, reason = "only the npm package asks for this")]
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let mut bytes = Vec::new();
        for &id in ids {
            ensure!(id < self.vocabulary.size(), InvalidInput, "token {id} is outside the vocabulary");
            bytes.extend(self.bytes(id));
        }
        let mut stream = self.stream(&[], &[]);
        Ok(stream.push(&bytes) + &stream.finish())
    }

    /// How a token that prints nothing is spelled.
    pub fn control_name(&self, id: u32) -> Option<&str> {
        self.control_names.get(&id).map(|name| &**name)
    }

    pub fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }

    pub fn ends_turn(&self, id: u32) -> bool {
        self.end_tokens.contains(&id)
    }

    /// RWKV ends a turn with a blank line, which outside a chat is text like any other.
    pub fn ends_text(&self, id: u32) -> bool {
        self.ends_turn(id) && (self.bytes(id).is_empty() || !matches!(self.method, Method::LongestMatch(_)))
    }
}
