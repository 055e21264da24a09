//! What is logged and counted of a request. It holds nothing that a client wrote, not even an error's message.

use super::metrics::Metrics;
use crate::api::failure::Failure;
use crate::api::response::Totals;
use crate::engine::Usage;
use hyper::StatusCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// nginx's status for a client that hung up.
const HUNG_UP: u16 = 499;

/// The request's connection and its job share it, and the last of them to end writes it.
pub struct Record {
    route: &'static str,
    started: Instant,
    facts: Mutex<Facts>,
    metrics: Arc<Metrics>,
    log: fn(&str),
}

#[derive(Default)]
struct Facts {
    status: Option<u16>,
    code: Option<&'static str>,
    model: Option<String>,
    usage: Usage,
    /// The seconds from the first token to the last.
    answer_seconds: f64,
    is_unlogged: bool,
}

impl Record {
    pub fn new(route: &'static str, metrics: &Arc<Metrics>, log: fn(&str)) -> Arc<Self> {
        Arc::new(Self { route, started: Instant::now(), facts: Mutex::default(), metrics: metrics.clone(), log })
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How a stream ends counts for more than how it began.
    pub fn set_status(&self, status: StatusCode) {
        self.facts().status.get_or_insert(status.as_u16());
    }

    pub fn set_failure(&self, failure: &Failure) {
        let mut facts = self.facts();
        facts.status = Some(failure.status);
        facts.code = Some(failure.code);
    }

    pub fn set_hung_up(&self) {
        self.facts().status = Some(HUNG_UP);
    }

    pub fn set_model(&self, name: &str) {
        self.metrics.in_flight.inc();
        self.facts().model = Some(name.into());
    }

    pub fn set_totals(&self, totals: Totals) {
        let mut facts = self.facts();
        facts.usage = totals.usage;
        facts.answer_seconds = totals.answer_time.as_secs_f64();
    }

    pub fn set_embedded(&self, tokens: u32) {
        self.facts().usage.prompt_tokens = tokens;
    }

    /// For the routes that programs poll.
    pub fn leave_out_of_log(&self) {
        self.facts().is_unlogged = true;
    }

    fn count(&self, facts: &Facts, status: u16, seconds: f64) {
        let metrics = &self.metrics;
        metrics.requests.with_label_values(&[self.route, &status.to_string()]).inc();
        let Some(model) = &facts.model else { return };
        let usage = facts.usage;
        metrics.in_flight.dec();
        metrics.prompt_tokens.with_label_values(&[model]).inc_by(usage.prompt_tokens.into());
        metrics.cached_tokens.with_label_values(&[model]).inc_by(usage.cached_tokens.into());
        metrics.completion_tokens.with_label_values(&[model]).inc_by(usage.completion_tokens.into());
        metrics.request_seconds.with_label_values(&[model]).observe(seconds);
        if usage.completion_tokens > 0 {
            metrics.first_token_seconds.with_label_values(&[model]).observe(seconds - facts.answer_seconds);
        }
    }

    fn line(&self, facts: &Facts, status: u16, seconds: f64) -> String {
        let Usage { prompt_tokens, cached_tokens, completion_tokens, .. } = facts.usage;
        let mut parts = Vec::from_iter(facts.model.clone());
        parts.extend(if status == HUNG_UP { Some("the client hung up") } else { facts.code }.map(String::from));
        if prompt_tokens > 0 {
            parts.push(format!("{prompt_tokens} prompt tokens ({cached_tokens} cached)"));
        }
        if completion_tokens > 1 {
            let speed = f64::from(completion_tokens - 1) / facts.answer_seconds;
            parts.push(format!("{completion_tokens} answer tokens at {speed:.1} tokens/s"));
        } else if completion_tokens == 1 {
            parts.push("1 answer token".into());
        } else if prompt_tokens > 0 && status == 200 {
            parts.push(format!("{:.1} tokens/s", f64::from(prompt_tokens) / seconds));
        }
        parts.push(format!("{seconds:.2} s"));
        format!("{status} {}: {}", self.route, parts.join(", "))
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let facts = self.facts();
        let status = facts.status.unwrap_or(HUNG_UP);
        let seconds = self.started.elapsed().as_secs_f64();
        self.count(&facts, status, seconds);
        if !facts.is_unlogged {
            (self.log)(&self.line(&facts, status, seconds));
        }
    }
}
