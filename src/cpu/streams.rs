//! What mixing residual streams takes beyond element-wise ops.

use super::attention::softmax;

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
        for [apart, step] in [[1, 4], [4, 1]].into_iter().cycle().take(2 * iterations as usize - 1) {
            for places in [0, 1, 2, 3].map(|line| [0, 1, 2, 3].map(|at| line * apart + at * step)) {
                let total = places.iter().map(|&at| matrix[at]).sum::<f32>() + epsilon;
                places.iter().for_each(|&at| matrix[at] /= total);
            }
        }
    }
    out
}
