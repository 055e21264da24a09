//! A row of activations in 8 bits, with a scale for each unit.

use crate::cpu::loops::round_unit;
use crate::cpu::simd::vectorized;
use crate::format::blocks::UNIT;

/// The lists end in zeros, up to a multiple of four units.
pub struct RoundedRow {
    /// From -127 to 127.
    pub codes: Vec<[i8; UNIT]>,
    pub scales: Vec<f32>,
    /// The sums of the rounded values, negated, which the weights' offsets multiply: of each first half of a unit, and
    /// of each second half.
    pub half_sums: [Vec<f32>; 2],
    /// The same for each whole unit.
    pub sums: Vec<f32>,
}

impl RoundedRow {
    pub fn zeros(columns: usize) -> Self {
        let units = (columns / UNIT).next_multiple_of(4);
        let zeros = || vec![0.0; units];
        Self { codes: vec![[0; UNIT]; units], scales: zeros(), half_sums: [zeros(), zeros()], sums: zeros() }
    }

    pub fn new(x: &[f32]) -> Self {
        let mut row = Self::zeros(x.len());
        row.set(x);
        row
    }

    /// Takes another row of the same length.
    pub fn set(&mut self, x: &[f32]) {
        round(x.as_chunks().0, self);
    }
}

vectorized! {
    fn round(x: &[[f32; UNIT]], row: &mut RoundedRow) {
        for (at, values) in x.iter().enumerate() {
            let (largest, half_sums) = round_unit(values, &mut row.codes[at]);
            let scale = largest / 127.0;
            row.half_sums[0][at] = -scale * half_sums[0] as f32;
            row.half_sums[1][at] = -scale * half_sums[1] as f32;
            row.scales[at] = scale;
            row.sums[at] = row.half_sums[0][at] + row.half_sums[1][at];
        }
    }
}
