//! Causal attention over a paged cache.

use super::simd::{dot, mul_add, vectorized};
use crate::error::{Result, error};
use crate::format::{DType, blocks, quantize};
use crate::graph::{Attention, Batch, PAGE_ROWS, Row, SequenceView, StateConfig};
use crate::platform::for_each_chunk;
use crate::random::Random;
use half::f16;

/// One layer's page pool, which grows as pages are used. A row holds all its keys, then all its values.
pub struct Cache {
    dtype: DType,
    width: usize,
    bytes: Vec<u8>,
}

impl Cache {
    pub fn new(width: u32, config: StateConfig) -> Self {
        Self { dtype: config.kv.dtype(), width: width as usize, bytes: Vec::new() }
    }

    fn page_values(&self) -> usize {
        PAGE_ROWS as usize * 2 * self.width
    }

    fn grow(&mut self, pages: u32) -> Result<()> {
        let size = (pages as usize).saturating_mul(self.dtype.bytes(self.page_values())).max(self.bytes.len());
        let reserved = self.bytes.try_reserve(size - self.bytes.len());
        reserved.map_err(|_| error!(OutOfMemory, "no memory for {size} bytes of attention cache"))?;
        self.bytes.resize(size, 0);
        Ok(())
    }

    pub fn reserve(&mut self, batch: &Batch) -> Result<()> {
        self.grow(batch.sequences.iter().flat_map(|sequence| &sequence.pages).max().map_or(0, |page| page + 1))
    }

    pub fn fill(&mut self, pages: u32) -> Result<()> {
        self.grow(pages)?;
        let page = quantize::random_values(self.dtype, self.page_values(), 1.0, &mut Random::new(0));
        self.bytes.chunks_exact_mut(page.len()).for_each(|target| target.copy_from_slice(&page));
        Ok(())
    }

    pub fn store(&mut self, k: &[f32], v: &[f32], batch: &Batch) {
        let (size, row_bytes) = (self.dtype.block_bytes(), self.dtype.bytes(2 * self.width));
        for ((k, v), row) in k.chunks_exact(self.width).zip(v.chunks_exact(self.width)).zip(&batch.rows) {
            let start = batch.sequence_of(row).pool_row(row.index) * row_bytes;
            for (&value, target) in k.iter().chain(v).zip(self.bytes[start..].chunks_exact_mut(size)) {
                match self.dtype {
                    DType::F16 => target.copy_from_slice(&saturate(value).to_le_bytes()),
                    _ => target.copy_from_slice(&value.to_le_bytes()),
                }
            }
        }
    }

    #[inline(always)]
    fn read(&self, sequence: &SequenceView, index: u32, column: usize, out: &mut [f32]) {
        let start = self.dtype.bytes(sequence.pool_row(index) * 2 * self.width + column);
        blocks::decode(self.dtype, &self.bytes[start..][..self.dtype.bytes(out.len())], out);
    }
}

/// A finite value stays finite, and a non-finite one stays visible.
fn saturate(value: f32) -> f16 {
    if value.is_finite() { f16::from_f32(value.clamp(-65504.0, 65504.0)) } else { f16::NAN }
}

pub fn attend(q: &[f32], attention: &Attention, cache: &Cache, batch: &Batch) -> Vec<f32> {
    let (kv_heads, group_width) = (attention.kv_heads as usize, (attention.group() * attention.head_size) as usize);
    let mut out = vec![0.0; q.len()];
    for_each_chunk(&mut out, group_width, |task, out| {
        let (row, q) = (&batch.rows[task / kv_heads], &q[task * group_width..][..group_width]);
        attend_group(q, attention, cache, (batch.sequence_of(row), row, task % kv_heads), out);
    });
    out
}

vectorized! {
    /// The query heads of one row that share a key head.
    fn attend_group(q: &[f32], attention: &Attention, cache: &Cache, at: (&SequenceView, &Row, usize), out: &mut [f32]) {
        let (sequence, row, kv_head) = at;
        let (size, keys) = (attention.head_size as usize, row.index as usize + 1);
        let mut cached = vec![0.0; size];
        let mut scores = vec![0.0; attention.group() as usize * keys];
        for key in 0..keys {
            cache.read(sequence, key as u32, kv_head * size, &mut cached);
            for (head, q) in q.chunks_exact(size).enumerate() {
                scores[head * keys + key] = attention.scale * dot::<FMA>(q, &cached);
            }
        }
        scores.chunks_exact_mut(keys).for_each(softmax);
        for key in 0..keys {
            cache.read(sequence, key as u32, cache.width + kv_head * size, &mut cached);
            for (head, out) in out.chunks_exact_mut(size).enumerate() {
                let share = scores[head * keys + key];
                for (sum, value) in out.iter_mut().zip(&cached) {
                    *sum = mul_add::<FMA>(share, *value, *sum);
                }
            }
        }
    }
}

fn softmax(scores: &mut [f32]) {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - highest).exp());
    let sum: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}
