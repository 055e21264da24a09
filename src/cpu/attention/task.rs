//! Some queries against some entries, a block of entries at a time, with a running softmax.
//!
//! The two ways to do that add the same terms in the same order.

use crate::cpu::cache::Pages;
use crate::cpu::exponentials::weigh;
use crate::cpu::loops::scale_and_add;
use crate::cpu::math::{PHASES, TILE_ROWS, add_to_tile, dot, exp, fill_panel_lane, tile_of_dots};
use crate::cpu::simd::{Aligned, Simd, vectorized};
use crate::format::blocks::UNIT;
use crate::graph::{Attention, Cache, SequenceView};
use bytemuck::{Zeroable, cast_slice_mut};
use std::ops::Range;

/// The decoded keys and values of so many entries stay near the processor.
const BLOCK_ENTRIES: usize = 32;
/// Each split of this many has a softmax of its own, and those are merged in order.
pub const SPLIT_ENTRIES: u32 = 512;

pub struct Entry<'a> {
    pub pages: &'a Pages,
    pub index: u32,
    /// It decides the entry's block and split, and is the same in every run.
    pub place: u32,
    /// The rows of its run that attend to it.
    pub readers: Range<u32>,
}

/// The blocks or splits of `size` places.
pub fn groups<'a, 'b>(entries: &'a [Entry<'b>], size: u32) -> impl Iterator<Item = &'a [Entry<'b>]> {
    entries.chunk_by(move |a, b| a.place / size == b.place / size)
}

/// Its queries are those of some heads in each of some rows, and share a key head.
#[derive(Clone)]
pub struct Task<'a> {
    pub sequence: &'a SequenceView,
    pub entries: &'a [Entry<'a>],
    pub rows: Range<usize>,
    pub heads: Range<usize>,
    pub kv_head: u32,
    /// Of the whole op.
    pub q: &'a [f32],
    /// The place of its first row in the sequence.
    pub first_index: u32,
    pub biases: &'a [f32],
    pub attention: &'a Attention,
    pub cache: Cache,
}

/// For each query: its highest score, the total of its weights relative to that, and its weighted sum of values.
#[derive(Default)]
pub struct Partial {
    pub highest: Vec<f32>,
    pub totals: Vec<f32>,
    pub sums: Vec<f32>,
}

impl Partial {
    /// Takes in the split that comes next. `size` is that of a query's sum.
    pub fn merge(&mut self, next: &Self, size: usize) {
        for (query, (sums, others)) in self.sums.chunks_exact_mut(size).zip(next.sums.chunks_exact(size)).enumerate() {
            let highest = self.highest[query].max(next.highest[query]);
            let [own, other] = [self.highest[query], next.highest[query]].map(|part| (part - highest).exp());
            self.highest[query] = highest;
            self.totals[query] = own * self.totals[query] + other * next.totals[query];
            sums.iter_mut().zip(others).for_each(|(sum, added)| *sum = own * *sum + other * added);
        }
    }
}

impl Task<'_> {
    pub fn run(&self) -> Partial {
        let mut splits = groups(self.entries, SPLIT_ENTRIES).map(|entries| attend(&Task { entries, ..self.clone() }));
        let mut whole = splits.next().unwrap_or_default();
        splits.for_each(|split| whole.merge(&split, self.cache.value_size() as usize));
        whole
    }

    /// Each block, with where it starts among the entries.
    fn blocks(&self) -> impl Iterator<Item = (usize, &[Entry<'_>])> {
        groups(self.entries, BLOCK_ENTRIES as u32).scan(0, |end, block| {
            *end += block.len();
            Some((*end - block.len(), block))
        })
    }

    /// The number of each query among those of the op.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.rows
            .clone()
            .flat_map(move |row| self.heads.clone().map(move |head| row * self.attention.heads as usize + head))
    }

    fn query(&self, place: usize) -> &[f32] {
        let size = self.cache.key_size as usize;
        &self.q[place * size..][..size]
    }

    fn adjusts_scores(&self) -> bool {
        self.attention.cap.is_some() || self.attention.bias.is_some()
    }

    /// The score of one of its queries, after the cap and the bias.
    #[inline(always)]
    fn adjusted(&self, score: f32, query: usize, entry: &Entry) -> f32 {
        let capped = self.attention.cap.map_or(score, |cap| cap * (score / cap).tanh());
        let Some(bias) = self.attention.bias else { return capped };
        let row = i64::from(self.first_index) + (query / self.heads.len()) as i64;
        let head = self.heads.start + query % self.heads.len();
        let most = i64::from(bias.max_distance);
        let column = (i64::from(entry.index) - row).clamp(-most, most) + most;
        capped + self.biases[head * bias.head_values() as usize + column as usize]
    }

    /// The queries that attend to the entry.
    #[inline(always)]
    fn readers(&self, entry: &Entry) -> Range<usize> {
        entry.readers.start as usize * self.heads.len()..entry.readers.end as usize * self.heads.len()
    }
}

