//! Attention over a paged cache.

use super::cache::Cache;
use super::loops::blend;
use super::simd::{dot, vectorized};
use crate::graph::{Attention, Batch, Reach, SequenceView, Space};
use crate::platform::for_each_chunk;
use std::ops::Range;

pub fn attend(q: &[f32], attention: &Attention, cache: &Cache, batch: &Batch, space: Space) -> Vec<f32> {
    let (rows, mut lengths) = (batch.rows_in(space), vec![0; batch.sequences.len()]);
    batch.rows.iter().for_each(|row| lengths[row.sequence] = row.index + 1);
    let (kv_heads, group_width) = (attention.kv_heads as usize, (attention.group() * attention.head_size) as usize);
    let mut out = vec![0.0; q.len()];
    for_each_chunk(&mut out, group_width, |task, out| {
        let (row, q) = (&batch.rows[rows[task / kv_heads] as usize], &q[task * group_width..][..group_width]);
        let keys = match attention.reach {
            Reach::Causal => 0..row.index + 1,
            Reach::Window(window) => (row.index + 1).saturating_sub(window)..row.index + 1,
            Reach::Whole => 0..lengths[row.sequence],
        };
        attend_group(q, attention, cache, (batch.sequence_of(row), keys, task % kv_heads), out);
    });
    out
}

vectorized! {
    /// The query heads of one row that share a key head.
    fn attend_group(q: &[f32], attention: &Attention, cache: &Cache, at: (&SequenceView, Range<u32>, usize), out: &mut [f32]) {
        let (sequence, places, kv_head) = at;
        let (size, keys) = (attention.head_size as usize, places.len());
        let mut cached = vec![0.0; size];
        let mut scores = vec![0.0; attention.group() as usize * keys];
        for key in 0..keys {
            cache.read(sequence, places.start + key as u32, kv_head * size, &mut cached);
            for (head, q) in q.chunks_exact(size).enumerate() {
                scores[head * keys + key] = attention.scale * dot::<FMA>(q, &cached);
            }
        }
        scores.chunks_exact_mut(keys).for_each(softmax);
        for key in 0..keys {
            cache.read(sequence, places.start + key as u32, cache.width + kv_head * size, &mut cached);
            for (head, out) in out.chunks_exact_mut(size).enumerate() {
                blend::<FMA>(out, 1.0, scores[head * keys + key], &cached);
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
