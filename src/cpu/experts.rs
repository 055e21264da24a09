//! Routing, and products with several matrices of one weight.

use super::map::apply;
use super::math::softmax;
use super::matmul::matmul_rows;
use super::select::top_k;
use super::weights::{Matrix, Weights};
use crate::graph::{Groups, Precision, Routing, Scoring, Unary};

pub fn route(logits: &[f32], experts: usize, chosen: Option<&[f32]>, routing: &Routing, weights: &Weights) -> Vec<f32> {
    let used = routing.used as usize;
    let mut out = Vec::new();
    for (row, logits) in logits.chunks_exact(experts).enumerate() {
        let mut scores = logits.to_vec();
        match routing.scoring {
            Scoring::Softmax => softmax(&mut scores),
            Scoring::Sigmoid => scores.iter_mut().for_each(|score| *score = apply(Unary::Sigmoid, *score)),
            Scoring::RootOfSoftplus => {
                scores.iter_mut().for_each(|score| *score = apply(Unary::Softplus, *score).sqrt())
            }
        }
        let chosen: Vec<usize> = match chosen {
            Some(named) => named[row * used..][..used].iter().map(|&expert| expert as i64 as usize).collect(),
            None => choose(&scores, routing, weights),
        };
        // An expert that does not exist shows as a NaN.
        let of_chosen = |values: &[f32]| {
            Vec::from_iter(chosen.iter().map(|&expert| values.get(expert).copied().unwrap_or(f32::NAN)))
        };
        let total = if routing.normalizes { of_chosen(&scores).iter().sum::<f32>() + 1e-20 } else { 1.0 };
        out.extend(chosen.iter().map(|&expert| expert.min(experts - 1) as f32));
        out.extend(of_chosen(&scores).iter().map(|score| score / total * routing.scale));
        out.extend(routing.factors.iter().flat_map(|factors| of_chosen(weights.vector(*factors))));
    }
    out
}

fn choose(scores: &[f32], routing: &Routing, weights: &Weights) -> Vec<usize> {
    let bias = routing.bias.map(|bias| weights.vector(bias));
    let mut biased =
        Vec::from_iter(scores.iter().enumerate().map(|(at, score)| score + bias.map_or(0.0, |bias| bias[at])));
    let size = scores.len() / routing.groups as usize;
    let group_score = |group: &[f32]| top_k(group, routing.group_top_k() as usize).iter().map(|&at| group[at]).sum();
    let open_groups = top_k(&Vec::from_iter(biased.chunks_exact(size).map(group_score)), routing.used_groups as usize);
    for (index, group) in biased.chunks_exact_mut(size).enumerate() {
        if !open_groups.contains(&index) {
            group.fill(f32::NEG_INFINITY);
        }
    }
    top_k(&biased, routing.used as usize)
}

/// `rows` counts those of `x`. Each matrix takes all its rows at once.
pub fn grouped_matmul(
    x: &[f32],
    rows: usize,
    weight: &Matrix,
    groups: &Groups,
    routes: Option<&[f32]>,
    precision: Precision,
) -> Vec<f32> {
    let slots = groups.slots as usize;
    let columns = weight.columns;
    let outputs = weight.rows / groups.matrices as usize;
    let mut by_matrix = vec![Vec::new(); groups.matrices as usize];
    for item in 0..rows * slots {
        let row = item / slots;
        let slot = item % slots;
        let matrix = routes.map_or(slot, |routes| routes[row * (routes.len() / rows) + slot] as usize);
        by_matrix[matrix].push(item);
    }
    let slots_per_input = if x.len() == rows * columns { slots } else { 1 };
    let mut out = vec![0.0; rows * slots * outputs];
    for (matrix, items) in by_matrix.iter().enumerate().filter(|(_, items)| !items.is_empty()) {
        let inputs =
            Vec::from_iter(items.iter().map(|item| &x[item / slots_per_input * columns..][..columns])).concat();
        let products = matmul_rows(&inputs, weight, matrix * outputs..(matrix + 1) * outputs, precision);
        for (item, products) in items.iter().zip(products.chunks_exact(outputs)) {
            out[item * outputs..][..outputs].copy_from_slice(products);
        }
    }
    out
}
