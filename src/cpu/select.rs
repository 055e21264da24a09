//! The indexer, which chooses the entries that sparse attention reads.

use super::cache::Pages;
use super::math::dot;
use super::simd::vectorized;
use crate::graph::{Batch, SequenceView};
use crate::platform::for_each_chunk;

/// The indices of the `count` highest scores, from the highest on. Of equal ones the earlier wins.
pub fn top_k(scores: &[f32], count: usize) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..scores.len());
    // Adding zero makes -0 equal to 0.
    indices.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
    indices.truncate(count);
    indices
}

/// The flags of each row, as many as the longest has entries.
pub fn select(q: &[f32], weights: Option<&[f32]>, keep: u32, pages: &Pages, batch: &Batch) -> Vec<f32> {
    let stride = pages.cache.stride;
    let width = q.len() / batch.rows.len();
    let heads = width / pages.cache.key_size as usize;
    let max_entries = (batch.depth() / stride).max(1) as usize;
    let ones = vec![1.0; heads];
    let mut flags = vec![0.0; batch.rows.len() * max_entries];
    for_each_chunk(&mut flags, max_entries, |at, flags| {
        let row = &batch.rows[at];
        let weights = weights.map_or(&ones[..], |weights| &weights[at * heads..][..heads]);
        let mut scores = vec![0.0; ((row.index + 1) / stride) as usize];
        score(&q[at * width..][..width], weights, pages, batch.sequence_of(row), &mut scores);
        for entry in top_k(&scores, keep as usize) {
            flags[entry] = 1.0;
        }
    });
    flags
}

vectorized! {
    fn score(q: &[f32], weights: &[f32], pages: &Pages, sequence: &SequenceView, scores: &mut [f32]) {
        let mut key = vec![0.0; pages.cache.key_size as usize];
        for (entry, score) in (0..).zip(scores) {
            pages.decode(pages.head(sequence, entry, 0)[0], &mut key);
            for (q, weight) in q.chunks_exact(key.len()).zip(weights) {
                *score += weight * dot::<S>(q, &key).max(0.0);
            }
        }
    }
}
