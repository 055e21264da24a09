//! What mixing residual streams takes beyond element-wise ops.

use crate::graph::Batch;

use super::math::softmax;

/// Rows of `x` have `from` columns, and those of the result `to`.
pub fn sum(x: &[f32], from: usize, to: usize) -> Vec<f32> {
    x.chunks_exact(from)
        .flat_map(|row| (0..to).map(move |column| row[column..].iter().step_by(to).sum::<f32>()))
        .collect()
}

pub fn sinkhorn(x: &[f32], iterations: u32, epsilon: f32) -> Vec<f32> {
    let mut out = x.to_vec();
    for matrix in out.chunks_exact_mut(16) {
        matrix.chunks_exact_mut(4).for_each(softmax);
        matrix.iter_mut().for_each(|value| *value += epsilon);
        // Columns come first and last.
        for pass in 0..2 * iterations - 1 {
            let is_by_column = pass % 2 == 0;
            for line in 0..4 {
                let indices = [0, 1, 2, 3].map(|at| if is_by_column { 4 * at + line } else { 4 * line + at });
                let total = indices.iter().map(|&at| matrix[at]).sum::<f32>() + epsilon;
                for at in indices {
                    matrix[at] /= total;
                }
            }
        }
    }
    out
}

/// For each output row, the mean of the rows that it pools.
pub fn pool(x: &[f32], width: usize, batch: &Batch) -> Vec<f32> {
    let mean = |&first: &u32| {
        let count = batch.rows[first as usize].pooled as usize;
        let rows = &x[first as usize * width..][..count * width];
        sum(rows, count * width, width).into_iter().map(move |sum| sum / count as f32)
    };
    batch.outputs.iter().flat_map(mean).collect()
}
