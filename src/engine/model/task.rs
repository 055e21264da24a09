//! Turns a request's input into what the token loop needs.

use super::Model;
use crate::engine::cache::Sequence;
use crate::engine::generate::{ChatPrompter, GenerateOptions, Message, Prompt, Task};
use crate::error::Result;
use crate::text::{Conversation, Specials, Tokenizer, continuation};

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
        let has_calls = messages.iter().any(|message| !message.tool_calls().is_empty());
        let conversation = &Conversation::new(template, &tokenizer, options.request(), has_calls)?;
        let media = &self.media;
        let (text, tokens) = ChatPrompter { conversation, media, raw: &mut self.runner.raw }.render(messages)?;
        self.runner.check_prompt(&tokens, 1)?;
        let mut checkpoint_positions = Vec::new();
        if self.runner.cache.needs_checkpoints() {
            let precision = self.runner.answer_precision(options.logprobs.is_some());
            let cached = self.runner.cache.reusable(sequence, &tokens, tokens.len(), precision);
            let mut prompter = ChatPrompter { conversation, media, raw: &mut self.runner.raw };
            checkpoint_positions = prompter.checkpoint_positions(messages, &tokens, cached);
        }
        let (reply, grammar) = conversation.answer(&text, &mut self.grammars)?;
        let prompt = Prompt { tokens, checkpoint_positions };
        Ok(Task { prompt, reply, grammar, tokenizer: tokenizer.clone(), is_end: Tokenizer::ends_turn })
    }

    fn completion_task(&mut self, tokens: Vec<u32>, options: &GenerateOptions) -> Result<Task> {
        let tokenizer = self.tokenizer()?;
        let (reply, grammar) = continuation(&tokenizer, &tokens, options.request(), &mut self.grammars)?;
        // The same text may be continued again.
        let prompt = Prompt { checkpoint_positions: vec![tokens.len()], tokens };
        Ok(Task { prompt, reply, grammar, tokenizer, is_end: Tokenizer::ends_text })
    }
}
