//! Rotary position embedding. Angles are computed in f64, so that far positions lose nothing.

use super::weights::Weights;
use crate::graph::{Batch, Pairing, Rope, Shape, WeightId};
use crate::platform::for_each_chunk;

pub fn rope(x: &[f32], rope: &Rope, batch: &Batch, shape: Shape, weights: &Weights) -> Vec<f32> {
    let pairs = rope.pairs() as usize;
    let mut out = x.to_vec();
    let divided_by = |divisors: Option<WeightId>| {
        Vec::from_iter((0..pairs).map(|pair| rope.frequency(pair, divisors.map(|id| weights.vector(id)))))
    };
    let short = divided_by(rope.divisors);
    let long = rope.long.map(|long| divided_by(Some(long.divisors)));
    let rows = batch.rows_in(shape.space);
    for_each_chunk(&mut out, shape.width as usize, |at, values| {
        let row = &batch.rows[rows[at] as usize];
        let frequencies = long.as_ref().filter(|_| row.is_long).unwrap_or(&short);
        for (pair, frequency) in frequencies.iter().enumerate() {
            let position = row.position[usize::from(rope.axes[pair])].saturating_sub(rope.lag);
            let angle = f64::from(position) * frequency;
            let magnitude = rope.magnitude_at(position);
            let sin = magnitude * angle.sin() as f32;
            let cos = magnitude * angle.cos() as f32;
            let (a, b) = match rope.pairing {
                Pairing::Adjacent => (2 * pair, 2 * pair + 1),
                Pairing::Halves => (pair, pair + pairs),
            };
            for head in values.chunks_exact_mut(rope.head_size as usize) {
                let head = &mut head[rope.offset as usize..];
                let first = head[a];
                let second = head[b];
                head[a] = first * cos - second * sin;
                head[b] = first * sin + second * cos;
            }
        }
    });
    out
}
