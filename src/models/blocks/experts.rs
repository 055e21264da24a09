//! A mixture of experts (MoE): a router, routed experts, and an optional shared expert.

use super::mlp::swiglu;
use crate::error::{Result, bail};
use crate::graph::{Expr, GatherIndex, Groups, Routing, Scoring, Unary, ValueId, WeightId};
use crate::models::net::{Net, product};

/// What a family does where its files do not say.
#[derive(Clone, Copy)]
pub struct ExpertStyle {
    pub scoring: Scoring,
    /// The routing weights are divided by their sum: `norm_topk_prob`.
    pub normalizes: bool,
    /// The shared expert has the routed ones' clamp.
    pub clamps_shared: bool,
    /// What a routed expert makes of its gate, its up projection and the file's clamp.
    pub activation: fn(Expr, Expr, Option<f64>) -> Expr,
}

impl ExpertStyle {
    pub const QWEN: Self =
        Self { scoring: Scoring::Softmax, normalizes: true, clamps_shared: false, activation: clamped_swiglu };
    pub const DEEPSEEK: Self = Self { scoring: Scoring::Sigmoid, normalizes: false, ..Self::QWEN };
}

const PARTS: [&str; 3] = ["gate", "up", "down"];
// Indices into `PARTS`.
const GATE: usize = 0;
const UP: usize = 1;
const DOWN: usize = 2;

/// A family's first layers may have a dense feed-forward block.
pub fn moe(net: &mut Net, layer: u32, x: ValueId, style: ExpertStyle) -> Result<ValueId> {
    if layer < net.int("leading_dense_block_count")?.unwrap_or(0) {
        return swiglu(net, layer, x);
    }
    let name = |part: &str| format!("blk.{layer}.ffn_{part}");
    let logits = net.linear(&name("gate_inp"), x, net.size("expert_count")?)?;
    let routed = routed_experts(net, layer, x, logits, style)?;

    let Some(hidden) = net.graph.find(&name("gate_shexp.weight")).map(|matrix| matrix.rows()) else {
        return Ok(routed);
    };
    let limit = net.layer_float("swiglu_clamp_exp", layer)?;
    let limit = net.layer_float("swiglu_clamp_shexp", layer)?.or(limit.filter(|_| style.clamps_shared));
    let gate = net.linear(&name("gate_shexp"), x, hidden)?;
    let up = net.linear(&name("up_shexp"), x, hidden)?;
    let gated = net.graph.map(clamped_swiglu(gate.into(), up.into(), limit))?;
    let mut shared = net.linear(&name("down_shexp"), gated, net.width)?;
    if net.graph.has(&name("gate_inp_shexp.weight")) {
        let gate = net.linear(&name("gate_inp_shexp"), x, 1)?;
        shared = net.graph.map(net.graph.spread(gate, 1).then(Unary::Sigmoid) * shared)?;
    }
    net.add(routed, shared)
}

/// The weighted sum of the experts that the router's `logits` choose.
pub fn routed_experts(net: &mut Net, layer: u32, x: ValueId, logits: ValueId, style: ExpertStyle) -> Result<ValueId> {
    let experts = net.graph.width(logits);
    let used = net.size("expert_used_count")?;
    let scale_names = scale_names(net, layer);
    let mut scales = Vec::new();
    for name in scale_names.iter().flatten() {
        scales.push(net.graph.vector(name, experts)?);
    }
    let routes = route(net, layer, logits, used, scales, style)?;
    let groups = Groups { matrices: experts, slots: used, routes: Some(routes) };
    let mut column = used;
    // The router also looks up the chosen experts' scales, after their weights.
    let mut project = |net: &mut Net, part: usize, x, weight| -> Result<Expr> {
        let mut product = net.graph.grouped_matmul(x, weight, groups)?;
        let each = net.graph.width(product) / used;
        if scale_names[part].is_some() {
            column += used;
            let scales = net.graph.slice(routes, column, used)?;
            product = net.graph.map(net.graph.spread(scales, each) * product)?;
        }
        let bias = format!("blk.{layer}.ffn_{}_exps.bias", PARTS[part]);
        if !net.graph.has(&bias) {
            return Ok(product.into());
        }
        let table = net.flat_vector(&bias, experts * each, [0, experts * each])?;
        Ok(Expr::from(product) + Expr::Lookup { value: routes, each, table })
    };

    let [gate, up, down] = weights(net, layer, experts)?;
    let limit = net.layer_float("swiglu_clamp_exp", layer)?;
    let gated = (style.activation)(project(net, GATE, x, gate)?, project(net, UP, x, up)?, limit);
    let gated = net.graph.map(gated)?;
    let routing_weights = net.graph.slice(routes, used, used)?;
    let weighted = project(net, DOWN, gated, down)? * net.graph.spread(routing_weights, net.width);
    let weighted = net.graph.map(weighted)?;
    net.graph.sum(weighted, used)
}

