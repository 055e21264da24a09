//! Weights in host memory: matrices as the file stores them, vectors as f32.

use super::simd::vectorized;
use crate::error::{Result, ensure};
use crate::format::{DType, Tensor, blocks};
use crate::graph::{Graph, Weight, WeightId};

pub struct Matrix {
    pub dtype: DType,
    pub rows: usize,
    pub columns: usize,
    bytes: Vec<u8>,
}

impl Matrix {
    pub async fn load(tensor: &Tensor, mut loaded: impl FnMut(u64)) -> Result<Self> {
        let mut bytes = Vec::new();
        let is_reserved = usize::try_from(tensor.bytes()).is_ok_and(|size| bytes.try_reserve_exact(size).is_ok());
        ensure!(is_reserved, OutOfMemory, "there is no memory for its {} bytes", tensor.bytes());
        for rows in tensor.pieces(0..tensor.rows(), 1) {
            let piece = tensor.read_rows(rows).await?;
            bytes.extend_from_slice(&piece);
            loaded(piece.len() as u64);
        }
        Ok(Self { dtype: tensor.dtype, rows: tensor.rows() as usize, columns: tensor.columns() as usize, bytes })
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[u8] {
        let length = self.dtype.bytes(self.columns);
        &self.bytes[row * length..][..length]
    }
}

vectorized! {
    /// The decoders of all the types are large, so the loops that use them share this one copy.
    pub fn decode(dtype: DType, bytes: &[u8], out: &mut [f32]) {
        blocks::decode(dtype, bytes, out);
    }
}

pub struct Weights {
    matrices: Vec<Matrix>,
    vectors: Vec<Vec<f32>>,
}

impl Weights {
    pub async fn load(graph: &Graph, mut loaded: impl FnMut(u64)) -> Result<Self> {
        let mut weights = Self { matrices: Vec::new(), vectors: Vec::new() };
        for Weight { name, tensor, .. } in &graph.weights {
            let matrix = Matrix::load(tensor, &mut loaded).await.map_err(|cause| cause.about(name))?;
            let vector = if matrix.rows == 1 { blocks::decode_all(matrix.dtype, &matrix.bytes) } else { Vec::new() };
            weights.vectors.push(vector);
            weights.matrices.push(matrix);
        }
        Ok(weights)
    }

    pub fn matrix(&self, id: WeightId) -> &Matrix {
        &self.matrices[id.0]
    }

    pub fn vector(&self, id: WeightId) -> &[f32] {
        &self.vectors[id.0]
    }
}
