//! A layer's keys and values.

use crate::error::{Result, error};
use crate::format::{DType, blocks, random_values};
use crate::graph::{Batch, KvType, NO_PAGE, PAGE_ROWS, Pool, SequenceView};
use crate::random::Random;

/// One layer's page pool, which grows as pages are used. A row holds all its keys, then all its values.
pub struct Cache {
    kv: KvType,
    dtype: DType,
    pub width: usize,
    pub pool: Pool,
    bytes: Vec<u8>,
}

impl Cache {
    pub fn new(width: usize, pool: Pool, kv: KvType) -> Self {
        Self { kv, pool, dtype: kv.dtype(), width, bytes: Vec::new() }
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
        let pages = batch.sequences.iter().flat_map(|sequence| sequence.table(self.pool));
        self.grow(pages.filter(|&&page| page != NO_PAGE).max().map_or(0, |page| page + 1))
    }

    pub fn fill(&mut self, pages: u32) -> Result<()> {
        self.grow(pages)?;
        let page = random_values(self.dtype, self.page_values(), 1.0, &mut Random::new(0));
        self.bytes.chunks_exact_mut(page.len()).for_each(|target| target.copy_from_slice(&page));
        Ok(())
    }

    pub fn store(&mut self, k: &[f32], v: &[f32], batch: &Batch) {
        let (size, row_bytes) = (self.dtype.block_bytes(), self.dtype.bytes(2 * self.width));
        for ((k, v), row) in k.chunks_exact(self.width).zip(v.chunks_exact(self.width)).zip(&batch.rows) {
            let start = batch.sequence_of(row).pool_row(self.pool, row.index) * row_bytes;
            for (&value, target) in k.iter().chain(v).zip(self.bytes[start..].chunks_exact_mut(size)) {
                self.kv.store(value, target);
            }
        }
    }

    /// Appends the first `rows` rows of these pages.
    pub fn export(&self, pages: &[u32], rows: usize, out: &mut Vec<u8>) {
        let (page_bytes, end) = (self.dtype.bytes(self.page_values()), out.len() + self.bytes_of(rows));
        for &page in pages {
            out.extend_from_slice(&self.bytes[page as usize * page_bytes..][..page_bytes.min(end - out.len())]);
        }
    }

    pub fn import(&mut self, pages: &[u32], rows: &[u8]) -> Result<()> {
        let page_bytes = self.dtype.bytes(self.page_values());
        for (&page, bytes) in pages.iter().zip(rows.chunks(page_bytes)) {
            self.grow(page + 1)?;
            self.bytes[page as usize * page_bytes..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }

    pub fn bytes_of(&self, rows: usize) -> usize {
        self.dtype.bytes(rows * 2 * self.width)
    }

    #[inline(always)]
    pub fn read(&self, sequence: &SequenceView, index: u32, column: usize, out: &mut [f32]) {
        let start = self.dtype.bytes(sequence.pool_row(self.pool, index) * 2 * self.width + column);
        blocks::decode(self.dtype, &self.bytes[start..][..self.dtype.bytes(out.len())], out);
    }
}