/// Decoded keys and values, in rows of whole units.
struct Block {
    stride: usize,
    keys: Vec<f32>,
    /// Empty where each key starts with its value.
    values: Vec<f32>,
}

impl Block {
    fn new(task: &Task) -> Self {
        let stride = (task.cache.key_size as usize).next_multiple_of(UNIT);
        let values =
            if task.entries.iter().all(|entry| entry.pages.shares_values()) { 0 } else { BLOCK_ENTRIES * stride };
        Self { stride, keys: vec![0.0; BLOCK_ENTRIES * stride], values: vec![0.0; values] }
    }

    #[inline(always)]
    fn values(&self) -> &[f32] {
        if self.values.is_empty() { &self.keys } else { &self.values }
    }
}

vectorized! {
    /// Decodes the entries from `first` on. Those of the next block are on their way from memory meanwhile.
    fn read_block(task: &Task, first: usize, count: usize, block: &mut Block) {
        let size = task.cache.key_size as usize;
        for (at, entry) in task.entries[first..].iter().take(count).enumerate() {
            if let Some(later) = task.entries.get(first + at + BLOCK_ENTRIES) {
                for stored in later.pages.head(task.sequence, later.index, task.kv_head) {
                    stored.chunks(64).for_each(|line| S::prefetch(line.as_ptr()));
                }
            }
            let [key, value] = entry.pages.head(task.sequence, entry.index, task.kv_head);
            entry.pages.decode(key, &mut block.keys[at * block.stride..][..size]);
            if !block.values.is_empty() {
                entry.pages.decode(value, &mut block.values[at * block.stride..][..size]);
            }
        }
    }
}

vectorized! {
    fn attend(task: &Task) -> Partial {
        let queries = task.rows.len() * task.heads.len();
        let mut partial = Partial {
            highest: vec![f32::MIN; queries.next_multiple_of(S::LANES)],
            totals: vec![0.0; queries.next_multiple_of(S::LANES)],
            sums: vec![0.0; queries * task.cache.value_size() as usize],
        };
        match 2 * queries >= S::LANES {
            true => attend_in_panels::<S>(task, &mut partial),
            false => attend_one_by_one::<S>(task, &mut partial),
        }
        partial
    }
}

/// Vectors run along a query's channels.
#[inline(always)]
fn attend_one_by_one<S: Simd>(task: &Task, partial: &mut Partial) {
    let size = task.cache.value_size() as usize;
    let scaled = |place| Vec::from_iter(task.query(place).iter().map(|value| task.attention.scale * value));
    let queries = Vec::from_iter(task.places().map(scaled));
    let mut block = Block::new(task);
    for (first, entries) in task.blocks() {
        read_block(task, first, entries.len(), &mut block);
        for (at, (q, sums)) in queries.iter().zip(partial.sums.chunks_exact_mut(size)).enumerate() {
            let mut weights = [f32::NEG_INFINITY; BLOCK_ENTRIES];
            let mut highest = partial.highest[at];
            for ((score, entry), key) in weights.iter_mut().zip(entries).zip(block.keys.chunks_exact(block.stride)) {
                if task.readers(entry).contains(&at) {
                    *score = task.adjusted(dot::<S>(q, &key[..q.len()]), at, entry);
                    highest = if *score > highest { *score } else { highest };
                }
            }
            for score in &mut weights {
                *score = exp::<S>(*score - highest);
            }
            let kept = exp::<S>(partial.highest[at] - highest);
            partial.highest[at] = highest;
            partial.totals[at] = kept * partial.totals[at] + weights.iter().fold(0.0, |total, weight| total + weight);
            for (unit, sums) in sums.chunks_mut(UNIT).enumerate() {
                let mut own = [0.0; UNIT];
                own[..sums.len()].copy_from_slice(sums);
                // A copy that is only ever used whole can stay in registers.
                let mut own = { own };
                scale_and_add::<S>(&mut own, kept, 0.0, &[0.0; UNIT]);
                for (weight, value) in weights[..entries.len()].iter().zip(block.values().chunks_exact(block.stride)) {
                    scale_and_add::<S>(&mut own, 1.0, *weight, &value.as_chunks::<UNIT>().0[unit]);
                }
                sums.copy_from_slice(&{ own }[..sums.len()]);
            }
        }
    }
}

