//! Every sequence of a model, and which of them holds each page and state slot.
//!
//! A page or a slot is free when no sequence names it, so forks share both, and nothing can leak. When none is free,
//! the state that is cheapest to lose is evicted. The sequence that asks, and running ones, keep what they need.

mod pages;
mod prefixes;
pub mod raw;
mod ring;
pub mod saved;
pub mod sequence;
mod slots;

use crate::error::Result;
use crate::graph::{Carry, PAGE_ROWS, Pool, SequenceView, StateConfig, StateSize};
use sequence::{Checkpoint, SequenceState};
use std::ops::{Index, IndexMut};
use std::sync::{Arc, Weak};

/// Names one sequence of a [`Model`](crate::Model). Once every clone is dropped, and another sequence is selected,
/// its memory is free.
#[derive(Clone, Debug)]
pub struct Sequence(Arc<()>);

impl Sequence {
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What a state slot or a page of the ring is held for. The lowest is evicted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Free,
    Rewinding,
    /// The end of an idle sequence.
    End,
    NextStart,
    /// It is never evicted.
    Running,
}

struct Entry {
    handle: Weak<()>,
    state: SequenceState,
}

impl Entry {
    fn is(&self, sequence: &Sequence) -> bool {
        self.handle.as_ptr() == Arc::as_ptr(&sequence.0)
    }

    /// Whether it keeps what it needs to go on, while `asking` takes memory.
    fn is_protected(&self, asking: &Sequence) -> bool {
        self.state.is_running || self.is(asking)
    }
}

/// How much a step of whole texts can have at no great cost to other sequences.
pub struct Spare {
    pub pages: usize,
    pub texts: usize,
}

pub struct SequenceCache {
    /// The least recently used comes first.
    entries: Vec<Entry>,
    /// Names the LoRA adapter that is applied, or 0. State from another is given up when its sequence is next used.
    pub lora: u64,
    window: usize,
    pages: u32,
    ring_pages: u32,
    state_slots: u32,
}

impl SequenceCache {
    pub fn new(config: StateConfig, size: &StateSize) -> Self {
        let StateConfig { ring_pages, state_slots, .. } = config;
        let pages = if size.cached(Pool::Full, u32::MAX) == 0 { 0 } else { config.pages };
        Self { entries: Vec::new(), lora: 0, window: size.window as usize, pages, ring_pages, state_slots }
    }

    /// A sequence of these tokens, with no state yet.
    pub fn open(&mut self, tokens: Vec<u32>) -> Sequence {
        let is_recurrent = self.state_slots > 0;
        self.add(SequenceState { tokens, is_recurrent, window: self.window, lora: self.lora, ..Default::default() })
    }

    pub fn fork(&mut self, sequence: &Sequence) -> Sequence {
        self[sequence].drop_overrun();
        self.add(self[sequence].clone())
    }

