//! A row of activations in 8 bits, with a scale for each unit.

use crate::cpu::math::ROUNDER;
use crate::cpu::simd::vectorized;
use crate::format::blocks::UNIT;

pub struct RoundedRow {
    /// From -127 to 127.
    pub codes: Vec<[i8; UNIT]>,
    pub scales: Vec<f32>,
    /// Of the rounded values in each half of a unit. The weights' offsets multiply these.
    pub sums: Vec<[f32; 2]>,
    /// The same for each whole unit.
    pub totals: Vec<f32>,
    /// Each scale twice.
    pub half_scales: Vec<f32>,
}

impl RoundedRow {
    pub fn new(x: &[f32]) -> Self {
        let units = x.len() / UNIT;
        let mut row = Self {
            codes: vec![[0; UNIT]; units],
            scales: vec![0.0; units],
            sums: vec![[0.0; 2]; units],
            totals: vec![0.0; units],
            half_scales: vec![0.0; 2 * units],
        };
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
            for (sum, half) in row.sums[at].iter_mut().zip(codes.as_chunks::<16>().0) {
                *sum = scale * half.iter().fold(0, |sum: i32, code| sum.wrapping_add(*code)) as f32;
            }
            row.codes[at].iter_mut().zip(codes).for_each(|(byte, code)| *byte = code as i8);
            row.scales[at] = scale;
            row.totals[at] = row.sums[at][0] + row.sums[at][1];
            row.half_scales[2 * at..][..2].fill(scale);
        }
    }
}
