//! The usage and the timings that end an answer. The timings have llama-server's names.

use crate::engine::Usage;
use serde_json::{Value as Json, json};
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Totals {
    pub usage: Usage,
    /// The request allowed messages to be dropped.
    pub truncates: bool,
    /// Up to the first token.
    pub prompt_time: Duration,
    pub answer_time: Duration,
}

impl Totals {
    pub(super) fn usage(&self) -> Json {
        let Usage { prompt_tokens, cached_tokens, completion_tokens, .. } = self.usage;
        json!({
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
            "prompt_tokens_details": { "cached_tokens": cached_tokens },
        })
    }

    pub(super) fn timings(&self) -> Json {
        let Usage { prompt_tokens, cached_tokens, completion_tokens, .. } = self.usage;
        // A request for no tokens never runs its prompt.
        let computed = if completion_tokens > 0 { prompt_tokens - cached_tokens } else { 0 };
        let after_first = completion_tokens.saturating_sub(1);
        let rate =
            |count: u32, time: Duration| if time.is_zero() { 0.0 } else { f64::from(count) / time.as_secs_f64() };
        json!({
            "prompt_n": computed,
            "prompt_ms": 1e3 * self.prompt_time.as_secs_f64(),
            "prompt_per_second": rate(computed, self.prompt_time),
            "predicted_n": after_first,
            "predicted_ms": 1e3 * self.answer_time.as_secs_f64(),
            "predicted_per_second": rate(after_first, self.answer_time),
        })
    }
}
