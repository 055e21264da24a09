//! The blocks that hybrid and recurrent families share.

use super::net::Net;
use crate::error::{Result, ensure};
use crate::format::Tensor;
use crate::graph::{Expr, HeadOrder, LEAST_SQUARES, NormKind, Recurrence, Rule, Streams, Unary, ValueId};

/// A causal convolution of `x`, whose channels are those from `first` on among the `channels` of the tensor `name`.
pub fn convolution(net: &mut Net, name: &str, x: ValueId, taps: u32, [first, channels]: [u32; 2]) -> Result<ValueId> {
    let width = net.graph.width(x);
    let own = net.graph.tensor(name, taps, Some(channels))?.pick_rows(first..first + width)?;
    let by_tap = move |values: Vec<f32>| {
        (0..taps as usize).flat_map(|tap| values[tap..].iter().step_by(taps as usize)).copied().collect()
    };
    let weight = net.graph.add_weight(name, own.to_vector(u64::from(taps) * u64::from(width), by_tap)?);
    net.graph.convolve(x, weight, taps)
}

/// RWKV's token shift: `N` mixtures of each row with the one before, which has the shares in the tensor `name`.
pub fn token_shift<const N: usize>(net: &mut Net, name: &str, x: ValueId) -> Result<[ValueId; N]> {
    let (width, shares) = (net.width, net.graph.tensor(name, net.width, Some(N as u32))?);
    let taps = |shares: Vec<f32>| shares.iter().copied().chain(shares.iter().map(|share| 1.0 - share)).collect();
    let weight = net.graph.add_weight(name, shares.to_vector(2 * N as u64 * u64::from(width), taps)?);
    let mixed = net.graph.convolve(x, weight, 2)?;
    net.split(mixed, [width; N])
}

/// The row before, minus this one.
pub fn difference(net: &mut Net, x: ValueId) -> Result<ValueId> {
    let taps: Vec<_> = [1.0, -1.0].into_iter().flat_map(|tap| vec![tap; net.width as usize]).collect();
    let weight = net.graph.add_weight("token difference", Tensor::from_values(&[taps.len() as u64], &taps)?);
    net.graph.convolve(x, weight, 2)
}

/// The heads of an RWKV model, and their size.
pub fn wkv_heads(net: &Net) -> Result<[u32; 2]> {
    let (width, size) = (net.width, net.size("wkv.head_size")?);
    ensure!(width.is_multiple_of(size), InvalidModel, "wkv.head_size {size} does not divide the width {width}");
    Ok([width / size, size])
}

/// Qwen3.5's gated delta net, with its projections merged or apart.
pub fn delta_net(net: &mut Net, layer: u32, x: ValueId, order: HeadOrder) -> Result<ValueId> {
    let (key_heads, heads) = (net.size("ssm.group_count")?, net.size("ssm.time_step_rank")?);
    let (head_size, width, taps) =
        (net.size("ssm.state_size")?, net.size("ssm.inner_size")?, net.size("ssm.conv_kernel")?);
    ensure!(
        heads.checked_mul(head_size) == Some(width),
        Unsupported,
        "ssm.inner_size {width} is not {heads} value heads of the key heads' size, {head_size}"
    );
    ensure!(heads.is_multiple_of(key_heads), InvalidModel, "{heads} value heads cannot share {key_heads} key heads");
    let (key_width, name) = (key_heads * head_size, |part: &str| format!("blk.{layer}.{part}"));
    let channels = 2 * key_width + width;

    let mut project = |merged: &str, [first, second]: [&str; 2], widths: [u32; 2]| {
        if net.graph.has(&name(&format!("{merged}.weight"))) {
            let both = net.linear(&name(merged), x, widths[0] + widths[1])?;
            return net.split(both, widths);
        }
        Ok([net.linear(&name(first), x, widths[0])?, net.linear(&name(second), x, widths[1])?])
    };
    let [qkv, z] = project("attn_qkv_gate", ["attn_qkv", "attn_gate"], [channels, width])?;
    let [beta, alpha] = project("ssm_beta_alpha", ["ssm_beta", "ssm_alpha"], [heads, heads])?;

    let mut convolved = |first, width| {
        let part = net.graph.slice(qkv, first, width)?;
        let mixed = convolution(net, &name("ssm_conv1d.weight"), part, taps, [first, channels])?;
        net.graph.map(Expr::from(mixed).then(Unary::Silu))
    };
    let (q, k, v) = (convolved(0, key_width)?, convolved(key_width, key_width)?, convolved(2 * key_width, width)?);
    let step_bias = name(if net.graph.has(&name("ssm_dt")) { "ssm_dt" } else { "ssm_dt.bias" });
    let step = (Expr::from(alpha) + net.vector(&step_bias, heads)?).then(Unary::Softplus);
    let log_decay = net.vector(&name("ssm_a"), heads)? * step;
    let streams = Streams {
        log_decay: net.graph.map(log_decay)?,
        rate: Some(net.graph.map(Expr::from(beta).then(Unary::Sigmoid))?),
        gate: Some(net.graph.map(Expr::from(z).then(Unary::Silu))?),
        erase: None,
        q,
        k,
        v,
    };
    let norm = net.norm_weights(&name("ssm_norm"), NormKind::Rms, head_size)?;
    let (rule, scale) = (Rule::Delta { epsilon: norm.epsilon.max(LEAST_SQUARES) }, (head_size as f32).powf(-0.5));
    let mixed = net.graph.recur(streams, Recurrence { rule, heads, head_size, order, scale, norm: Some(norm) })?;
    net.linear(&name("ssm_out"), mixed, net.width)
}
