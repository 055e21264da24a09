//! The page pools and state slots of the CPU backend. Both take memory only as they are used.

use super::cache::Cache;
use crate::error::{Result, error};
use crate::graph::{Batch, Carry, PAGE_ROWS, Pool, State, StateConfig, StateId};
use std::ops::Range;

pub struct States {
    /// By state. Those that live in slots have a pool of no width.
    caches: Vec<Cache>,
    /// By state, its values within a slot.
    pieces: Vec<Range<usize>>,
    slots: Vec<Vec<f32>>,
    config: StateConfig,
}

/// One state's part of every slot.
pub struct Piece<'a> {
    slots: &'a mut [Vec<f32>],
    range: Range<usize>,
}

impl Piece<'_> {
    pub fn before(&self, carry: Carry) -> Vec<f32> {
        let stored = carry.from.map(|slot| self.slots[slot as usize][self.range.clone()].to_vec());
        stored.unwrap_or_else(|| vec![0.0; self.range.len()])
    }

    pub fn after(&mut self, carry: Carry) -> &mut [f32] {
        &mut self.slots[carry.to as usize][self.range.clone()]
    }
}

impl States {
    pub fn new(states: &[State], config: StateConfig) -> Self {
        let mut end = 0;
        let piece = |state: &State| {
            end += state.slot_values();
            end - state.slot_values()..end
        };
        Self {
            caches: states
                .iter()
                .map(|state| Cache::new(state.row_values() / 2, state.pool().unwrap_or(Pool::Full), config.kv))
                .collect(),
            pieces: states.iter().map(piece).collect(),
            slots: vec![Vec::new(); config.state_slots.max(1) as usize],
            config,
        }
    }

    fn pools(&mut self) -> impl Iterator<Item = &mut Cache> {
        self.caches.iter_mut().filter(|cache| cache.width > 0)
    }

    fn pool(&mut self, pool: Pool) -> impl Iterator<Item = &mut Cache> {
        self.pools().filter(move |cache| cache.pool == pool)
    }

    fn slot(&mut self, slot: u32) -> Result<&mut [f32]> {
        let (values, length) = (&mut self.slots[slot as usize], self.pieces.last().map_or(0, |piece| piece.end));
        let reserved = values.try_reserve_exact(length - values.len());
        reserved.map_err(|_| error!(OutOfMemory, "no memory for {length} values of recurrent state"))?;
        values.resize(length, 0.0);
        Ok(values)
    }

    pub(super) fn reserve(&mut self, batch: &Batch) -> Result<()> {
        self.pools().try_for_each(|cache| cache.reserve(batch))?;
        batch.sequences.iter().try_for_each(|sequence| self.slot(sequence.carry.to).map(drop))
    }

    pub(super) fn cache(&mut self, state: StateId) -> &mut Cache {
        &mut self.caches[state.0]
    }

    pub(super) fn piece(&mut self, state: StateId) -> Piece<'_> {
        Piece { slots: &mut self.slots, range: self.pieces[state.0].clone() }
    }

    pub fn fill_caches(&mut self, pages: u32) -> Result<()> {
        let config = self.config;
        self.pools().try_for_each(|cache| cache.fill(pages.min(config.pages_of(cache.pool))))
    }

    pub fn read_slot(&mut self, slot: u32) -> Result<Vec<f32>> {
        Ok(self.slot(slot)?.to_vec())
    }

    pub fn write_slot(&mut self, slot: u32, values: &[f32]) -> Result<()> {
        self.slot(slot).map(|target| target.copy_from_slice(values))
    }

    pub fn read_rows(&mut self, pool: Pool, pages: &[u32], rows: usize, out: &mut Vec<u8>) {
        self.pool(pool).for_each(|cache| cache.export(pages, rows, out));
    }

    pub fn write_rows(&mut self, pool: Pool, pages: &[u32], rows: usize, mut bytes: &[u8]) -> Result<()> {
        self.pool(pool).try_for_each(|cache| {
            let own;
            (own, bytes) = bytes.split_at(cache.bytes_of(rows));
            cache.import(pages, own)
        })
    }

    pub fn copy_page(&mut self, pool: Pool, from: u32, to: u32) -> Result<()> {
        let mut page = Vec::new();
        self.read_rows(pool, &[from], PAGE_ROWS as usize, &mut page);
        self.write_rows(pool, &[to], PAGE_ROWS as usize, &page)
    }
}
