//! What `/metrics` reports.

use crate::error::{Result, error};
use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};

pub struct Metrics {
    registry: Registry,
    pub requests: IntCounterVec,
    pub in_flight: IntGauge,
    pub prompt_tokens: IntCounterVec,
    pub cached_tokens: IntCounterVec,
    pub completion_tokens: IntCounterVec,
    pub first_token_seconds: HistogramVec,
    pub request_seconds: HistogramVec,
    loaded: IntGaugeVec,
}

fn registered<T: Collector + Clone + 'static>(registry: &Registry, metric: T) -> prometheus::Result<T> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("weft".into()), None)?;
        let counter = |name, help, labels| registered(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let seconds = |name, help| {
            let options = HistogramOpts::new(name, help).buckets(prometheus::exponential_buckets(0.005, 2.0, 16)?);
            registered(&registry, HistogramVec::new(options, &["model"])?)
        };
        let loaded = IntGaugeVec::new(Opts::new("model_loaded", "Whether the model is in memory"), &["model"])?;
        Ok(Self {
            requests: counter("requests_total", "Requests that have ended", &["route", "status"])?,
            in_flight: registered(
                &registry,
                IntGauge::new("requests_in_flight", "Requests that run or wait for a model")?,
            )?,
            prompt_tokens: counter("prompt_tokens_total", "Tokens of prompts and of embedded texts", &["model"])?,
            cached_tokens: counter(
                "cached_tokens_total",
                "Tokens of prompts that were not computed again",
                &["model"],
            )?,
            completion_tokens: counter("completion_tokens_total", "Tokens of answers", &["model"])?,
            first_token_seconds: seconds("time_to_first_token_seconds", "From a request's arrival to its first token")?,
            request_seconds: seconds("request_duration_seconds", "From a request's arrival to its end")?,
            loaded: registered(&registry, loaded)?,
            registry,
        })
    }

    /// `models` has each name, and whether its model is loaded.
    pub fn to_text<'a>(&self, models: impl Iterator<Item = (&'a str, bool)>) -> Result<String> {
        for (name, is_loaded) in models {
            self.loaded.with_label_values(&[name]).set(is_loaded.into());
            // A counter shows only once it exists.
            for counter in [&self.prompt_tokens, &self.cached_tokens, &self.completion_tokens] {
                counter.with_label_values(&[name]);
            }
        }
        TextEncoder::new().encode_to_string(&self.registry.gather()).map_err(|cause| error!(Io, "{cause}"))
    }
}
