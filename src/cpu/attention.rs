//! Causal attention over a paged cache.

use super::cache::Cache;
use super::loops::blend;
use super::simd::{dot, vectorized};
use crate::graph::{Attention, Batch, Row, SequenceView};
use crate::platform::for_each_chunk;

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
