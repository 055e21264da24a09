//! The recurrences, a row at a time.

use super::loops::scale_and_add;
use super::math::scalar_dot;
use super::norm::norm;
use super::simd::{Simd, vectorized};
use super::state::SlotState;
use super::weights::Weights;
use crate::graph::{L2_NORM_EPSILON, Recurrence, Rule, Span, Streams};
use crate::platform::for_each_chunk;
use std::ops::Range;

/// The rows of each input, and their width.
type Inputs<'a> = Streams<(&'a [f32], usize)>;

pub fn recur(
    inputs: &Inputs,
    recurrence: &Recurrence,
    weights: &Weights,
    spans: &[Span],
    mut state: SlotState,
) -> Vec<f32> {
    let size = recurrence.head_size as usize;
    let key_size = recurrence.key_size() as usize;
    let width = recurrence.width() as usize;
    let mut out = vec![0.0; inputs.q.0.len() / inputs.q.1 * width];
    for Span { rows, carry } in spans {
        // Each head's matrix, then its results.
        let task_size = (key_size + rows.len()) * size;
        let mut tasks = vec![0.0; recurrence.heads as usize * task_size];
        let matrix_size = key_size * size;
        for (task, matrix) in tasks.chunks_exact_mut(task_size).zip(state.before(*carry).chunks_exact(matrix_size)) {
            task[..matrix.len()].copy_from_slice(matrix);
        }
        for_each_chunk(&mut tasks, task_size, |head, task| run_head(inputs, recurrence, head, rows.clone(), task));
        let matrices = state.after(*carry).chunks_exact_mut(matrix_size);
        for (head, (task, matrix)) in tasks.chunks_exact(task_size).zip(matrices).enumerate() {
            matrix.copy_from_slice(&task[..matrix_size]);
            for (row, result) in rows.clone().zip(task[matrix_size..].chunks_exact(size)) {
                out[row * width + head * size..][..size].copy_from_slice(result);
            }
        }
    }
    if let Some(head_norm) = &recurrence.norm {
        out = norm(&out, head_norm, weights);
    }
    if let Rule::Rwkv7 { bonus: Some(bonus) } = recurrence.rule {
        for (index, out) in out.chunks_exact_mut(size).enumerate() {
            let head = index % recurrence.heads as usize;
            let Streams { q, k, v, .. } = head_inputs(inputs, recurrence, index / recurrence.heads as usize, head);
            let share: f32 = (0..size).map(|i| q[i] * k[i] * weights.vector(bonus)[head * size + i]).sum();
            out.iter_mut().zip(v).for_each(|(out, v)| *out += share * v);
        }
    }
    if let Rule::Mamba2 { skip, .. } = recurrence.rule {
        let (values, value_width) = inputs.v;
        for (out, values) in out.chunks_exact_mut(width).zip(values.chunks_exact(value_width)) {
            for ((head, out), skip) in (0..).zip(out.chunks_exact_mut(size)).zip(weights.vector(skip)) {
                let own = &values[recurrence.start(head, value_width as u32, size as u32) as usize..];
                out.iter_mut().zip(own).for_each(|(out, value)| *out += skip * value);
            }
        }
    }
    if let Some((gate, _)) = inputs.gate {
        out.iter_mut().zip(gate).for_each(|(out, gate)| *out *= gate);
    }
    out
}

/// What one head reads of one row. A number for the whole head is repeated for each channel.
fn head_inputs(inputs: &Inputs, recurrence: &Recurrence, row: usize, head: usize) -> Streams<Vec<f32>> {
    let key_size = recurrence.key_size();
    let shared = |(values, width): (&[f32], usize), size: u32| {
        values[row * width + recurrence.start(head as u32, width as u32, size) as usize..][..size as usize].to_vec()
    };
    let own = |input: (&[f32], usize)| match input {
        (values, width) if width == recurrence.heads as usize => vec![values[row * width + head]; key_size as usize],
        _ => shared(input, key_size),
    };
    let q = shared(inputs.q, key_size);
    let k = shared(inputs.k, key_size);
    let v = shared(inputs.v, recurrence.head_size);
    Streams { rate: inputs.rate.map(own), erase: inputs.erase.map(own), ..Streams::new(q, k, v, own(inputs.log_decay)) }
}

fn l2_normalize(x: &mut [f32], epsilon: f32) {
    let scale = (scalar_dot(x, x) + epsilon).sqrt().recip();
    x.iter_mut().for_each(|x| *x *= scale);
}

fn elementwise_product(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

vectorized! {
    fn run_head(inputs: &Inputs, recurrence: &Recurrence, head: usize, rows: Range<usize>, task: &mut [f32]) {
        let size = recurrence.head_size as usize;
        let (matrix, results) = task.split_at_mut(recurrence.key_size() as usize * size);
        for (row, result) in rows.zip(results.chunks_exact_mut(size)) {
            let Streams { mut q, mut k, v, log_decay, rate, erase, .. } = head_inputs(inputs, recurrence, row, head);
            let rate = rate.unwrap_or_default();
            let decay = match inputs.log_decay.1 == recurrence.heads as usize {
                true => vec![log_decay[0].exp(); log_decay.len()],
                false => log_decay.iter().map(|g| g.exp()).collect(),
            };
            match recurrence.rule {
                Rule::Delta { epsilon } => {
                    l2_normalize(&mut q, epsilon);
                    l2_normalize(&mut k, epsilon);
                    let predicted = read::<S>(matrix, &elementwise_product(&k, &decay));
                    let update: Vec<_> =
                        v.iter().zip(predicted).map(|(v, predicted)| rate[0] * (v - predicted)).collect();
                    write::<S>(matrix, &decay, &k, &update);
                }
                Rule::Linear { balanced } => {
                    if balanced {
                        k.iter_mut().zip(&log_decay).for_each(|(k, g)| *k *= -g.exp_m1());
                    }
                    write::<S>(matrix, &decay, &k, &v);
                }
                Rule::Mamba2 { .. } => write::<S>(matrix, &decay, &elementwise_product(&k, &rate), &v),
                Rule::Rwkv7 { .. } => {
                    let mut erase = erase.unwrap_or_default();
                    l2_normalize(&mut erase, L2_NORM_EPSILON);
                    let erased: Vec<_> = read::<S>(matrix, &erase).into_iter().map(|predicted| -predicted).collect();
                    write::<S>(matrix, &decay, &k, &v);
                    write::<S>(matrix, &vec![1.0; size], &elementwise_product(&erase, &rate), &erased);
                }
            }
            result.iter_mut().zip(read::<S>(matrix, &q)).for_each(|(result, sum)| *result = recurrence.scale * sum);
        }
    }
}

/// `Sᵀ · key`.
#[inline(always)]
fn read<S: Simd>(matrix: &[f32], key: &[f32]) -> Vec<f32> {
    let mut sums = vec![0.0; matrix.len() / key.len()];
    for (row, key) in matrix.chunks_exact(sums.len()).zip(key) {
        scale_and_add::<S>(&mut sums, 1.0, *key, row);
    }
    sums
}

/// `S ← decay · S + key · valueᵀ`.
#[inline(always)]
fn write<S: Simd>(matrix: &mut [f32], decay: &[f32], key: &[f32], value: &[f32]) {
    for ((row, decay), key) in matrix.chunks_exact_mut(value.len()).zip(decay).zip(key) {
        scale_and_add::<S>(row, *decay, *key, value);
    }
}
