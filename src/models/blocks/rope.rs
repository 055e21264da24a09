//! RoPE as GGUF's settings describe it, with its scaling.

use crate::error::{Result, bail, ensure};
use crate::graph::{LongRope, Pairing, Rope};
use crate::models::net::Net;
use std::f64::consts::TAU;

/// A local layer has a base of its own, and is never scaled.
pub fn rope(net: &mut Net, head_size: u32, pairing: Pairing, is_local: bool) -> Result<Rope> {
    let suffix = if is_local { "_swa" } else { "" };
    let rotated = net.int(&format!("rope.dimension_count{suffix}"))?.unwrap_or(head_size);
    ensure!(rotated <= head_size, InvalidModel, "rope.dimension_count {rotated} exceeds the head size {head_size}");
    let usual_base = if is_local { 10_000.0 } else { net.rope_base };
    let base = net.float(&format!("rope.freq_base{suffix}"))?.unwrap_or(usual_base);
    ensure!(base > 0.0, InvalidModel, "rope.freq_base {base} is not positive");
    let rope = Rope::new(head_size, rotated, base, pairing);
    if is_local { Ok(rope) } else { scaled_rope(net, rope, base) }
}

/// The RoPE of latent attention's rotary channels, and a factor on its softmax scale. Where a file gives
/// `yarn_log_multiplier`, YaRN's `mscale` goes into that factor and not into the rotation.
pub fn latent_rope(net: &mut Net, size: u32) -> Result<(Rope, f64)> {
    let mut rope = rope(net, size, Pairing::Adjacent, false)?;
    let mut softmax_factor = 1.0;
    let weight = net.float("rope.scaling.yarn_log_multiplier")?.filter(|&weight| weight != 0.0);
    if let (Some(weight), Some("yarn")) = (weight, net.text("rope.scaling.type")?) {
        let factor = net.float("rope.scaling.factor")?.unwrap_or(1.0);
        rope.magnitude = 1.0;
        softmax_factor = yarn_magnitude(factor, 10.0 * weight).powi(2);
    }
    Ok((rope, softmax_factor))
}

/// `rope`, whose frequencies come from `base`, with the file's scaling.
pub fn scaled_rope(net: &mut Net, mut rope: Rope, base: f64) -> Result<Rope> {
    rope.magnitude = net.float("rope.scaling.attn_factor")?.unwrap_or(1.0) as f32;
    rope.divisors = net.graph.optional_vector("rope_freqs.weight", rope.pairs())?;

    if let Some(divisors) = net.graph.optional_vector("rope_factors_long.weight", rope.pairs())? {
        rope.divisors = Some(net.graph.vector("rope_factors_short.weight", rope.pairs())?);
        rope.long = Some(LongRope { short_length: net.size("rope.scaling.original_context_length")?, divisors });
    }

    let factor = net.float("rope.scaling.factor")?.or(net.float("rope.scale_linear")?).unwrap_or(0.0);
    ensure!(factor >= 0.0, InvalidModel, "rope.scaling.factor {factor} is negative");
    // Exporters write 0 for no scaling.
    let factor = if factor == 0.0 { 1.0 } else { factor };
    match net.text("rope.scaling.type")? {
        Some("none") => {}
        Some("longrope") if rope.long.is_some() => {}
        Some("linear") | None => rope.frequencies.iter_mut().for_each(|frequency| *frequency /= factor),
        Some("yarn") => yarn(net, &mut rope, base, factor)?,
        Some(other) => bail!(Unsupported, "RoPE scaling of type {other:?} is not supported (linear and yarn are)"),
    }
    let is_sane = rope.magnitude.is_normal() && rope.frequencies.iter().all(|frequency| frequency.is_finite());
    ensure!(is_sane, InvalidModel, "the rope.scaling settings give no finite rotation");
    Ok(rope)
}

/// YaRN's `mscale`: the factor on rotated queries and keys that keeps attention as sharp over more positions.
pub fn yarn_magnitude(factor: f64, weight: f64) -> f64 {
    1.0 + 0.1 * weight * factor.max(1.0).ln()
}

/// Pairs that turn often within the original context are kept, those that turn rarely are slowed by `factor`, and
/// those between are mixed.
fn yarn(net: &Net, rope: &mut Rope, base: f64, factor: f64) -> Result<()> {
    let stated = net.int("rope.scaling.original_context_length")?.filter(|&length| length > 0);
    let context = f64::from(stated.map_or_else(|| net.size("context_length"), Ok)?);
    let setting = |name: &str, default: f64| {
        Ok(net.float(&format!("rope.scaling.yarn_{name}"))?.filter(|&value| value > 0.0).unwrap_or(default))
    };
    let pair_that_turns = |times: f64| f64::from(rope.pairs()) * (context / (times * TAU)).ln() / base.ln();
    let mut first = pair_that_turns(setting("beta_fast", 32.0)?);
    let mut last = pair_that_turns(setting("beta_slow", 1.0)?);
    if net.flag("rope.scaling.yarn_truncate")?.unwrap_or(net.truncates_yarn) {
        first = first.floor();
        last = last.ceil();
    }
    let first = first.max(0.0);
    let last = last.min(f64::from(2 * rope.pairs()) - 1.0);
    let most_kept = setting("ext_factor", 1.0)?;
    for (pair, frequency) in rope.frequencies.iter_mut().enumerate() {
        let kept = most_kept * (1.0 - ((pair as f64 - first) / (last - first).max(0.001)).clamp(0.0, 1.0));
        *frequency *= kept + (1.0 - kept) / factor;
    }
    // Converters write two settings under this key: the magnitude itself, which is over 1, or a factor on it.
    let stated = setting("attn_factor", 1.0)?;
    // Mistral's files give `mscale_all_dim`, which takes the magnitude back.
    let taken_back = if net.family == "mistral3" { setting("log_multiplier", 0.0)? } else { 0.0 };
    let usual = yarn_magnitude(factor, 1.0) / yarn_magnitude(factor, taken_back);
    rope.magnitude *= if stated > 1.0 { stated } else { stated * usual } as f32;
    Ok(())
}

/// Height and width each take every third pair, as many as their sections say, and time takes the rest.
pub fn interleave_mrope(net: &Net, rope: &mut Rope) -> Result<()> {
    let is_interleaved = net.flag("rope.mrope_interleaved")? != Some(false);
    ensure!(is_interleaved, Unsupported, "{}.rope.mrope_interleaved = false is not supported", net.family);
    let sections = net.ints("rope.dimension_sections")?.unwrap_or_default();
    for (pair, axis) in rope.axes.iter_mut().enumerate() {
        let within = sections.get(pair % 3).is_some_and(|&section| ((pair / 3) as i64) < section);
        *axis = if within { (pair % 3) as u8 } else { 0 };
    }
    Ok(())
}
