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
    entry_bytes: usize,
    bytes: Vec<u8>,
}

impl Pages {
    pub fn new(cache: Cache, kv: KvType) -> Self {
        Self { cache, kv, entry_bytes: kv.dtype().bytes(cache.entry_values()), bytes: Vec::new() }
    }

    fn page_bytes(&self) -> usize {
        self.cache.page_entries() as usize * self.entry_bytes
    }

    fn grow(&mut self, pages: u32) -> Result<()> {
        let size = (pages as usize).saturating_mul(self.page_bytes()).max(self.bytes.len());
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

    /// The byte at which this value of an entry starts.
    #[inline(always)]
    fn start(&self, sequence: &SequenceView, entry: u32, column: u32) -> usize {
        let last_row = (entry + 1) * self.cache.stride - 1;
        let page = sequence.table(self.cache.reach.pool())[(last_row / PAGE_ROWS) as usize] as usize;
        let within = (last_row % PAGE_ROWS / self.cache.stride) as usize;
        page * self.page_bytes() + within * self.entry_bytes + self.kv.dtype().bytes(column as usize)
    }

    pub fn store(&mut self, part: Heads<&[f32]>, batch: &Batch) {
        let Cache { heads, key_size, stride, .. } = self.cache;
        for (half, stored) in (0..).zip([part.k, part.v].into_iter().flatten()) {
            let rows = stored.chunks_exact((heads * part.size) as usize).zip(&batch.rows);
            for (values, row) in rows.filter(|(_, row)| (row.index + 1).is_multiple_of(stride)) {
                for (head, values) in (half * heads..).zip(values.chunks_exact(part.size as usize)) {
                    let start = self.start(batch.sequence_of(row), row.index / stride, head * key_size + part.channel);
                    self.kv.store(values, &mut self.bytes[start..]);
                }
            }
        }
    }

    /// Fills `out`, which is as long as a key.
    #[inline(always)]
    pub fn read_key(&self, sequence: &SequenceView, entry: u32, head: u32, out: &mut [f32]) {
        self.read(sequence, entry, head * self.cache.key_size, out);
    }

    /// Fills `out`, which is as long as a key and then starts with the value.
    #[inline(always)]
    pub fn read_value(&self, sequence: &SequenceView, entry: u32, head: u32, out: &mut [f32]) {
        let key_heads = if self.shares_values() { 0 } else { self.cache.heads };
        self.read(sequence, entry, (key_heads + head) * self.cache.key_size, out);
    }

    /// Whether a key starts with its value.
    pub fn shares_values(&self) -> bool {
        self.cache.values != Values::Own
    }

    #[inline(always)]
    fn read(&self, sequence: &SequenceView, entry: u32, column: u32, out: &mut [f32]) {
        let start = self.start(sequence, entry, column);
        let dtype = self.kv.dtype();
        let bytes = &self.bytes[start..][..dtype.bytes(out.len())];
        // A key is short, so the usual type is spared a call.
        if dtype == DType::F16 { blocks::decode(DType::F16, bytes, out) } else { decode(dtype, bytes, out) }
    }

    /// Appends the entries of the first `rows` rows of these pages.
    pub fn export(&self, pages: &[u32], rows: usize, out: &mut Vec<u8>) {
        for (&page, entries) in pages.iter().zip(self.cache.filled(rows)) {
            out.extend_from_slice(&self.bytes[page as usize * self.page_bytes()..][..entries * self.entry_bytes]);
        }
    }

    /// Takes them from the start of `bytes`.
    pub fn import(&mut self, pages: &[u32], rows: usize, bytes: &mut &[u8]) -> Result<()> {
        for (&page, entries) in pages.iter().zip(self.cache.filled(rows)) {
            self.grow(page + 1)?;
            let start = page as usize * self.page_bytes();
            if let Some(stored) = bytes.split_off(..entries * self.entry_bytes) {
                self.bytes[start..][..stored.len()].copy_from_slice(stored);
            }
        }
        Ok(())
    }

    pub fn copy(&mut self, from: u32, to: u32) -> Result<()> {
        let size = self.page_bytes();
        self.grow(from.max(to) + 1)?;
        self.bytes.copy_within(from as usize * size..(from as usize + 1) * size, to as usize * size);
        Ok(())
    }
}
