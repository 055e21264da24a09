//! The vocabulary and merges of a `tokenizer.json`.

use super::items;
use super::pipeline::Algorithm;
use crate::error::{Result, bail, ensure, error};
use crate::format::{Array, Metadata, Value};
use crate::text::index::Index;
use crate::text::keys::{self, token_type};
use crate::text::merging::MAX_MERGES;
use crate::text::sentencepiece::{SPACE, spelled_byte};
use crate::text::vocabulary::MAX_TOKENS;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

/// The two long lists are read straight into place: as JSON values they would take most of the time to load.
#[derive(Default)]
pub struct TokenizerFile {
    /// All but those lists, which are null here.
    pub pipeline: Json,
    vocabulary: Vec<(String, u64)>,
    /// Unigram's, by id.
    scores: Vec<f64>,
    /// As GGUF spells them: the two tokens, with a space between.
    merges: Vec<String>,
}

impl TokenizerFile {
    pub fn parse(text: &str) -> Result<Self> {
        let mut file = Self::default();
        let mut json = serde_json::Deserializer::from_str(text);
        let pipeline = Reader(Place::Top, &mut file).deserialize(&mut json).and_then(|top| json.end().map(|()| top));
        file.pipeline = pipeline.map_err(|cause| match cause.is_data() {
            true => error!(InvalidModel, "tokenizer.json: {cause}"),
            false => error!(InvalidModel, "tokenizer.json is not valid JSON: {cause}"),
        })?;
        Ok(file)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    Model,
    Vocabulary,
    Merges,
    Merge,
}

struct Reader<'a>(Place, &'a mut TokenizerFile);

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> std::result::Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self.0 {
            Place::Top | Place::Model => "an object",
            Place::Vocabulary => "tokens and their ids",
            Place::Merges => "a list of merges",
            Place::Merge => "a merge that is a pair of tokens",
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Json, A::Error> {
        let mut object = serde_json::Map::new();
        while let Some(key) = map.next_key::<String>()? {
            let inner = match (self.0, key.as_str()) {
                (Place::Vocabulary, _) if self.1.vocabulary.len() == MAX_TOKENS => {
                    return Err(A::Error::custom(format_args!("there are over {MAX_TOKENS} tokens")));
                }
                (Place::Vocabulary, _) => {
                    self.1.vocabulary.push((key, map.next_value()?));
                    continue;
                }
                (Place::Merges | Place::Merge, _) => {
                    return Err(A::Error::invalid_type(serde::de::Unexpected::Map, &self));
                }
                (Place::Top, "model") => map.next_value_seed(Reader(Place::Model, self.1))?,
                (Place::Model, "vocab") => map.next_value_seed(Reader(Place::Vocabulary, self.1))?,
                (Place::Model, "merges") => map.next_value_seed(Reader(Place::Merges, self.1))?,
                _ => map.next_value()?,
            };
            object.insert(key, inner);
        }
        Ok(if self.0 == Place::Vocabulary { Json::Null } else { object.into() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> std::result::Result<Json, A::Error> {
        match self.0 {
            Place::Merges => {
                while list.next_element_seed(Reader(Place::Merge, self.1))?.is_some() {
                    if self.1.merges.len() > MAX_MERGES {
                        return Err(A::Error::custom(format_args!("there are over {MAX_MERGES} merges")));
                    }
                }
            }
            Place::Merge => match (list.next_element::<String>()?, list.next_element::<String>()?) {
                (Some(left), Some(right)) => self.1.merges.push([&left, " ", &right].concat()),
                _ => return Err(A::Error::invalid_length(1, &self)),
            },
            // Unigram's is a list of tokens and their scores.
            Place::Vocabulary => {
                while let Some(token) = list.next_element::<Json>()? {
                    let (Some(text), Some(score)) = (token[0].as_str(), token[1].as_f64()) else {
                        return Err(A::Error::custom("a token of the list has no text or no score"));
                    };
                    if self.1.scores.len() == MAX_TOKENS {
                        return Err(A::Error::custom(format_args!("there are over {MAX_TOKENS} tokens")));
                    }
                    self.1.vocabulary.push((text.into(), self.1.scores.len() as u64));
                    self.1.scores.push(score);
                }
            }
            Place::Top | Place::Model => return Err(A::Error::invalid_type(serde::de::Unexpected::Seq, &self)),
        }
        Ok(Json::Null)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> std::result::Result<Json, E> {
        if self.0 != Place::Merge {
            return Err(E::invalid_type(serde::de::Unexpected::Other("a string"), &self));
        }
        self.1.merges.push(text.into());
        Ok(Json::Null)
    }
}

/// By id.
pub struct Tokens {
    texts: Vec<String>,
    types: Vec<i64>,
    /// The ids that have each of [`keys::ADDED_OPTIONS`].
    options: [Vec<i64>; 4],
}

impl Tokens {
    /// Ids that no token has, up to the model's `size`, are padding. `settings` may list more added tokens.
    pub fn new(file: &TokenizerFile, settings: &Json, size: u64) -> Result<Self> {
        ensure!(!file.vocabulary.is_empty(), InvalidModel, "tokenizer.json has no vocabulary");
        let mut tokens = Self { texts: Vec::new(), types: Vec::new(), options: Default::default() };
        for (text, id) in &file.vocabulary {
            tokens.set(*id, text, token_type::NORMAL)?;
        }
        for token in items(&file.pipeline["added_tokens"]) {
            tokens.add(token["id"].as_u64(), token)?;
        }
        for (id, token) in settings["added_tokens_decoder"].as_object().into_iter().flatten() {
            let id = id.parse::<usize>().ok();
            if id.and_then(|id| tokens.types.get(id)).is_none_or(|&kind| kind == token_type::UNUSED) {
                tokens.add(id.map(|id| id as u64), token)?;
            }
        }
        tokens.pad(size.min(MAX_TOKENS as u64) as usize);
        for (id, text) in tokens.texts.iter_mut().enumerate().filter(|(id, _)| tokens.types[*id] == token_type::UNUSED)
        {
            *text = format!("[PAD{id}]");
        }
        Ok(tokens)
    }

    fn pad(&mut self, count: usize) {
        self.texts.resize(count.max(self.count()), String::new());
        self.types.resize(self.count(), token_type::UNUSED);
    }

    fn set(&mut self, id: u64, text: &str, kind: i64) -> Result<()> {
        ensure!(
            id < MAX_TOKENS as u64,
            InvalidModel,
            "tokenizer.json has the id {id}, and the limit is {MAX_TOKENS} tokens"
        );
        self.pad(id as usize + 1);
        self.texts[id as usize] = text.into();
        self.types[id as usize] = kind;
        Ok(())
    }

    fn add(&mut self, id: Option<u64>, token: &Json) -> Result<()> {
        let (Some(id), Some(text)) = (id, token["content"].as_str()) else {
            bail!(InvalidModel, "the tokenizer has an added token without a text or a valid id");
        };
        for (ids, option) in self.options.iter_mut().zip(keys::ADDED_OPTIONS) {
            ids.extend((token[option] == true).then_some(id as i64));
        }
        self.set(id, text, if token["special"] == true { token_type::CONTROL } else { token_type::USER_DEFINED })
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }

    pub fn id(&self, text: &str) -> Option<u32> {
        self.texts.iter().position(|known| known == text).map(|id| id as u32)
    }

    pub fn describe(mut self, file: &TokenizerFile, algorithm: Algorithm, metadata: &mut Metadata) {
        let falls_back = file.pipeline["model"]["byte_fallback"] == true;
        for (text, kind) in self.texts.iter_mut().zip(&mut self.types).filter(|token| *token.1 == token_type::NORMAL) {
            match algorithm {
                Algorithm::WordPiece => {
                    *text = text.strip_prefix("##").map_or_else(|| [SPACE, text].concat(), String::from)
                }
                Algorithm::SentencePiece if spelled_byte(text).is_some() => {
                    *kind = if falls_back { token_type::BYTE } else { token_type::UNUSED };
                }
                _ => {}
            }
        }
        if algorithm == Algorithm::SentencePiece {
            metadata.set(keys::SCORES, Value::Array(Array::Floats(self.scores(&file.merges))));
        }
        match algorithm {
            Algorithm::ByteLevel | Algorithm::SentencePiece => metadata.set(keys::MERGES, file.merges.clone()),
            Algorithm::Unigram => {
                let mut scores = file.scores.clone();
                scores.resize(self.count(), 0.0);
                metadata.set(keys::SCORES, Value::Array(Array::Floats(scores)));
            }
            Algorithm::WordPiece => {}
        }
        for (ids, option) in self.options.into_iter().zip(keys::ADDED_OPTIONS).filter(|(ids, _)| !ids.is_empty()) {
            metadata.set(keys::tokens_with(option), ids);
        }
        metadata.set(keys::TOKENS, self.texts);
        metadata.set(keys::TYPES, self.types);
    }

    /// For llama.cpp, which merges SentencePiece by score: the earlier a token's first merge, the higher.
    fn scores(&self, merges: &[String]) -> Vec<f64> {
        let mut ids = Index::new(self.count());
        let mut hint = 0;
        self.texts.iter().for_each(|text| ids.push(Some(text)));
        let mut scores = vec![-(merges.len() as f64); self.count()];
        let mut both = String::new();
        for (rank, merge) in merges.iter().enumerate().rev() {
            both.clear();
            both.extend(merge.splitn(2, ' '));
            if let Some(id) = ids.get_with_hint(&both, hint) {
                scores[id as usize] = -(rank as f64);
                hint = id.saturating_sub(1);
            }
        }
        scores
    }
}
