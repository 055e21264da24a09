//! Dense feed-forward blocks.

use crate::error::Result;
use crate::graph::{Expr, Unary, ValueId};
use crate::models::net::Net;

fn hidden_width(net: &Net, layer: u32) -> Result<u32> {
    net.required("feed_forward_length", net.layer_size("feed_forward_length", layer)?)
}

pub fn swiglu(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    gated_mlp(net, layer, x, Unary::Silu)
}

/// Without a gate of its own, the first half of `ffn_up` is the gate.
pub fn gated_mlp(net: &mut Net, layer: u32, x: ValueId, activation: Unary) -> Result<ValueId> {
    let hidden = hidden_width(net, layer)?;
    let [gate, up] = ["gate", "up"].map(|part| format!("blk.{layer}.ffn_{part}"));
    let is_fused = net.graph.find(&format!("{up}.weight")).is_some_and(|both| both.rows() == 2 * hidden);
    let mut half = |at: u32, own: &str| match is_fused {
        true => net.regrouped_linear(&up, x, [1, 2 * hidden], std::slice::from_ref(&(at * hidden..(at + 1) * hidden))),
        false => net.linear(own, x, hidden),
    };
    let (gate, up) = (half(0, &gate)?, half(1, &up)?);
    let gated = net.graph.map(Expr::from(gate).then(activation) * up)?;
    net.linear(&format!("blk.{layer}.ffn_down"), gated, net.width)
}

pub fn gelu_mlp(net: &mut Net, layer: u32, x: ValueId) -> Result<ValueId> {
    plain_mlp(net, layer, x, Unary::Gelu)
}

pub fn plain_mlp(net: &mut Net, layer: u32, x: ValueId, activation: Unary) -> Result<ValueId> {
    let [up, down] = ["up", "down"].map(|part| format!("blk.{layer}.ffn_{part}"));
    let widths = [hidden_width(net, layer)?, net.width];
    net.two_layers([&up, &down], x, widths, activation)
}
