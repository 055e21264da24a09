//! Turns a request's input into what the token loop needs.

use super::Model;
use crate::engine::cache::Sequence;
use crate::engine::generate::{ChatPrompter, GenerateOptions, Message, Prompt, Task, Truncation};
use crate::engine::load::Event;
use crate::error::Result;
use crate::text::{Conversation, Matcher, Specials, Tokenizer, continuation};
use std::borrow::Cow;

/// Bounds the memory of a model whose requests bring ever new schemas.
const MAX_TOLD: usize = 256;

/// What an answer goes on from.
pub enum Input<'a> {
    Chat(&'a [Message]),
    /// A text that starts a sequence.
    Text(&'a str),
    /// Tokens and stand-in ids.
    Ids(Vec<u32>),
}

impl Model {
    /// `sequence` is the only one whose state the answer may reuse. Without it, that of any may be.
    pub(crate) fn task(
        &mut self,
        input: Input,
        sequence: Option<&Sequence>,
        options: &GenerateOptions,
    ) -> Result<Task> {
        match input {
            Input::Chat(messages) => self.chat_task(messages, sequence, options),
            Input::Text(text) => {
                let tokenizer = self.tokenizer()?;
                self.completion_task(tokenizer.with_bos(tokenizer.encode(text, Specials::Parsed)), options)
            }
            Input::Ids(ids) => self.completion_task(ids, options),
        }
    }

    /// The tokens of the selected sequence, and then those of `text`.
    pub(crate) fn resumed<'a>(&self, text: &'a str) -> Result<Input<'a>> {
        Ok(match self.tokens() {
            [] => Input::Text(text),
            tokens => Input::Ids([tokens, &self.tokenizer()?.encode_continuation(text)].concat()),
        })
    }

    fn chat_task(
        &mut self,
        messages: &[Message],
        sequence: Option<&Sequence>,
        options: &GenerateOptions,
    ) -> Result<Task> {
        self.runner.check_is_decoder()?;
        self.runner.forget_unheld_rows();
        let tokenizer = self.tokenizer()?;
        let template = self.template.as_ref().map_err(Clone::clone)?;
        let conversation = &Conversation::new(template, &tokenizer, options.request(), has_calls(messages))?;
        let media = &self.media;
        let mut prompter = ChatPrompter { conversation, media, raw: &mut self.runner.raw };
        let kept = match options.truncation {
            Truncation::Auto => Cow::Owned(prompter.truncated(messages, prompt_room(self.runner.context, options))?),
            Truncation::Disabled => Cow::Borrowed(messages),
        };
        let dropped_messages = (messages.len() - kept.len()) as u32;
        let messages = &kept;
        let (text, tokens) = prompter.render(messages)?;
        self.runner.check_prompt(&tokens, 1)?;
        let mut checkpoint_positions = Vec::new();
        if self.runner.cache.needs_checkpoints() {
            let precision = self.runner.answer_precision(options.logprobs.is_some());
            let cached = self.runner.cache.reusable(sequence, &tokens, tokens.len(), precision);
            let mut prompter = ChatPrompter { conversation, media, raw: &mut self.runner.raw };
            checkpoint_positions = prompter.checkpoint_positions(messages, &tokens, cached);
        }
        let begun = messages.last().filter(|_| options.continue_final_message).map(Message::text);
        let (reply, grammar) = conversation.answer(&text, begun.as_deref(), &mut self.grammars)?;
        let notices = conversation.notices();
        self.tell(notices, grammar.as_ref());
        let prompt = Prompt { tokens, checkpoint_positions };
        let rule = options.rule_over(self.sampling, self.options.sampling)?;
        Ok(Task { prompt, dropped_messages, rule, reply, grammar, tokenizer, is_end: Tokenizer::ends_turn })
    }

    fn completion_task(&mut self, tokens: Vec<u32>, options: &GenerateOptions) -> Result<Task> {
        let tokenizer = self.tokenizer()?;
        let (reply, grammar) = continuation(&tokenizer, &tokens, options.request(), &mut self.grammars)?;
        // The same text may be continued again.
        let prompt = Prompt { checkpoint_positions: vec![tokens.len()], tokens };
        self.tell(Vec::new(), grammar.as_ref());
        let rule = options.rule_over(self.sampling, self.options.sampling)?;
        Ok(Task { prompt, dropped_messages: 0, rule, reply, grammar, tokenizer, is_end: Tokenizer::ends_text })
    }

    /// Gives each notice once, since every turn of a chat has the same.
    pub(super) fn tell(&mut self, notices: Vec<String>, grammar: Option<&Matcher>) {
        if self.told.len() > MAX_TOLD {
            self.told.clear();
        }
        for notice in notices.into_iter().chain(grammar.into_iter().flat_map(Matcher::notices)) {
            if self.told.insert(notice.clone()) {
                self.options.report(Event::Notice(&notice));
            }
        }
    }

    /// How many tokens the prompt of these messages has, with the tools of `options`. It may exceed the context.
    pub fn count_tokens(&mut self, messages: &[Message], options: &GenerateOptions) -> Result<u32> {
        let tokenizer = self.tokenizer()?;
        let template = self.template.as_ref().map_err(Clone::clone)?;
        let conversation = &Conversation::new(template, &tokenizer, options.request(), has_calls(messages))?;
        let mut prompter = ChatPrompter { conversation, media: &self.media, raw: &mut self.runner.raw };
        Ok(prompter.render(messages)?.1.len() as u32)
    }
}

fn has_calls(messages: &[Message]) -> bool {
    messages.iter().any(|message| !message.tool_calls().is_empty())
}

/// The most tokens that leave an answer its room.
fn prompt_room(context: u32, options: &GenerateOptions) -> usize {
    let answer = options.max_tokens.unwrap_or(context / 4).min(context / 2).max(1);
    (context - answer) as usize
}
