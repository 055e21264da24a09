//! Element-wise expressions.

use super::buffers::copied;
use super::exponentials::exact_gelu;
use super::loops::scale_and_add;
use super::math::exp;
use super::simd::vectorized;
use super::weights::Weights;
use crate::graph::{Binary, Expr, MAX_EXPONENT, Unary, WeightId};
use crate::platform::for_each_chunk;
use std::borrow::Cow;

const TASK_VALUES: usize = 8192;

/// `values` holds the results of earlier nodes.
pub fn map(expr: &Expr, [rows, columns]: [usize; 2], values: &[Vec<f32>], weights: &Weights) -> Vec<f32> {
    let length = rows * columns;
    let inner = |expr| map(expr, [rows, columns], values, weights);
    match expr {
        Expr::Value(id) => copied(&values[id.0]),
        Expr::Spread { value, each, width } => {
            let each = *each as usize;
            let width = *width as usize;
            let widen = |row| (0..columns).map(move |column| values[value.0][row * width + column / each % width]);
            (0..rows).flat_map(widen).collect()
        }
        Expr::Lookup { value, each, table } => {
            let each = *each as usize;
            let run = |number: &f32| &weights.vector(*table)[*number as usize * each..][..each];
            let numbers = values[value.0].chunks_exact((values[value.0].len() / rows.max(1)).max(1));
            numbers.flat_map(|row| row.iter().flat_map(run).take(columns)).copied().collect()
        }
        Expr::Vector(parts) => joined(parts, weights).repeat(rows),
        Expr::Constant(constant) => vec![*constant; length],
        Expr::Product(_) => unreachable!("the graph builder refuses products"),
        Expr::Unary(function, x) => {
            let mut out = inner(x);
            for_each_chunk(&mut out, TASK_VALUES, |_, chunk| apply_to_all(*function, chunk));
            out
        }
        Expr::Binary(op, left, right) => {
            let mut out = inner(left);
            // What is alike for all rows is made for one.
            let (right, stride) = match &**right {
                Expr::Value(id) => (Cow::Borrowed(&values[id.0]), columns),
                alike @ (Expr::Vector(_) | Expr::Constant(_)) => {
                    (Cow::Owned(map(alike, [1, columns], values, weights)), 0)
                }
                other => (Cow::Owned(inner(other)), columns),
            };
            let task_rows = TASK_VALUES.div_ceil(columns);
            for_each_chunk(&mut out, task_rows * columns, |task, left| {
                for (row, left) in (task * task_rows..).zip(left.chunks_exact_mut(columns)) {
                    combine(*op, left, &right[row * stride..][..columns]);
                }
            });
            out
        }
    }
}

fn joined(parts: &[WeightId], weights: &Weights) -> Vec<f32> {
    Vec::from_iter(parts.iter().map(|part| weights.vector(*part))).concat()
}

vectorized! {
    fn combine(op: Binary, left: &mut [f32], right: &[f32]) {
        match op {
            Binary::Add => scale_and_add::<S>(left, 1.0, 1.0, right),
            Binary::Sub => scale_and_add::<S>(left, 1.0, -1.0, right),
            Binary::Mul => left.iter_mut().zip(right).for_each(|(left, right)| *left *= right),
            Binary::AtMost => left.iter_mut().zip(right).for_each(|(left, &right)| *left = left.clamp(f32::MIN, right)),
            Binary::AtLeast => left.iter_mut().zip(right).for_each(|(left, &right)| *left = left.clamp(right, f32::MAX)),
        }
    }
}

vectorized! {
    /// The activations of feed-forward layers have loops that are vectorised.
    fn apply_to_all(function: Unary, values: &mut [f32]) {
        match function {
            Unary::Silu => {
                for x in values {
                    *x /= 1.0 + exp::<S>(-*x);
                }
            }
            // (1 + tanh y) / 2 is the sigmoid of 2y.
            Unary::Gelu => {
                for x in values {
                    *x /= 1.0 + exp::<S>(-2.0 * gelu_argument(*x));
                }
            }
            Unary::ExactGelu => exact_gelu::<S>(values),
            _ => values.iter_mut().for_each(|x| *x = apply(function, *x)),
        }
    }
}

#[inline(always)]
fn gelu_argument(x: f32) -> f32 {
    0.797_884_6 * (x + 0.044715 * x * x * x)
}

pub fn apply(function: Unary, x: f32) -> f32 {
    match function {
        Unary::Silu => x / (1.0 + (-x).exp()),
        Unary::Gelu => 0.5 * x * (1.0 + gelu_argument(x).tanh()),
        Unary::ExactGelu => 0.5 * x * libm::erfcf(-x * std::f32::consts::FRAC_1_SQRT_2),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Tanh => x.tanh(),
        Unary::Exp => x.clamp(f32::MIN, MAX_EXPONENT).exp(),
        Unary::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Unary::SignedRoot if x == 0.0 => 0.0,
        Unary::SignedRoot => x.abs().max(1e-6).sqrt() * x.signum(),
        Unary::Log => x.ln(),
        Unary::Sqrt => x.sqrt(),
        Unary::SquaredRelu => x.clamp(0.0, f32::INFINITY).powi(2),
    }
}
