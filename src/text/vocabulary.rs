//! The tokens of a model: what each is for, what it prints, and which of them plain text can become.

use super::index::{ID_BITS, Index};
use super::keys::{self, token_type};
use crate::error::{Error, Result, ensure, error};
use crate::format::Metadata;

pub const MAX_TOKENS: usize = 1 << ID_BITS;
/// Also bounds the work for each byte of a text.
const MAX_TOKEN_BYTES: usize = 4096;

/// Added tokens that end a turn. Exporters often leave them out of the metadata, or do not type them as control.
const TURN_ENDS: [&str; 15] = [
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|end|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|return|>",
    "<|call|>",
    "<|EOT|>",
    "</s>",
    "<eos>",
    "<end_of_turn>",
    "<turn|>",
    "<｜end▁of▁sentence｜>",
];
/// Control tokens too, whatever their type says.
const TURN_STARTS: [&str; 5] = ["<|im_start|>", "<start_of_turn>", "<|turn>", "<｜User｜>", "<｜Assistant｜>"];
/// Gemma adds these tags as tokens. They are ordinary words of a web page.
const HTML_TAGS: &str = "table caption thead tbody tfoot tr th td h1 h2 h3 h4 h5 h6 blockquote strong em b i u s sub sup code a html body \
     img span bbox ul li div iframe footer";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Normal,
    /// Spelled `<0x41>`, for characters that have no token.
    Byte,
    /// Added text, such as a run of spaces or a new word.
    Word,
    /// An added tag that prints, but means something to the model: `<think>`, `[TOOL_CALLS]`.
    Marker,
    /// It prints nothing.
    Control,
    Unused,
}

impl Kind {
    fn of(text: &str, token_type: i64, has_html: bool) -> Self {
        let inside = |open, close| text.trim().strip_prefix(open)?.strip_suffix(close);
        let is_html = |tag: &str| HTML_TAGS.split(' ').any(|known| known == tag.trim_start_matches('/'));
        match token_type {
            token_type::CONTROL | token_type::UNKNOWN => Self::Control,
            token_type::USER_DEFINED => match inside('<', '>').or(inside('[', ']')) {
                Some(tag) if has_html && is_html(tag) => Self::Word,
                _ if TURN_ENDS.contains(&text) || TURN_STARTS.contains(&text) => Self::Control,
                Some(_) => Self::Marker,
                None => Self::Word,
            },
            token_type::UNUSED => Self::Unused,
            token_type::BYTE => Self::Byte,
            // Early exports of Gemma, and of models tuned to ChatML, type even these as normal.
            _ if matches!(text, "<start_of_turn>" | "<end_of_turn>" | "<|im_start|>" | "<|im_end|>") => Self::Control,
            _ => Self::Normal,
        }
    }

    /// Whether merging or matching plain text may give such a token.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Normal | Self::Word)
    }
}

/// Appends what a token prints, given its spelling.
pub type Printer = fn(&str, Kind, &mut Vec<u8>);

pub struct Vocabulary {
    kinds: Vec<Kind>,
    /// What the tokens print, end to end, and where each starts.
    printed: Vec<u8>,
    starts: Vec<usize>,
    /// By spelling, the tokens that are text. So nothing that looks tokens up here can make a marker or control token.
    pub ids: Index,
}

pub fn missing(key: &str) -> Error {
    error!(InvalidModel, "metadata {key} is missing")
}

pub fn spellings(metadata: &Metadata) -> Result<&[String]> {
    metadata.texts(keys::TOKENS)?.ok_or_else(|| missing(keys::TOKENS))
}

impl Vocabulary {
    pub fn new(metadata: &Metadata, print: Printer) -> Result<Self> {
        let tokens = spellings(metadata)?;
        let types = metadata.ints(keys::TYPES)?;
        let count = tokens.len();
        ensure!(count <= MAX_TOKENS, InvalidModel, "the vocabulary has {count} tokens, and the limit is {MAX_TOKENS}");
        ensure!(types.is_none_or(|types| types.len() == count), InvalidModel, "token types do not match tokens");
        if let Some(id) = tokens.iter().position(|text| text.len() > MAX_TOKEN_BYTES) {
            return Err(error!(InvalidModel, "token {id} is over {MAX_TOKEN_BYTES} bytes long"));
        }
        // Where `<s>` is HTML, so is `</s>`.
        let has_html = tokens.iter().any(|text| text == "<blockquote>");
        let ids = Index::new(count);
        let mut new = Self { kinds: Vec::with_capacity(count), printed: Vec::new(), starts: vec![0], ids };
        for (id, text) in tokens.iter().enumerate() {
            let kind = Kind::of(text, types.map_or(token_type::NORMAL, |types| types[id]), has_html);
            if !matches!(kind, Kind::Control | Kind::Unused) {
                print(text, kind, &mut new.printed);
            }
            new.ids.push(kind.is_text().then_some(text));
            new.kinds.push(kind);
            new.starts.push(new.printed.len());
        }
        Ok(new)
    }

    pub fn size(&self) -> u32 {
        self.kinds.len() as u32
    }

    pub fn kind(&self, id: u32) -> Kind {
        self.kinds.get(id as usize).copied().unwrap_or(Kind::Unused)
    }

    pub fn bytes(&self, id: u32) -> &[u8] {
        if id < self.size() { &self.printed[self.starts[id as usize]..self.starts[id as usize + 1]] } else { &[] }
    }

    pub fn id(&self, spelling: &str) -> Option<u32> {
        self.ids.get(spelling)
    }

    /// The token that the metadata names as `bos`, `unknown` and so on. Exporters write -1 or a huge id for none.
    pub fn named(&self, metadata: &Metadata, name: &str) -> Result<Option<u32>> {
        Ok(named_id(metadata, name)?.filter(|&id| id < self.size()))
    }

    /// The tokens that end a turn.
    pub fn ends(&self, metadata: &Metadata) -> Result<Vec<u32>> {
        let controls = (0..).zip(spellings(metadata)?).filter(|(id, _)| self.kind(*id) == Kind::Control);
        // In gpt-oss, whose turns end with `<|return|>`, `<|end|>` only closes a channel.
        let returns = controls.clone().any(|(_, text)| text == "<|return|>");
        let is_end = |text: &str| TURN_ENDS.contains(&text) && !(returns && text == "<|end|>");
        let mut ends: Vec<_> = controls.clone().filter(|(_, text)| is_end(text)).map(|(id, _)| id).collect();
        for name in ["eos", "eot", "eom"] {
            ends.extend(self.named(metadata, name)?);
        }
        let listed = metadata.ints(keys::END_TOKENS)?.unwrap_or_default();
        ends.extend(listed.iter().filter_map(|&id| u32::try_from(id).ok()).filter(|&id| id < self.size()));
        ends.retain(|&id| !controls.clone().any(|(own, text)| own == id && returns && text == "<|end|>"));
        Ok(ends)
    }
}

pub fn named_id(metadata: &Metadata, name: &str) -> Result<Option<u32>> {
    let key = keys::token_id(name);
    if metadata.float(&key).is_ok_and(|id| id == Some(-1.0)) { Ok(None) } else { metadata.int(&key) }
}
