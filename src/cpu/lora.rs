//! A LoRA's matrices, and what they add.

use super::gather::Inputs;
use super::matmul::matmul;
use super::weights::Matrix;
use crate::error::Result;
use crate::graph::{Lora, Op, Precision};

pub struct LoadedLora {
    pub lora: Lora,
    /// By delta.
    matrices: Vec<Matrices>,
}

struct Matrices {
    down: Matrix,
    up: Matrix,
}

impl LoadedLora {
    pub async fn load(lora: &Lora) -> Result<Self> {
        let mut matrices = Vec::new();
        for delta in &lora.deltas {
            let down = Matrix::load(&delta.down, |_| {}).await?;
            let up = Matrix::load(&delta.up, |_| {}).await?;
            matrices.push(Matrices { down, up });
        }
        Ok(Self { lora: lora.clone(), matrices })
    }

    /// Adds to the result of `op`, if that is of an adapted weight.
    pub fn add(&self, op: &Op, inputs: &Inputs, values: &[Vec<f32>], result: &mut [f32]) {
        let (at, low_rank) = match *op {
            Op::MatMul { x, weight } if let Some(at) = self.lora.for_matmul(weight) => {
                (at, matmul(&values[x.0], &self.matrices[at].down, Precision::Exact))
            }
            Op::Gather { table, index, scale } if let Some(at) = self.lora.for_gather(table) => {
                (at, inputs.gather(&self.matrices[at].down, index.resident(), scale, values))
            }
            _ => return,
        };
        let factor = self.lora.scale * self.lora.deltas[at].factor;
        for (value, delta) in result.iter_mut().zip(matmul(&low_rank, &self.matrices[at].up, Precision::Exact)) {
            *value += factor * delta;
        }
    }
}
