//! The linear layers of Gemma 4's towers, whose inputs and outputs stay within bounds from training.

use crate::error::Result;
use crate::graph::{Binary, Expr, ValueId, WeightId};
use crate::models::net::Net;

pub fn linear(net: &mut Net, name: &str, x: ValueId, outputs: u32) -> Result<ValueId> {
    let weight = net.graph.weight(&format!("{name}.weight"), net.graph.width(x), Some(outputs))?;
    linear_with(net, name, x, weight)
}

pub fn linear_with(net: &mut Net, name: &str, x: ValueId, weight: WeightId) -> Result<ValueId> {
    let x = clipped(net, &format!("{name}.input"), x)?;
    let product = net.graph.matmul(x, weight)?;
    clipped(net, &format!("{name}.output"), product)
}

/// `x` between `name_min` and `name_max`, where the file has those.
pub fn clipped(net: &mut Net, name: &str, x: ValueId) -> Result<ValueId> {
    let width = net.graph.width(x);
    let mut bounded = Expr::from(x);
    for (end, op) in [("min", Binary::AtLeast), ("max", Binary::AtMost)] {
        let name = format!("{name}_{end}");
        if net.graph.has(&name) {
            // Shader compilers need not keep an infinity.
            let repeated = move |bound: Vec<f32>| vec![bound[0].clamp(f32::MIN, f32::MAX); width as usize];
            let bound = net.graph.tensor(&name, 1, Some(1))?.to_vector(width.into(), repeated)?;
            bounded = Expr::Binary(op, bounded.into(), Expr::vector(net.graph.add_weight(&name, bound)).into());
        }
    }
    if bounded == x.into() { Ok(x) } else { net.graph.map(bounded) }
}
