//! A row of activations in 8 bits, with a scale for each unit.

use crate::cpu::math::ROUNDER;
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
    pub fn new(x: &[f32]) -> Self {
        let units = (x.len() / UNIT).next_multiple_of(4);
        let zeros = || vec![0.0; units];
        let mut row =
            Self { codes: vec![[0; UNIT]; units], scales: zeros(), half_sums: [zeros(), zeros()], sums: zeros() };
        round(x.as_chunks().0, &mut row);
        row
    }
}

vectorized! {
    fn round(x: &[[f32; UNIT]], row: &mut RoundedRow) {
        for (at, values) in x.iter().enumerate() {
            // Otherwise the compiler vectorises across units, and gathers their values one by one.
            let values = std::hint::black_box(values);
            // Compared as bits, a NaN is the largest, so it reaches the products through the scale.
            let largest = f32::from_bits(values.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())));
            let factor = if largest > 1e-30 { 127.0 / largest } else { 0.0 };
            let mut codes = [0; UNIT];
            for (code, value) in codes.iter_mut().zip(values) {
                *code = (value * factor + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
            }
            let scale = largest / 127.0;
            for (sums, half) in row.half_sums.iter_mut().zip(codes.as_chunks::<16>().0) {
                sums[at] = -scale * half.iter().fold(0, |sum: i32, code| sum.wrapping_add(*code)) as f32;
            }
            row.codes[at].iter_mut().zip(codes).for_each(|(byte, code)| *byte = code as i8);
            row.scales[at] = scale;
            row.sums[at] = row.half_sums[0][at] + row.half_sums[1][at];
        }
    }
}
