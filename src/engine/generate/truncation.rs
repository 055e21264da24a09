//! Chooses the oldest turns to leave out of a chat that is too long for the context.
//!
//! It keeps no state. It replays the chat's growth, and cuts it to half each time that it outgrew its room. So the next
//! turns come to the same cut, and reuse their prefix.

use super::{ChatPrompter, Message};
use crate::error::Result;

/// A guess of what a template writes around a message, for one that cannot render the chat which measures it.
const USUAL_OVERHEAD: usize = 8;

impl ChatPrompter<'_> {
    /// The messages whose prompt has at most `room` tokens. If none has, only the last turn is left.
    pub fn truncated(&mut self, messages: &[Message], room: usize) -> Result<Vec<Message>> {
        if self.render(messages)?.1.len() <= room {
            return Ok(messages.to_vec());
        }
        let last_turn = messages.iter().rposition(Message::is_user).unwrap_or(0);
        let (fixed, sizes) = self.estimate(messages)?;
        let mut room_for_turns = room.saturating_sub(fixed);
        let mut tried = 0;
        loop {
            let start = first_kept(messages, &sizes, room_for_turns);
            if start > tried || start == last_turn {
                let system = messages[..start].iter().filter(|message| message.is_system());
                let kept = Vec::from_iter(system.chain(&messages[start..]).cloned());
                if start == last_turn || self.render(&kept)?.1.len() <= room {
                    return Ok(kept);
                }
                tried = start;
            }
            // The estimate was too low.
            room_for_turns = room_for_turns * 9 / 10;
        }
    }

    /// The tokens of what always stays, and those that each message adds.
    fn estimate(&mut self, messages: &[Message]) -> Result<(usize, Vec<usize>)> {
        let mut chat = Vec::from_iter(messages.iter().filter(|message| message.is_system()).cloned());
        chat.push(Message::user("?"));
        let fixed = self.render(&chat).map_or(0, |(_, tokens)| tokens.len());
        chat.extend([Message::assistant("?"), Message::user("?")]);
        let longer = self.render(&chat).map(|(_, tokens)| tokens.len().saturating_sub(fixed));
        let overhead = longer.map_or(USUAL_OVERHEAD, |tokens| tokens.div_ceil(2).max(1));
        let mut sizes = Vec::new();
        for message in messages {
            let count = |text: &str| self.conversation.tokenizer.encode_text(text).len();
            let calls = message.tool_calls().iter().map(|call| count(&call.name) + count(&call.arguments) + overhead);
            let text = count(&message.text()) + calls.sum::<usize>();
            let images = message.images().map(|image| image.rows() as usize).sum::<usize>();
            sizes.push(if message.is_system() { 0 } else { text + images + overhead });
        }
        Ok((fixed, sizes))
    }
}

/// The first message that stays, which is a user's unless all do. A turn runs up to the user's next message, so a call
/// and its result stay together.
fn first_kept(messages: &[Message], sizes: &[usize], room: usize) -> usize {
    let mut start = 0;
    let mut total = 0;
    for (last, message) in messages.iter().enumerate() {
        total += sizes[last];
        let was_prompt = !message.is_assistant() || last + 1 == messages.len();
        if !was_prompt || total <= room {
            continue;
        }
        while total > room / 2
            && let Some(next) = (start + 1..=last).find(|&at| messages[at].is_user())
        {
            total -= sizes[start..next].iter().sum::<usize>();
            start = next;
        }
    }
    start
}
