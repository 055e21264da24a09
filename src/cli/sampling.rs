//! The flags that say how tokens are drawn.

use crate::GenerateOptions;
use crate::engine::load::SamplingSettings;
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Sampling options")]
pub struct Sampling {
    /// 0 always takes the likeliest token [default: 0.7]
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Keep this many of the likeliest tokens; 0 keeps all [default: 0]
    #[arg(long, value_name = "K")]
    top_k: Option<u32>,
    /// Keep the fewest tokens that hold this share of the probability [default: 1]
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Drop tokens less likely than this share of the likeliest [default: 0]
    #[arg(long, value_name = "P")]
    min_p: Option<f32>,
    /// Above 1, discourages tokens of the prompt and the answer [default: 1]
    #[arg(long, value_name = "X", alias = "repeat-penalty")]
    repetition_penalty: Option<f32>,
    /// Subtracted from the logits of tokens in the answer [default: 0]
    #[arg(long, value_name = "X")]
    presence_penalty: Option<f32>,
    /// Subtracted for each time that a token is in the answer [default: 0]
    #[arg(long, value_name = "X")]
    frequency_penalty: Option<f32>,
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
        self.top_k > Some(0) || self.top_p.is_some_and(|share| share < 1.0) || self.min_p > Some(0.0)
    }

    /// `options`, with what these flags set.
    pub fn over(&self, options: GenerateOptions) -> GenerateOptions {
        let Self { temperature, top_k, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty, .. } =
            *self;
        let stated = SamplingSettings {
            temperature,
            top_k,
            top_p,
            min_p,
            repetition_penalty,
            presence_penalty,
            frequency_penalty,
        };
        GenerateOptions { logit_bias: self.logit_bias.clone(), seed: self.seed, ..options.with_sampling(stated) }
    }
}