    /// Every sequence keeps only its tokens.
    pub fn forget_state(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.state.cut(0));
    }

    pub fn contains(&self, sequence: &Sequence) -> bool {
        self.entries.iter().any(|entry| entry.is(sequence))
    }

    /// Whether going back may mean computing rows again, so that it pays to know where prompts will diverge.
    pub fn needs_checkpoints(&self) -> bool {
        self.state_slots > 0 || self.window > 0
    }

    /// Every token that some sequence holds.
    pub fn tokens(&mut self) -> impl Iterator<Item = u32> {
        self.forget_dropped();
        self.states().flat_map(|state| &state.tokens).copied()
    }

    /// What [`Self::lend`] may be asked for. The sequence must be empty.
    pub fn spare(&mut self, sequence: &Sequence) -> Spare {
        self.touch(sequence);
        let full = if self.pages == 0 { usize::MAX } else { self.free_pages(usize::MAX).len() };
        // Two slots are left to the checkpoints of other sequences.
        let texts = if self.state_slots == 0 { usize::MAX } else { self.evictable_slots(sequence).saturating_sub(2) };
        Spare { pages: full.min(self.spare_ring_pages(sequence)), texts }
    }

    /// Empties the sequence, and has it hold the state for one step of whole texts of these lengths.
    pub fn lend(&mut self, sequence: &Sequence, lengths: &[usize]) -> Result<Vec<SequenceView>> {
        self[sequence].rewind(0);
        let mut views = Vec::new();
        for (index, length) in lengths.iter().enumerate() {
            let first = self[sequence].pages.len();
            let first_in_ring = self[sequence].ring.len();
            let end = first.max(first_in_ring) * PAGE_ROWS as usize + length;
            self.reserve(sequence, end)?;
            self.reserve_ring(sequence, 0..end)?;
            let mut carry = Carry::default();
            if self.state_slots > 0 {
                carry.to = self.free_slot(sequence)?;
                self[sequence].checkpoints.push(Checkpoint { rows: index + 1, slot: carry.to, is_planned: false });
            }
            let SequenceState { pages, ring, .. } = &self[sequence];
            views.push(SequenceView {
                slot: 0,
                pages: pages[first..].into(),
                ring: ring[first_in_ring..].into(),
                carry,
            });
        }
        Ok(views)
    }

    /// If the sequence's next row would be written into a page that another shares: its place in the page table, and a
    /// free page to copy it to.
    pub fn page_to_copy(&mut self, sequence: &Sequence, pool: Pool) -> Result<Option<(usize, u32)>> {
        self.touch(sequence);
        let at = self[sequence].rows / PAGE_ROWS as usize;
        let copy = match pool {
            Pool::Full => self.full_page_to_copy(sequence, at)?,
            Pool::Ring => self.ring_page_to_copy(sequence, at)?,
        };
        Ok(copy.map(|page| (at, page)))
    }

    fn add(&mut self, state: SequenceState) -> Sequence {
        self.forget_dropped();
        let sequence = Sequence(Arc::default());
        // It has not been used yet, so the sequence that was used last stays the most recent.
        let place = self.entries.len().saturating_sub(1);
        self.entries.insert(place, Entry { handle: Arc::downgrade(&sequence.0), state });
        sequence
    }

    /// Makes it the most recently used, before it takes memory. Idle sequences give back what they hold past their ends.
    fn touch(&mut self, sequence: &Sequence) {
        self.forget_dropped();
        let place = self.place_of(sequence);
        self.entries[place].state.switch_lora(self.lora);
        self.entries[place..].rotate_left(1);
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_protected(sequence)) {
            entry.state.drop_overrun();
        }
    }

    fn place_of(&self, sequence: &Sequence) -> usize {
        self.entries.iter().rposition(|entry| entry.is(sequence)).expect("the sequence is one of this model's")
    }

    fn states(&self) -> impl Iterator<Item = &SequenceState> {
        self.entries.iter().map(|entry| &entry.state)
    }

    fn others(&self, sequence: &Sequence) -> impl Iterator<Item = &SequenceState> {
        self.entries.iter().filter(|entry| !entry.is(sequence)).map(|entry| &entry.state)
    }

    fn others_mut(&mut self, sequence: &Sequence) -> impl Iterator<Item = &mut SequenceState> {
        self.entries.iter_mut().filter(|entry| !entry.is(sequence)).map(|entry| &mut entry.state)
    }

    fn forget_dropped(&mut self) {
        self.entries.retain(|entry| entry.handle.strong_count() > 0);
    }
}

impl Index<&Sequence> for SequenceCache {
    type Output = SequenceState;

    fn index(&self, sequence: &Sequence) -> &SequenceState {
        &self.entries[self.place_of(sequence)].state
    }
}

impl IndexMut<&Sequence> for SequenceCache {
    /// It first gives up any state that was computed with another LoRA adapter.
    fn index_mut(&mut self, sequence: &Sequence) -> &mut SequenceState {
        let place = self.place_of(sequence);
        let state = &mut self.entries[place].state;
        state.switch_lora(self.lora);
        state
    }
}
