//! The conformer: each layer has attention to the last few rows and a causal convolution, between two feed-forward blocks.
//!
//! A score also has a term that depends on the query and on the key's distance. Over so few distances that is a sum of
//! waves, which RoPE gives: a head has further channels, with the waves' amplitudes in the query and a constant in the
//! key. A raw row has that constant after its values.

use super::MAX_ROWS;
use crate::error::{Result, ensure};
use crate::graph::*;
use crate::models::blocks::gemma::{add_normed, norm};
use crate::models::blocks::recurrent::convolution;
use crate::models::net::Net;
use crate::models::towers::clipping;
use std::f64::consts::{E, LN_2, TAU};

const WINDOW: u32 = 12;
/// No fewer than the window's distances.
const WAVE_CHANNELS: u32 = 16;
const SCORE_CAP: f32 = 50.0;
const FEED_FORWARD_SHARE: f32 = 0.5;

pub fn build(net: &mut Net) -> Result<ValueId> {
    let mut x = net.graph.raw(0, net.width);
    for layer in 0..net.layers {
        let block = format!("a.blk.{layer}");
        x = feed_forward(net, &block, "", x)?;
        x = attend(net, &block, x)?;
        x = convolve(net, &block, x)?;
        x = feed_forward(net, &block, "_1", x)?;
        x = norm(net, &format!("{block}.ln2"), x)?;
    }
    let width = net.graph.tensor("a.pre_encode.out.weight", net.width, None)?.rows();
    let projected = net.linear("a.pre_encode.out", x, width)?;
    let normed = net.weightless_norm(projected, width)?;
    let outputs = net.size("projection_dim")?;
    clipping::linear(net, "mm.a.input_projection", normed, outputs)
}

fn feed_forward(net: &mut Net, block: &str, suffix: &str, x: ValueId) -> Result<ValueId> {
    let name = |part: &str| format!("{block}.ffn_{part}{suffix}");
    let hidden = net.size("feed_forward_length")?;
    let normed = norm(net, &name("norm"), x)?;
    let up = clipping::linear(net, &name("up"), normed, hidden)?;
    let activated = net.graph.map(Expr::from(up).then(Unary::Silu))?;
    let fed = clipping::linear(net, &name("down"), activated, net.width)?;
    let normed = norm(net, &name("post_norm"), fed)?;
    net.graph.map(Expr::from(normed) * FEED_FORWARD_SHARE + x)
}

fn convolve(net: &mut Net, block: &str, x: ValueId) -> Result<ValueId> {
    let name = |part: &str| format!("{block}.{part}");
    let width = net.width;
    let normed = norm(net, &name("conv_norm"), x)?;
    let both = clipping::linear(net, &name("conv_pw1"), normed, 2 * width)?;
    let [values, gates] = net.split(both, [width; 2])?;
    let gated = net.graph.map(Expr::from(gates).then(Unary::Sigmoid) * values)?;
    let taps = net.graph.find(&name("conv_dw.weight")).map_or(2, |taps| taps.columns());
    let convolved = convolution(net, &name("conv_dw.weight"), gated, taps, [0, width])?;
    let normed = norm(net, &name("norm_conv"), convolved)?;
    let activated = net.graph.map(Expr::from(normed).then(Unary::Silu))?;
    let mixed = clipping::linear(net, &name("conv_pw2"), activated, width)?;
    net.add(x, mixed)
}

fn attend(net: &mut Net, block: &str, x: ValueId) -> Result<ValueId> {
    let name = |part: &str| format!("{block}.attn_{part}");
    let width = net.width;
    let heads = net.size("attention.head_count")?;
    ensure!(width.is_multiple_of(4 * heads), InvalidModel, "{heads} heads do not fit a width of {width}");
    let size = width / heads;
    let normed = norm(net, &name("pre_norm"), x)?;
    let mut project = |part| clipping::linear(net, &name(part), normed, width);
    let (q, k, v) = (project("q")?, project("k")?, project("v")?);
    let scales = format!("{block}.per_dim_scale.weight");
    let of_every_head =
        net.graph.tensor(&scales, size, Some(1))?.to_vector(width.into(), move |own| own.repeat(heads as usize))?;
    let scales = Expr::vector(net.graph.add_weight(&scales, of_every_head));
    let q = net.graph.map(Expr::from(q) * scales * (f64::from(size).powf(-0.5) / LN_2) as f32)?;
    let k = net.times(k, E.ln_1p() / LN_2)?;

    let cache = net.graph.cache(Cache::plain(heads, size + WAVE_CHANNELS, Reach::Window(WINDOW)))?;
    let own = Heads { v: Some(v), ..Heads::new(Some(q), Some(k), cache, size) };
    let waves = Heads { channel: size, ..waves(net, &name("k_rel.weight"), q, cache)? };
    let attended =
        net.graph.attend_with(vec![own, waves], Attention { cap: Some(SCORE_CAP), ..Attention::scaled(1.0) })?;
    let mut values = Vec::new();
    for head in 0..heads {
        let own = net.graph.slice(attended, head * (size + WAVE_CHANNELS), size)?;
        values.push(net.graph.map(own.into())?);
    }
    let attended = net.graph.concat(values);
    let mixed = clipping::linear(net, &name("out"), attended, width)?;
    add_normed(net, &name("post_norm"), x, mixed)
}

