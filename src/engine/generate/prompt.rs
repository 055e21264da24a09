//! The prompt that messages make.

use super::Message;
use crate::engine::cache::raw::{EncodedImage, RawRows};
use crate::engine::cache::sequence::{MIN_ROWS_SAVED, common_prefix};
use crate::engine::media::Media;
use crate::error::{Result, ensure};
use crate::jinja::{Attributed, Author};
use crate::models::towers::Markup;
use crate::text::Conversation;

pub struct Prompt {
    pub tokens: Vec<u32>,
    /// Lengths at which a later prompt is expected to diverge from it.
    pub checkpoint_positions: Vec<usize>,
}

/// Turns messages into tokens.
pub struct ChatPrompter<'a> {
    pub conversation: &'a Conversation<'a>,
    pub media: &'a Media,
    pub raw: &'a mut RawRows,
}

impl ChatPrompter<'_> {
    /// Only the template can make control tokens: a message that spells one stays text.
    pub fn render(&mut self, messages: &[Message]) -> Result<(Attributed, Vec<u32>)> {
        ensure!(!messages.is_empty(), InvalidInput, "a chat needs at least one message");
        let mut text = self.conversation.prompt(messages.iter().map(Message::for_template).collect::<Result<_>>()?)?;
        let images = Vec::from_iter(messages.iter().flat_map(Message::images));
        let audio = Vec::from_iter(messages.iter().flat_map(Message::audio));
        let mut kinds = Vec::new();
        if !images.is_empty() {
            kinds.push((&self.media.tower()?.markup, images, "image(s)"));
        }
        if !audio.is_empty() {
            kinds.push((&self.media.audio_tower()?.markup, audio, "recording(s)"));
        }
        for (markup, ..) in &kinds {
            text = with_margins(&text, markup);
        }
        let tokenizer = self.conversation.tokenizer;
        let mut tokens = tokenizer.with_bos(tokenizer.encode_attributed(&text));
        for (markup, items, name) in kinds {
            tokens = self.with_rows(&tokens, markup, &items, name)?;
        }
        Ok((text, tokens))
    }

    /// Puts the rows of each item where the template left a placeholder for it. `name` says what they are.
    fn with_rows(&mut self, tokens: &[u32], markup: &Markup, items: &[&EncodedImage], name: &str) -> Result<Vec<u32>> {
        let encode = |text: &str| self.conversation.tokenizer.encode_continuation(text);
        let placeholder = markup.placeholder;
        let placeholder_ids = encode(placeholder);
        let texts: Vec<_> = tokens.split(|token| placeholder_ids == [*token]).collect();
        let places = texts.len() - 1;
        let count = items.len();
        ensure!(places == count, Template, "the chat template wrote {placeholder} {places} times for {count} {name}");
        let [opening, closing] = markup.frame.unwrap_or_default().map(encode);
        let mut all = texts[0].to_vec();
        for (item, text) in items.iter().zip(&texts[1..]) {
            all.extend([&opening, &self.raw.tokens_of(&item.0)?, &closing, *text].concat());
        }
        Ok(all)
    }

    /// The lengths at which later prompts will diverge from the chat's `tokens`, of which `cached` need not run.
    ///
    /// Templates may rewrite an answer once another turn follows it, so this renders such prompts and compares them.
    pub fn checkpoint_positions(&mut self, messages: &[Message], tokens: &[u32], cached: usize) -> Vec<usize> {
        let mut shared = |before: &[Message], after: &[Message]| {
            self.render(&[before, after].concat()).map(|(_, other)| common_prefix(tokens, &other)).ok()
        };
        // White space at the start of an answer can merge with the token before it.
        let answered = ["x", "\n 0"].map(|answer| shared(messages, &[Message::assistant(answer), Message::user("x")]));
        let next_turn = answered.into_iter().flatten().min().unwrap_or(tokens.len());
        let mut positions = vec![next_turn];
        // The last message may be edited, or another request may have the same messages before it.
        let saves_enough = |rows: &usize| *rows >= cached + MIN_ROWS_SAVED;
        if saves_enough(&tokens.len()) {
            let edited = shared(&messages[..messages.len() - 1], &[Message::user("\u{fffc}")]);
            positions.extend(edited.filter(saves_enough));
        }
        positions
    }
}

/// A margin is text, which may make one token with the text beside it.
fn with_margins(text: &Attributed, Markup { placeholder, margin, .. }: &Markup) -> Attributed {
    let mut widened = Attributed::default();
    for (part, author) in text.parts(0..text.as_str().len()) {
        match author {
            Author::Template => {
                widened.push(&part.replace(placeholder, &[*margin, placeholder, margin].concat()), author)
            }
            _ => widened.push(part, author),
        }
    }
    widened
}
