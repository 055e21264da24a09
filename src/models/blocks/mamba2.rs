//! Mamba-2's mixer: a selective state space with one decay for each head, after a causal convolution.

use super::recurrent::convolution;
use crate::error::{Result, ensure};
use crate::graph::{Expr, HeadOrder, NormKind, Recurrence, Rule, Streams, Unary, ValueId};
use crate::models::net::{Net, product};

pub fn mamba2(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    let name = |part: &str| format!("blk.{layer}.ssm_{part}");
    let width = net.size("ssm.inner_size")?;
    let heads = net.size("ssm.time_step_rank")?;
    let groups = net.size("ssm.group_count")?;
    let key_size = net.size("ssm.state_size")?;
    let taps = net.size("ssm.conv_kernel")?;
    let fits = width.is_multiple_of(heads) && heads.is_multiple_of(groups);
    ensure!(fits, InvalidModel, "ssm.inner_size {width} is not {heads} heads in {groups} groups");
    let key_width = product([groups, key_size])?;
    let channels = width + 2 * key_width;

    let projected = net.linear(&name("in"), x, width + channels + heads)?;
    let [gate, unmixed, step] = net.split(projected, [width, channels, heads])?;
    let mut convolved = |first, width| {
        let part = net.graph.slice(unmixed, first, width)?;
        let mut mixed = Expr::from(convolution(net, &name("conv1d.weight"), part, taps, [first, channels])?);
        if net.graph.has(&name("conv1d.bias")) {
            mixed = mixed + Expr::vector(net.flat_vector(&name("conv1d.bias"), channels, [first, width])?);
        }
        net.graph.map(mixed.then(Unary::Silu))
    };
    let v = convolved(0, width)?;
    let k = convolved(width, key_width)?;
    let q = convolved(width + key_width, key_width)?;
    let rate = (Expr::from(step) + net.vector(&name("dt.bias"), heads)?).then(Unary::Softplus);
    let log_decay = Expr::vector(net.flat_vector(&name("a"), heads, [0, heads])?) * rate.clone();
    let streams = Streams {
        rate: Some(net.graph.map(rate)?),
        gate: Some(net.graph.map(Expr::from(gate).then(Unary::Silu))?),
        ..Streams::new(q, k, v, net.graph.map(log_decay)?)
    };
    let rule = Rule::Mamba2 { key_size, skip: net.flat_vector(&name("d"), heads, [0, heads])? };
    let recurrence =
        Recurrence { rule, heads, head_size: width / heads, order: HeadOrder::Grouped, scale: 1.0, norm: None };
    let gated = net.graph.recur(streams, recurrence)?;

    // The norm comes after the gate, and spans a group of heads.
    let normed = match groups {
        1 => net.norm(&name("norm"), gated, NormKind::Rms, width)?,
        _ => {
            let weights = Expr::vector(net.flat_vector(&name("norm.weight"), width, [0, width])?);
            let normed = weights * net.weightless_norm(gated, width / groups)?;
            net.graph.map(normed)?
        }
    };
    net.linear(&name("out"), normed, net.width)
}
