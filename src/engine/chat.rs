//! Messages, and the prompt that they make.

use super::raw::{EncodedImage, RawRows};
use super::runner::WORTH_A_CHECKPOINT;
use super::track::common_prefix;
use crate::error::{Result, ensure};
use crate::text::{ChatTemplate, Specials, Tokenizer};
use serde_json::{Map, Value as Json, json};

/// What a template writes for each image.
const IMAGE_TOKEN: &str = "<|image_pad|>";

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: &'static str,
    content: Vec<Part>,
}

/// A piece of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// Words.
    Text(String),
    /// From [`Model::encode_image`](super::Model::encode_image).
    Image(EncodedImage),
}

impl Message {
    /// Instructions for the whole chat.
    pub fn system(content: impl Into<String>) -> Self {
        Self::text("system", content.into())
    }

    /// What the user said.
    pub fn user(content: impl Into<String>) -> Self {
        Self::text("user", content.into())
    }

    /// What the user said and showed, in order.
    pub fn user_parts(content: Vec<Part>) -> Self {
        Self { role: "user", content }
    }

    /// What the model answered.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::text("assistant", content.into())
    }

    /// What a tool returned. Like a user's message, it stays text whatever tokens it spells.
    pub fn tool(content: impl Into<String>) -> Self {
        Self::text("tool", content.into())
    }

    fn text(role: &'static str, text: String) -> Self {
        Self { role, content: vec![Part::Text(text)] }
    }

    pub(crate) fn is_system(&self) -> bool {
        self.role == "system"
    }

    fn images(&self) -> impl Iterator<Item = &EncodedImage> {
        self.content.iter().filter_map(|part| if let Part::Image(image) = part { Some(image) } else { None })
    }

    /// Without an image the content is one string, which is all that many templates take.
    pub(crate) fn to_json(&self) -> Json {
        let parts = self.content.iter().map(|part| match part {
            Part::Text(text) => json!({ "type": "text", "text": text }),
            Part::Image(image) => json!({ "type": "image", "digest": image.0.digest }),
        });
        let content = match self.images().next() {
            Some(_) => parts.collect(),
            None => Json::String(parts.map(|part| part["text"].as_str().unwrap_or_default().to_owned()).collect()),
        };
        json!({ "role": self.role, "content": content })
    }

    pub(crate) fn from_json(json: &Json) -> Option<Self> {
        let role = ["system", "user", "assistant", "tool"].into_iter().find(|role| json["role"] == *role)?;
        Some(Self::text(role, json["content"].as_str()?.into()))
    }

    /// What [`Self::to_json`] gave, with its images found among `raw`.
    pub(crate) fn from_saved(json: &Json, raw: &RawRows) -> Option<Self> {
        let Some(parts) = json["content"].as_array() else { return Self::from_json(json) };
        let part = |part: &Json| match part["text"].as_str() {
            Some(text) => Some(Part::Text(text.into())),
            None => raw.image(|block| part["digest"] == block.digest).map(Part::Image),
        };
        parts.iter().map(part).collect::<Option<_>>().map(Self::user_parts)
    }
}

/// Turns messages into tokens.
pub struct Prompter<'a> {
    pub template: &'a ChatTemplate,
    pub variables: &'a Map<String, Json>,
    pub tokenizer: &'a Tokenizer,
    pub raw: &'a mut RawRows,
}

impl Prompter<'_> {
    /// Only the template can make control tokens: a message that spells one stays text.
    pub fn prompt(&mut self, messages: &[Message]) -> Result<Vec<u32>> {
        let Self { template, tokenizer, .. } = self;
        ensure!(!messages.is_empty(), InvalidInput, "a chat needs at least one message");
        let mut variables = Map::from_iter([("add_generation_prompt".to_owned(), true.into())]);
        variables.extend(self.variables.clone());
        let text =
            template.render_attributed(messages.iter().map(Message::to_json).collect(), Json::Null, variables)?;
        let tokens = tokenizer.with_bos(tokenizer.encode_attributed(&text));
        self.with_images(tokens, &Vec::from_iter(messages.iter().flat_map(Message::images)))
    }

    /// Puts each image's rows where the template left a token for it.
    fn with_images(&mut self, tokens: Vec<u32>, images: &[&EncodedImage]) -> Result<Vec<u32>> {
        if images.is_empty() {
            return Ok(tokens);
        }
        let marker = self.tokenizer.encode(IMAGE_TOKEN, Specials::Parsed);
        let texts: Vec<_> = tokens.split(|token| marker == [*token]).collect();
        let (places, count) = (texts.len() - 1, images.len());
        ensure!(places == count, Template, "the chat template wrote {IMAGE_TOKEN} {places} times for {count} image(s)");
        let mut all = texts[0].to_vec();
        for (image, text) in images.iter().zip(&texts[1..]) {
            all.extend(self.raw.admit(&image.0)?.chain(text.iter().copied()));
        }
        Ok(all)
    }

    /// The lengths at which later prompts will part ways with the chat's `tokens`, of which `cached` need not run.
    ///
    /// Templates may rewrite an answer once another turn follows it, so this renders such prompts and compares them.
    pub fn marks(&mut self, messages: &[Message], tokens: &[u32], cached: usize) -> Vec<usize> {
        let mut shared = |before: &[Message], after: &[Message]| {
            self.prompt(&[before, after].concat()).map(|other| common_prefix(tokens, &other)).ok()
        };
        // White space at the start of an answer can merge with the token before it.
        let answered = ["x", "\n 0"].map(|answer| shared(messages, &[Message::assistant(answer), Message::user("x")]));
        let next_turn = answered.into_iter().flatten().min().unwrap_or(tokens.len());
        let may_save = |rows: &usize| *rows >= cached + WORTH_A_CHECKPOINT;
        let edited = || shared(&messages[..messages.len() - 1], &[Message::user("\u{fffc}")]);
        [Some(next_turn), may_save(&tokens.len()).then(edited).flatten().filter(may_save)]
            .into_iter()
            .flatten()
            .collect()
    }
}
