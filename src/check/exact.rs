//! The recurrences as plain token loops in f64, sharing no code with either backend.

use crate::graph::{Batch, HeadOrder, Input, Recurrence, Rule, Streams};
use std::collections::BTreeMap;

/// A row for each row of the steps, then each sequence's last matrices. `table` has the inputs for each token.
pub fn results(recurrence: &Recurrence, table: &[Streams<Vec<f32>>], steps: &[&Batch]) -> Vec<Vec<f32>> {
    let heads = recurrence.heads as usize;
    let matrix_size = (recurrence.key_size() * recurrence.head_size) as usize;
    let to_f32 = |values: Vec<f64>| values.into_iter().map(|value| value as f32).collect();
    let mut states = BTreeMap::new();
    let mut rows = Vec::new();
    for (batch, row) in steps.iter().flat_map(|batch| batch.rows.iter().map(move |row| (batch, row))) {
        let Input::Token(token) = row.input else { continue };
        let state = states.entry(batch.sequence_of(row).slot).or_insert_with(|| vec![0.0; heads * matrix_size]);
        let matrices = state.chunks_exact_mut(matrix_size).enumerate();
        rows.push(to_f32(
            matrices.flat_map(|(head, s)| advance(recurrence, &table[token as usize], head, s)).collect(),
        ));
    }
    rows.extend(states.into_values().map(to_f32));
    rows
}

fn advance(recurrence: &Recurrence, inputs: &Streams<Vec<f32>>, head: usize, s: &mut [f64]) -> Vec<f64> {
    let heads = recurrence.heads as usize;
    let size = recurrence.head_size as usize;
    let key_size = recurrence.key_size() as usize;
    let of_head = |values: Vec<f32>, size: usize| -> Vec<f64> {
        if values.len() == heads {
            return vec![values[head].into(); size];
        }
        let own = values.len() / size;
        let index = if recurrence.order == HeadOrder::Tiled { head % own } else { head * own / heads };
        values[index * size..][..size].iter().map(|&value| value.into()).collect()
    };
    let l2_normalized = |x: &[f64], epsilon: f64| {
        let length = (x.iter().map(|x| x * x).sum::<f64>() + epsilon).sqrt().max(1e-12);
        Vec::from_iter(x.iter().map(|x| x / length))
    };
    let times = |s: &[f64], x: &[f64]| {
        Vec::from_iter((0..size).map(|j| (0..key_size).map(|i| s[i * size + j] * x[i]).sum::<f64>()))
    };
    let update = |s: &mut [f64], new: &dyn Fn(f64, usize, usize) -> f64| {
        s.iter_mut().enumerate().for_each(|(at, entry)| *entry = new(*entry, at / size, at % size));
    };

    let Streams { mut q, k, log_decay, rate, erase, .. } =
        Streams { v: inputs.k.clone(), ..inputs.clone() }.map(|values| of_head(values, key_size));
    let v = of_head(inputs.v.clone(), size);
    let w = Vec::from_iter(log_decay.iter().map(|g| g.exp()));
    let rate = rate.unwrap_or_default();
    match recurrence.rule {
        Rule::Delta { epsilon } => {
            q = l2_normalized(&q, epsilon.into());
            let k = l2_normalized(&k, epsilon.into());
            update(s, &|entry, i, _| w[i] * entry);
            let predicted = times(s, &k);
            update(s, &|entry, i, j| entry + k[i] * rate[0] * (v[j] - predicted[j]));
        }
        Rule::Linear { balanced } => {
            update(s, &|entry, i, j| w[i] * entry + k[i] * if balanced { 1.0 - w[i] } else { 1.0 } * v[j]);
        }
        Rule::Mamba2 { .. } => update(s, &|entry, i, j| w[i] * entry + rate[0] * k[i] * v[j]),
        Rule::Rwkv7 { .. } => {
            let erase = l2_normalized(&erase.unwrap_or_default(), 0.0);
            let predicted = times(s, &erase);
            update(s, &|entry, i, j| w[i] * entry - erase[i] * rate[i] * predicted[j] + k[i] * v[j]);
        }
    }
    let skip = if matches!(recurrence.rule, Rule::Mamba2 { .. }) { skip_of(head).into() } else { 0.0 };
    times(s, &q).into_iter().zip(v).map(|(sum, v)| f64::from(recurrence.scale) * sum + skip * v).collect()
}

/// What the cases of Mamba-2 have in their `skip`.
pub fn skip_of(head: usize) -> f32 {
    0.75 - 0.5 * head as f32
}
