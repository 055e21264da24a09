//! A layer's keys and values.

use super::weights::decode;
use crate::error::{Result, error};
use crate::format::{DType, blocks, random_values};
use crate::graph::{Batch, Cache, Heads, KvType, NO_PAGE, PAGE_ROWS, SequenceView, Values};
use crate::random::Random;

/// One cache's page pool, which grows as pages are used. An entry holds all its keys, then all its values.
pub struct Pages {
    pub cache: Cache,
    kv: KvType,
    head_bytes: usize,
    entry_bytes: usize,
    page_bytes: usize,
    bytes: Vec<u8>,
}

impl Pages {
    pub fn new(cache: Cache, kv: KvType) -> Self {
        let entry_bytes = kv.dtype().bytes(cache.entry_values());
        let head_bytes = kv.dtype().bytes(cache.key_size as usize);
        Self {
            cache,
            kv,
            head_bytes,
            entry_bytes,
            page_bytes: cache.page_entries() as usize * entry_bytes,
            bytes: Vec::new(),
        }
    }

    fn grow(&mut self, pages: u32) -> Result<()> {
        let size = (pages as usize).saturating_mul(self.page_bytes).max(self.bytes.len());
        let reserved = self.bytes.try_reserve(size - self.bytes.len());
        reserved.map_err(|_| error!(OutOfMemory, "no memory for {size} bytes of attention cache"))?;
        self.bytes.resize(size, 0);
        Ok(())
    }

    pub fn reserve(&mut self, batch: &Batch) -> Result<()> {
        let pages = batch.sequences.iter().flat_map(|sequence| sequence.table(self.cache.reach.pool()));
        self.grow(pages.filter(|&&page| page != NO_PAGE).max().map_or(0, |page| page + 1))
    }

    pub fn fill(&mut self, pages: u32) -> Result<()> {
        self.grow(pages)?;
        let values = self.cache.page_entries() as usize * self.cache.entry_values();
        let page = random_values(self.kv.dtype(), values, 1.0, &mut Random::new(0));
        self.bytes.chunks_exact_mut(page.len()).for_each(|target| target.copy_from_slice(&page));
        Ok(())
    }

    /// The byte at which an entry starts.
    #[inline(always)]
    fn start(&self, sequence: &SequenceView, entry: u32) -> usize {
        let last_row = (entry + 1) * self.cache.stride - 1;
        let page = sequence.table(self.cache.reach.pool())[(last_row / PAGE_ROWS) as usize] as usize;
        let within = (last_row % PAGE_ROWS / self.cache.stride) as usize;
        page * self.page_bytes + within * self.entry_bytes
    }

    pub fn store(&mut self, part: Heads<&[f32]>, batch: &Batch) {
        let Cache { heads, key_size, stride, .. } = self.cache;
        for (half, stored) in (0..).zip([part.k, part.v].into_iter().flatten()) {
            let rows = stored.chunks_exact((heads * part.size) as usize).zip(&batch.rows);
            for (values, row) in rows.filter(|(_, row)| (row.index + 1).is_multiple_of(stride)) {
                for (head, values) in (half * heads..).zip(values.chunks_exact(part.size as usize)) {
                    let column = (head * key_size + part.channel) as usize;
                    let start = self.start(batch.sequence_of(row), row.index / stride) + self.kv.dtype().bytes(column);
                    self.kv.store(values, &mut self.bytes[start..]);
                }
            }
        }
    }

    /// A head's key and its value, as stored. Both are as long as a key, and the second starts with the value.
    #[inline(always)]
    pub fn head(&self, sequence: &SequenceView, entry: u32, head: u32) -> [&[u8]; 2] {
        let key = self.start(sequence, entry) + head as usize * self.head_bytes;
        let value = key + if self.shares_values() { 0 } else { self.cache.heads as usize * self.head_bytes };
        [&self.bytes[key..][..self.head_bytes], &self.bytes[value..][..self.head_bytes]]
    }

    /// Whether a key starts with its value.
    #[inline(always)]
    pub fn shares_values(&self) -> bool {
        self.cache.values != Values::Own
    }

    /// `stored` is a key or a value.
    #[inline(always)]
    pub fn decode(&self, stored: &[u8], out: &mut [f32]) {
        // It is short, so the usual type is spared a call.
        match self.kv {
            KvType::F16 => blocks::decode(DType::F16, stored, out),
            _ => decode(self.kv.dtype(), stored, out),
        }
    }

    /// Appends the entries of the first `rows` rows of these pages.
    pub fn export(&self, pages: &[u32], rows: usize, out: &mut Vec<u8>) {
        for (&page, entries) in pages.iter().zip(self.cache.filled(rows)) {
            out.extend_from_slice(&self.bytes[page as usize * self.page_bytes..][..entries * self.entry_bytes]);
        }
    }

    /// Takes them from the start of `bytes`.
    pub fn import(&mut self, pages: &[u32], rows: usize, bytes: &mut &[u8]) -> Result<()> {
        for (&page, entries) in pages.iter().zip(self.cache.filled(rows)) {
            self.grow(page + 1)?;
            let start = page as usize * self.page_bytes;
            if let Some(stored) = bytes.split_off(..entries * self.entry_bytes) {
                self.bytes[start..][..stored.len()].copy_from_slice(stored);
            }
        }
        Ok(())
    }

    pub fn copy(&mut self, from: u32, to: u32) -> Result<()> {
        let size = self.page_bytes;
        self.grow(from.max(to) + 1)?;
        self.bytes.copy_within(from as usize * size..(from as usize + 1) * size, to as usize * size);
        Ok(())
    }
}
