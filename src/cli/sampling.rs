//! The flags that say how tokens are drawn.

use crate::GenerateOptions;
use clap::Args;

#[derive(Args)]
pub struct Sampling {
    /// 0 always takes the likeliest token [default: 0.7]
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Keep this many of the likeliest tokens; 0 keeps all
    #[arg(long, value_name = "K", default_value_t = 0)]
    top_k: u32,
    /// Keep the fewest tokens that hold this share of the probability
    #[arg(long, value_name = "P", default_value_t = 1.0)]
    top_p: f32,
    /// Drop tokens less likely than this share of the likeliest
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_p: f32,
    /// Above 1, discourages tokens of the prompt and the answer
    #[arg(long, value_name = "X", default_value_t = 1.0, alias = "repeat-penalty")]
    repetition_penalty: f32,
    /// Subtracted from the logits of tokens in the answer
    #[arg(long, value_name = "X", default_value_t = 0.0)]
    presence_penalty: f32,
    /// Subtracted for each time that a token is in the answer
    #[arg(long, value_name = "X", default_value_t = 0.0)]
    frequency_penalty: f32,
    /// Add to a token's logit, as in 42=-inf; may be repeated
    #[arg(long, value_name = "ID=BIAS", value_parser = parse_bias)]
    logit_bias: Vec<(u32, f32)>,
    /// The same seed gives the same draws
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

fn parse_bias(text: &str) -> Result<(u32, f32), &'static str> {
    let parsed = text.split_once('=').and_then(|(token, bias)| Some((token.parse().ok()?, bias.parse().ok()?)));
    parsed.ok_or("expected a token id and a number, as in 42=-1.5")
}

impl Sampling {
    pub fn has_cutoff(&self) -> bool {
        self.top_k > 0 || self.top_p < 1.0 || self.min_p > 0.0
    }

    /// `options`, with what these flags set.
    pub fn over(&self, options: GenerateOptions) -> GenerateOptions {
        GenerateOptions {
            temperature: self.temperature.unwrap_or(options.temperature),
            top_k: self.top_k,
            top_p: self.top_p,
            min_p: self.min_p,
            repetition_penalty: self.repetition_penalty,
            presence_penalty: self.presence_penalty,
            frequency_penalty: self.frequency_penalty,
            logit_bias: self.logit_bias.clone(),
            seed: self.seed,
            ..options
        }
    }
}