/// Over [`WAVE_CHANNELS`] distances, the sines and cosines at these frequencies are orthogonal.
fn wave_frequencies() -> Vec<f64> {
    (0..WAVE_CHANNELS / 2).map(|pair| TAU * (f64::from(pair) + 0.5) / f64::from(WAVE_CHANNELS)).collect()
}

/// The further channels of each head. What they give as values is not used.
fn waves(net: &mut Net, name: &str, q: ValueId, cache: StateId) -> Result<Heads<ValueId>> {
    let (width, heads) = (net.width, net.size("attention.head_count")?);
    let shape = [width / heads, heads * WAVE_CHANNELS];
    let to_amplitudes = move |projection: Vec<f32>| amplitudes(&projection, width as usize, shape[0] as usize);
    let matrices = net.graph.tensor(name, width, Some(width))?.remade(&shape.map(u64::from), to_amplitudes)?;
    let matrices = net.graph.add_weight(name, matrices);
    let amplitudes = net.graph.grouped_matmul(q, matrices, Groups { matrices: heads, slots: heads, routes: None })?;
    let rope =
        Rope { frequencies: wave_frequencies(), ..Rope::new(WAVE_CHANNELS, WAVE_CHANNELS, 1.0, Pairing::Adjacent) };
    let constant = net.graph.raw(width, shape[1]);
    let (q, k) = (net.graph.rope(amplitudes, &rope)?, net.graph.rope(constant, &rope)?);
    Ok(Heads { v: Some(constant), ..Heads::new(Some(q), Some(k), cache, WAVE_CHANNELS) })
}

/// For each head, the matrix that takes a query to its amplitudes. `projection` makes the key of a distance from its
/// sinusoidal encoding.
fn amplitudes(projection: &[f32], width: usize, size: usize) -> Vec<f32> {
    let half = width / 2;
    let key_of = |distance: u32| {
        let angle = |at: usize| f64::from(distance) * 10_000f64.powf(-(at as f64) / (half.max(2) - 1) as f64);
        let encoding = Vec::from_iter((0..half).map(|at| angle(at).sin()).chain((0..half).map(|at| angle(at).cos())));
        let product =
            |row: &[f32]| row.iter().zip(&encoding).map(|(&weight, value)| f64::from(weight) * value).sum::<f64>();
        Vec::from_iter(projection.chunks_exact(width).map(product))
    };
    let keys = Vec::from_iter((0..WINDOW).map(key_of));
    let mut matrices = Vec::new();
    for first in (0..width).step_by(size) {
        for frequency in wave_frequencies() {
            for wave in [f64::cos, |angle: f64| -angle.sin()] {
                let along = |channel: usize| {
                    (0..)
                        .zip(&keys)
                        .map(|(distance, key)| key[channel] * wave(frequency * f64::from(distance)))
                        .sum::<f64>()
                };
                matrices.extend(
                    (first..first + size).map(|channel| (along(channel) * 2.0 / f64::from(WAVE_CHANNELS)) as f32),
                );
            }
        }
    }
    matrices
}

/// The steps take turns between two state slots.
pub fn steps(input: &[f32], width: usize, heads: usize) -> Vec<Batch> {
    let constant = [1.0, 0.0].repeat(heads * WAVE_CHANNELS as usize / 2);
    let step = |(number, rows): (u32, &[f32])| {
        let carry = Carry { from: number.checked_sub(1).map(|before| before % 2), to: number % 2 };
        let view = SequenceView { ring: (0..MAX_ROWS.div_ceil(PAGE_ROWS)).collect(), carry, ..Default::default() };
        let raw = rows.chunks_exact(width).flat_map(|row| row.iter().chain(&constant)).copied().collect();
        Batch::of_raw_rows(view, number * MAX_STEP_ROWS, raw, width + constant.len())
    };
    (0..).zip(input.chunks(MAX_STEP_ROWS as usize * width)).map(step).collect()
}
