//! Tensors that are made from another as they are read.

use super::{ByteSource, DType, Source, Tensor, blocks};
use crate::error::{Result, ensure};
use crate::platform::BoxFuture;
use std::sync::Arc;

type Change = Box<dyn Fn(Vec<f32>) -> Vec<f32> + Send + Sync>;

enum Transform {
    Rows(Vec<u32>),
    Columns(Vec<u32>),
    Values(Change),
    /// Each run of this many rows is transposed.
    Transposes(u32),
    /// Matrices of its own shape and type follow it.
    Followed(Vec<Tensor>),
}

struct Derived {
    from: Tensor,
    transform: Transform,
}

impl Tensor {
    /// A matrix of these rows, in this order, in the same weight type.
    pub fn pick_rows(&self, rows: impl IntoIterator<Item = u32>) -> Result<Self> {
        let rows: Vec<_> = rows.into_iter().collect();
        ensure!(rows.iter().all(|&row| row < self.rows()), InvalidModel, "its shape {:?} lacks rows", self.shape);
        self.derive(self.dtype, &[self.columns().into(), rows.len() as u64], Transform::Rows(rows))
    }

    /// It is `count` matrices. This takes the rows `rows` of each.
    pub fn pick_rows_of_each(&self, count: u32, rows: impl Iterator<Item = u32> + Clone) -> Result<Self> {
        let each = self.rows() / count;
        let picked = self.pick_rows((0..count).flat_map(|matrix| rows.clone().map(move |row| matrix * each + row)))?;
        picked.reshaped(&[self.columns(), picked.rows() / count, count])
    }

    /// This matrix and others like it, one after another.
    pub fn followed_by(&self, others: Vec<Self>) -> Result<Self> {
        let is_alike = |other: &Self| (other.dtype, &other.shape) == (self.dtype, &self.shape);
        ensure!(others.iter().all(is_alike), InvalidModel, "its matrices differ in shape or type");
        let shape = [self.columns().into(), self.rows().into(), 1 + others.len() as u64];
        self.derive(self.dtype, &shape, Transform::Followed(others))
    }

    /// The same shape, with its columns in this order.
    pub fn reorder_columns(&self, columns: Vec<u32>) -> Result<Self> {
        let fits = columns.len() == self.columns() as usize && columns.iter().all(|&column| column < self.columns());
        ensure!(fits && self.dtype.block_values() == 1, InvalidModel, "its shape {:?} has other columns", self.shape);
        let shape: Vec<_> = self.shape.iter().map(|&size| size.into()).collect();
        self.derive(self.dtype, &shape, Transform::Columns(columns))
    }

    /// Takes each row as a matrix of so many columns, and transposes that.
    pub fn transpose_within_rows(&self, columns: u32) -> Result<Self> {
        let lines = self.columns() / columns;
        self.reorder_columns((0..columns * lines).map(|at| at % lines * columns + at / lines).collect())
    }

    /// Transposes each matrix of `rows` rows. Blocks cannot be transposed, so a quantised one comes out in F16.
    pub fn transpose_each(&self, rows: u32) -> Result<Self> {
        let shape = [rows.into(), self.columns().into(), (self.rows() / rows).into()];
        let mut transposed = self.derive(DType::F32, &shape, Transform::Transposes(rows))?;
        transposed.dtype =
            if self.dtype.block_values() == 1 && self.dtype != DType::F16 { DType::F32 } else { DType::F16 };
        Ok(transposed)
    }

    /// A vector of `length` that `change` makes from all the values. For small tensors.
    pub fn to_vector(
        &self,
        length: u64,
        change: impl Fn(Vec<f32>) -> Vec<f32> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.remade(&[length], change)
    }

    /// The same in any shape.
    pub fn remade(&self, shape: &[u64], change: impl Fn(Vec<f32>) -> Vec<f32> + Send + Sync + 'static) -> Result<Self> {
        self.derive(DType::F32, shape, Transform::Values(Box::new(change)))
    }