fn route(
    net: &mut Net,
    layer: u32,
    logits: ValueId,
    used: u32,
    factors: Vec<WeightId>,
    style: ExpertStyle,
) -> Result<ValueId> {
    let name = |part: &str| format!("blk.{layer}.{part}");
    let experts = net.graph.width(logits);
    let scoring = match net.int("expert_gating_func")?.unwrap_or(0) {
        0 => style.scoring,
        1 => Scoring::Softmax,
        2 => Scoring::Sigmoid,
        4 => Scoring::RootOfSoftplus,
        other => bail!(Unsupported, "expert_gating_func = {other} is not supported"),
    };
    let groups = net.int("expert_group_count")?.unwrap_or(1).max(1);
    let routing = Routing {
        bias: net.graph.optional_vector(&name("exp_probs_b.bias"), experts)?,
        used_groups: net.int("expert_group_used_count")?.filter(|&count| count > 0 && groups > 1).unwrap_or(groups),
        normalizes: net.flag("expert_weights_norm")?.unwrap_or(style.normalizes),
        scale: net.float("expert_weights_scale")?.filter(|&scale| scale != 0.0).unwrap_or(1.0) as f32,
        used,
        scoring,
        groups,
        factors,
    };
    // Hash layers look their experts up by token id, and the router only weighs them.
    let mut chosen = None;
    if layer < net.int("hash_layer_count")?.unwrap_or(0) {
        let table = net.token_table(&name("ffn_gate_tid2eid"), used)?;
        chosen = Some(net.graph.gather(table, GatherIndex::Token));
    }
    net.graph.route(logits, chosen, routing)
}

/// The gate, up and down weights. The first two may be one tensor, with each expert's gate before its up.
fn weights(net: &mut Net, layer: u32, experts: u32) -> Result<[WeightId; 3]> {
    let width = net.width;
    let name = |part: &str| format!("blk.{layer}.ffn_{part}_exps.weight");
    let stated = net.layer_size("expert_feed_forward_length", layer)?;
    let hidden = net
        .required("expert_feed_forward_length", stated.or(net.graph.find(&name("down")).map(|down| down.columns())))?;
    let down = net.graph.weight(&name("down"), hidden, Some(product([experts, width])?))?;
    let rows = product([experts, hidden])?;
    let mut half = |at: u32| match net.graph.has(&name("gate_up")) {
        true => net.regrouped_weight(
            &name("gate_up"),
            width,
            [experts, 2 * hidden],
            std::slice::from_ref(&(at * hidden..(at + 1) * hidden)),
        ),
        false => net.graph.weight(&name(PARTS[at as usize]), width, Some(rows)),
    };
    Ok([half(0)?, half(1)?, down])
}

/// The vectors that scale each expert's gate, up and down products, where the file has them.
fn scale_names(net: &Net, layer: u32) -> [Option<String>; 3] {
    let find = |part: &str| Some(format!("blk.{layer}.ffn_{part}_exps.scale")).filter(|name| net.graph.has(name));
    PARTS.map(|part| find(part).or_else(|| find("gate_up").filter(|_| part != "down")))
}

fn clamped_swiglu(gate: Expr, up: Expr, limit: Option<f64>) -> Expr {
    match limit.filter(|&limit| limit > 1e-6).map(|limit| limit as f32) {
        Some(limit) => gate.at_most(limit).then(Unary::Silu) * up.at_most(limit).at_least(-limit),
        None => gate.then(Unary::Silu) * up,
    }
}
