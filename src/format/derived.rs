//! Tensors that are made from another as they are read.

use super::{ByteSource, DType, Tensor};
use crate::error::{Result, ensure};
use crate::platform::BoxFuture;
use std::sync::Arc;

type Change = Box<dyn Fn(Vec<f32>) -> Vec<f32> + Send + Sync>;

enum Recipe {
    Rows(Vec<u32>),
    Columns(Vec<u32>),
    Values(Change),
}

struct Derived {
    from: Tensor,
    recipe: Recipe,
}

impl Tensor {
    /// A matrix of these rows, in this order, in the same weight type.
    pub fn pick_rows(&self, rows: impl IntoIterator<Item = u32>) -> Result<Self> {
        let rows: Vec<_> = rows.into_iter().collect();
        ensure!(rows.iter().all(|&row| row < self.rows()), InvalidModel, "its shape {:?} lacks rows", self.shape);
        self.derive(self.dtype, &[self.columns().into(), rows.len() as u64], Recipe::Rows(rows))
    }

    /// The same shape, with its columns in this order.
    pub fn reorder_columns(&self, columns: Vec<u32>) -> Result<Self> {
        let fits = columns.len() == self.columns() as usize && columns.iter().all(|&column| column < self.columns());
        ensure!(fits && self.dtype.block_values() == 1, InvalidModel, "its shape {:?} has other columns", self.shape);
        let shape: Vec<_> = self.shape.iter().map(|&size| size.into()).collect();
        self.derive(self.dtype, &shape, Recipe::Columns(columns))
    }

    /// A vector of `length` that `change` makes from all the values. For small tensors.
    pub fn to_vector(
        &self,
        length: u64,
        change: impl Fn(Vec<f32>) -> Vec<f32> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.derive(DType::F32, &[length], Recipe::Values(Box::new(change)))
    }

    /// A vector of the values, each changed. For small tensors.
    pub fn map_values(&self, change: fn(f32) -> f32) -> Result<Self> {
        let length = u64::from(self.columns()) * u64::from(self.rows());
        self.to_vector(length, move |values| values.into_iter().map(change).collect())
    }

    fn derive(&self, dtype: DType, shape: &[u64], recipe: Recipe) -> Result<Self> {
        Self::new(dtype, shape, Arc::new(Derived { from: self.clone(), recipe }), 0)
    }
}

impl ByteSource for Derived {
    /// The shape bounds every read.
    fn size(&self) -> u64 {
        u64::MAX
    }

    /// Tensors read whole rows.
    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        let Self { from, recipe } = self;
        let (first, count) = ((offset / from.row_bytes() as u64) as usize, length / from.row_bytes());
        Box::pin(async move {
            let mut bytes = Vec::with_capacity(length);
            match recipe {
                Recipe::Rows(rows) => {
                    let runs: Vec<_> = rows[first..first + count].chunk_by(|a, b| a + 1 == *b).collect();
                    for run in runs {
                        bytes.extend(from.read_rows(run[0]..run[0] + run.len() as u32).await?);
                    }
                }
                Recipe::Columns(columns) => {
                    let size = from.dtype.block_bytes();
                    for row in
                        from.read_rows(first as u32..(first + count) as u32).await?.chunks_exact(from.row_bytes())
                    {
                        bytes.extend(columns.iter().flat_map(|&column| &row[column as usize * size..][..size]));
                    }
                }
                Recipe::Values(change) => bytes.extend(bytemuck::cast_slice(&change(from.read_values().await?))),
            }
            Ok(bytes)
        })
    }
}