    /// A matrix whose rows end in zeros, up to this many columns. For small tensors.
    pub fn pad_columns(&self, columns: u32) -> Result<Self> {
        let own = self.columns() as usize;
        if own == columns as usize {
            return Ok(self.clone());
        }
        let zeros = vec![0.0; columns as usize - own];
        let padded = move |values: Vec<f32>| values.chunks_exact(own).flat_map(|row| [row, &zeros].concat()).collect();
        self.remade(&[columns.into(), self.rows().into()], padded)
    }

    /// A vector of the values, each changed. For small tensors.
    pub fn map_values(&self, change: fn(f32) -> f32) -> Result<Self> {
        let length = u64::from(self.columns()) * u64::from(self.rows());
        self.to_vector(length, move |values| values.into_iter().map(change).collect())
    }

    fn derive(&self, dtype: DType, shape: &[u64], transform: Transform) -> Result<Self> {
        Self::new(dtype, shape, Arc::new(Derived { from: self.clone(), transform }), 0)
    }
}

impl ByteSource for Derived {
    /// The shape bounds every read.
    fn size(&self) -> u64 {
        u64::MAX
    }

    /// Tensors read whole rows.
    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        let Self { from, transform } = self;
        let first = (offset / from.row_bytes() as u64) as usize;
        let count = length / from.row_bytes();
        Box::pin(async move {
            let mut bytes = Vec::with_capacity(length);
            match transform {
                Transform::Rows(rows) => {
                    let runs: Vec<_> = rows[first..first + count].chunk_by(|a, b| a + 1 == *b).collect();
                    for run in runs {
                        bytes.extend(from.read_rows(run[0]..run[0] + run.len() as u32).await?);
                    }
                }
                Transform::Columns(columns) => {
                    let size = from.dtype.block_bytes();
                    for row in
                        from.read_rows(first as u32..(first + count) as u32).await?.chunks_exact(from.row_bytes())
                    {
                        bytes.extend(columns.iter().flat_map(|&column| &row[column as usize * size..][..size]));
                    }
                }
                Transform::Transposes(rows) => {
                    let height = *rows as usize;
                    let columns = from.columns() as usize;
                    let wanted = Vec::from_iter((offset / 4 / height as u64..).take(length / 4 / height));
                    for lines in wanted.chunk_by(|a, b| a / columns as u64 == b / columns as u64) {
                        let first = (lines[0] / columns as u64) as u32 * rows;
                        let matrix = blocks::decode_all(from.dtype, &from.read_rows(first..first + rows).await?);
                        let column = |line: &u64| matrix[(line % columns as u64) as usize..].iter().step_by(columns);
                        bytes.extend(lines.iter().flat_map(column).flat_map(|value| value.to_le_bytes()));
                    }
                }
                Transform::Followed(others) => {
                    let height = from.rows() as usize;
                    for at in first / height..(first + count).div_ceil(height) {
                        let matrix = at.checked_sub(1).map_or(from, |at| &others[at]);
                        let rows = [first, first + count].map(|row| row.saturating_sub(at * height).min(height) as u32);
                        bytes.extend(matrix.read_rows(rows[0]..rows[1]).await?);
                    }
                }
                Transform::Values(change) => {
                    let values = change(from.read_values().await?);
                    bytes.extend(bytemuck::cast_slice::<_, u8>(&values).iter().skip(offset as usize).take(length));
                }
            }
            Ok(bytes)
        })
    }
}

/// 32-bit integers, read as f32.
pub struct IntsAsFloats(pub Source);

impl ByteSource for IntsAsFloats {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read(&self, offset: u64, length: usize) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async move {
            let mut bytes = self.0.read(offset, length).await?;
            for word in bytes.as_chunks_mut().0 {
                *word = (i32::from_le_bytes(*word) as f32).to_le_bytes();
            }
            Ok(bytes)
        })
    }
}