/// Each query has a lane of a panel, so both products are tiles, and the softmax needs no sum across lanes.
#[inline(always)]
fn attend_in_panels<S: Simd>(task: &Task, partial: &mut Partial) {
    let key_size = (task.cache.key_size as usize).next_multiple_of(PHASES);
    let value_size = task.cache.value_size() as usize;
    let channels = value_size.next_multiple_of(TILE_ROWS);
    let mut q = Aligned::new(partial.highest.len() * key_size);
    for (at, place) in task.places().enumerate() {
        let panel = &mut q.view_mut()[at / S::LANES * S::LANES * key_size..][..S::LANES * key_size];
        fill_panel_lane::<S>(panel, at % S::LANES, task.query(place), task.attention.scale);
    }
    let mut sums = Aligned::new(partial.highest.len() * channels);
    let mut weights = [S::Floats::zeroed(); BLOCK_ENTRIES];
    let mut block = Block::new(task);
    for (first, entries) in task.blocks() {
        read_block(task, first, entries.len(), &mut block);
        let panels =
            q.view::<S::Floats>().chunks_exact(key_size).zip(sums.view_mut::<S::Floats>().chunks_exact_mut(channels));
        for (first, (q, sums)) in (0..).step_by(S::LANES).zip(panels) {
            let keys = block.keys.chunks_exact(TILE_ROWS * block.stride).take(entries.len().div_ceil(TILE_ROWS));
            for (scores, keys) in weights.as_chunks_mut().0.iter_mut().zip(keys) {
                *scores = tile_of_dots::<S>(keys, block.stride, q);
            }
            let weights = &mut weights[..entries.len()];
            if task.adjusts_scores() {
                for (entry, scores) in entries.iter().zip(cast_slice_mut::<_, f32>(weights).chunks_exact_mut(S::LANES))
                {
                    (first..).zip(scores).for_each(|(query, score)| *score = task.adjusted(*score, query, entry));
                }
            }
            hide_unread::<S>(task, entries, first, cast_slice_mut(weights));
            let kept = to_weights::<S>(weights, &mut partial.highest[first..], &mut partial.totals[first..]);
            for (tile, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                for sum in sums.iter_mut() {
                    *sum = S::mul(*sum, kept);
                }
                let values = &block.values().as_chunks().0[tile..];
                add_to_tile::<S>(
                    sums,
                    #[inline(always)]
                    |entry| values[entry * (block.stride / TILE_ROWS)],
                    weights,
                );
            }
        }
    }
    for (at, out) in partial.sums.chunks_exact_mut(value_size).enumerate() {
        let vectors = sums.view::<f32>()[at / S::LANES * S::LANES * channels..].chunks_exact(S::LANES);
        out.iter_mut().zip(vectors).for_each(|(out, lanes)| *out = lanes[at % S::LANES]);
    }
}

/// `first` is the query in the first lane.
#[inline(always)]
fn hide_unread<S: Simd>(task: &Task, entries: &[Entry], first: usize, scores: &mut [f32]) {
    for (entry, scores) in entries.iter().zip(scores.chunks_exact_mut(S::LANES)) {
        let readers = task.readers(entry);
        if readers.start > first || readers.end < first + S::LANES {
            let unread = (first..).zip(scores).filter(|(query, _)| !readers.contains(query));
            unread.for_each(|(_, score)| *score = f32::NEG_INFINITY);
        }
    }
}

/// Turns a block's scores into weights. It gives the factor by which the earlier ones shrink.
#[inline(always)]
fn to_weights<S: Simd>(scores: &mut [S::Floats], highest: &mut [f32], totals: &mut [f32]) -> S::Floats {
    let scores: &mut [f32] = cast_slice_mut(scores);
    let mut vectors = [S::Floats::zeroed(); 3];
    let (new_highest, rest) = cast_slice_mut::<_, f32>(&mut vectors).split_at_mut(S::LANES);
    let (added, kept) = rest.split_at_mut(S::LANES);
    new_highest.copy_from_slice(&highest[..S::LANES]);
    weigh::<S>(scores, new_highest, added);
    for (lane, (highest, total)) in highest[..S::LANES].iter_mut().zip(&mut totals[..S::LANES]).enumerate() {
        kept[lane] = exp::<S>(*highest - new_highest[lane]);
        *highest = new_highest[lane];
        *total = kept[lane] * *total + added[lane];
    }
    vectors[2]
}
