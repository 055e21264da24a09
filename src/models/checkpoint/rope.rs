//! A checkpoint's RoPE settings, in GGUF's terms.

use super::import::{Import, number};
use crate::error::{Result, bail, ensure};
use crate::format::Tensor;
use crate::graph::{Pairing, Rope};
use crate::models::blocks::rope::yarn_magnitude;
use serde_json::Value as Json;
use std::f64::consts::TAU;

impl<'a> Import<'a> {
    /// transformers 5 keeps it all in `rope_parameters`; earlier versions have `rope_theta` and `rope_scaling`.
    pub fn rope_settings(&self) -> &'a Json {
        let config = self.config;
        if config["rope_scaling"].is_null() { self.rope_parameters() } else { &config["rope_scaling"] }
    }

    /// Those of the full layers, in a family that has two kinds.
    fn rope_parameters(&self) -> &'a Json {
        let all = &self.config["rope_parameters"];
        all.get("full_attention").unwrap_or(all)
    }

    /// The base of the layers with a sliding window, which older configurations have under `older_key`.
    pub fn local_rope(&mut self, older_key: &str) -> Result<()> {
        let local = &self.config["rope_parameters"]["sliding_attention"];
        let is_plain = local["rope_type"].as_str().is_none_or(|kind| kind == "default");
        let is_plain = is_plain && local["partial_rotary_factor"].as_f64().is_none_or(|share| share == 1.0);
        ensure!(is_plain, Unsupported, "config.json: rope_parameters.sliding_attention = {local} is not supported");
        self.set("rope.freq_base_swa", local["rope_theta"].as_f64().unwrap_or(self.number(older_key, 1e4)?));
        Ok(())
    }

    /// How many pairs follow the time, height and width positions.
    pub fn rope_sections(&mut self, default: [i64; 3]) {
        let listed = self.rope_settings()["mrope_section"].as_array();
        let mut sections = listed.map_or(default.into(), |sizes| Vec::from_iter(sizes.iter().filter_map(Json::as_i64)));
        sections.resize(4, 0);
        self.set("rope.dimension_sections", sections);
    }

    /// A family that may rotate only part of a head gives the share that it rotates by default.
    pub fn rope(&mut self, head_size: u32, default_base: f64, default_rotary_factor: Option<f64>) -> Result<()> {
        let config = self.config;
        let scaling = self.rope_settings();
        let mut shares =
            [scaling, config].into_iter().filter_map(|settings| settings["partial_rotary_factor"].as_f64());
        let share = if default_rotary_factor.is_some() {
            shares.next().or(default_rotary_factor)
        } else {
            shares.find(|&share| share != 1.0)
        };
        let share = share.unwrap_or(1.0);
        let kind = scaling["rope_type"].as_str().or(scaling["type"].as_str()).unwrap_or("default");
        // This kind spreads its frequencies over the whole head, and leaves the pairs past its share unrotated.
        let proportional_share = share;
        let share = if kind == "proportional" { 1.0 } else { share };
        let supported = share == 1.0 || (default_rotary_factor.is_some() && (0.0..1.0).contains(&share));
        ensure!(supported, Unsupported, "config.json: partial_rotary_factor = {share} is not supported");
        let rotated = (share * f64::from(head_size)) as u32;
        let base = number(self.rope_parameters(), "rope_theta", Some(self.number("rope_theta", default_base)?))?;
        self.set("rope.freq_base", base);
        self.set("rope.dimension_count", rotated);
        let setting = |key| number(scaling, key, None);
        match kind {
            "default" => {}
            "proportional" => {
                let factor = number(scaling, "factor", Some(1.0))?;
                let rotated_pairs = (proportional_share * f64::from(head_size)) as u32 / 2;
                let divisor = |pair| if pair < rotated_pairs { factor as f32 } else { 1e30 };
                self.set_divisors("rope_freqs", (0..rotated / 2).map(divisor))?;
            }
            "linear" => {
                self.set("rope.scaling.type", "linear");
                self.set("rope.scaling.factor", setting("factor")?);
            }
            "llama3" => {
                let factor = setting("factor")?;
                let context = setting("original_max_position_embeddings")?;
                let low = setting("low_freq_factor")?;
                let high = setting("high_freq_factor")?;
                // Pairs that turn often within the original context are kept, and those that turn rarely are slowed.
                let divisor = |frequency: &f64| {
                    let kept = ((context * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                    (1.0 / (kept + (1.0 - kept) / factor)) as f32
                };
                let rope = Rope::new(head_size, rotated, base, Pairing::Halves);
                self.set_divisors("rope_freqs", rope.frequencies.iter().map(divisor))?;
            }
            // Early releases of Phi-3 call it by the other two names.
            "longrope" | "su" | "yarn" if kind != "yarn" || scaling["long_factor"].is_array() => self.long_rope()?,
            "yarn" => self.yarn()?,
            other => {
                bail!(
                    Unsupported,
                    "RoPE scaling of type {other:?} is not supported (linear, llama3, longrope and yarn are)"
                )
            }
        }
        Ok(())
    }

    fn set_divisors(&mut self, name: &str, divisors: impl Iterator<Item = f32>) -> Result<()> {
        let divisors = Vec::from_iter(divisors);
        self.out.tensors.insert(format!("{name}.weight"), Tensor::from_values(&[divisors.len() as u64], &divisors)?);
        Ok(())
    }

    /// Sets the context from before the scaling. Returns it, and the factor by which it is stretched.
    fn original_context(&mut self) -> Result<(f64, f64)> {
        const ORIGINAL: &str = "original_max_position_embeddings";
        let scaling = self.rope_settings();
        let trained = f64::from(self.size("max_position_embeddings", None)?);
        let original = self.number(ORIGINAL, number(scaling, ORIGINAL, Some(trained))?)?;
        self.set("rope.scaling.original_context_length", original as u32);
        Ok((original, number(scaling, "factor", Some(trained / original))?))
    }

    fn long_rope(&mut self) -> Result<()> {
        let scaling = self.rope_settings();
        let (original, factor) = self.original_context()?;
        let usual = (1.0 + factor.max(1.0).ln() / original.ln()).sqrt();
        self.set("rope.scaling.attn_factor", number(scaling, "attention_factor", Some(usual))?);
        for length in ["short", "long"] {
            let listed = scaling[format!("{length}_factor")].as_array().into_iter().flatten();
            let factors = Vec::from_iter(listed.map(|factor| factor.as_f64().unwrap_or(0.0) as f32));
            let are_sane = !factors.is_empty() && factors.iter().all(|&factor| factor > 0.0);
            ensure!(are_sane, InvalidModel, "config.json needs a list of positive numbers for {length}_factor");
            self.set_divisors(&format!("rope_factors_{length}"), factors.into_iter())?;
        }
        Ok(())
    }

    fn yarn(&mut self) -> Result<()> {
        let scaling = self.rope_settings();
        let (_, factor) = self.original_context()?;
        self.set("rope.scaling.type", "yarn");
        self.set("rope.scaling.factor", factor);
        self.set("rope.scaling.yarn_beta_fast", number(scaling, "beta_fast", Some(32.0))?);
        self.set("rope.scaling.yarn_beta_slow", number(scaling, "beta_slow", Some(1.0))?);
        self.set("rope.scaling.yarn_truncate", scaling["truncate"] != false);
        let usual = yarn_magnitude(factor, 1.0);
        let implied = match (number(scaling, "mscale", Some(0.0))?, number(scaling, "mscale_all_dim", Some(0.0))?) {
            (0.0, _) | (_, 0.0) => usual,
            (rotated, all) => yarn_magnitude(factor, rotated) / yarn_magnitude(factor, all),
        };
        self.set("rope.scaling.attn_factor", number(scaling, "attention_factor", Some(implied))? / usual);
        Ok(())
    }
}
