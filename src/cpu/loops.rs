//! The innermost loops, written so that the compiler vectorises them.

use super::lanes::{LANES, Lanes, TILE_ROWS, TILE_TOKENS, scalar_dot, total};

#[inline(always)]
fn mul_add<const FMA: bool>(a: f32, b: f32, sum: f32) -> f32 {
    if FMA { a.mul_add(b, sum) } else { a * b + sum }
}

#[inline(always)]
fn add_products<const FMA: bool, const N: usize>(sums: &mut [f32; N], a: &[f32; N], b: &[f32; N]) {
    for lane in 0..N {
        sums[lane] = mul_add::<FMA>(a[lane], b[lane], sums[lane]);
    }
}

#[inline(always)]
pub fn accumulate<const FMA: bool>(sums: &mut [f32; 32], a: &[f32; 32], b: &[f32; 32]) {
    add_products::<FMA, 32>(sums, a, b);
}

/// `sums ← kept · sums + factor · values`.
#[inline(always)]
pub fn blend<const FMA: bool>(sums: &mut [f32], kept: f32, factor: f32, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum = mul_add::<FMA>(factor, *value, kept * *sum));
}

/// Twelve vectors of sums and their operands just fit AVX2's registers.
#[inline(always)]
pub fn tile_products<const FMA: bool>(weights: &[f32], x: &[f32], columns: usize) -> [[f32; TILE_TOKENS]; TILE_ROWS] {
    let steps = columns / LANES;
    let weights: [(&[Lanes], _); TILE_ROWS] = std::array::from_fn(|i| weights[i * columns..][..columns].as_chunks());
    let x: [(&[Lanes], _); TILE_TOKENS] = std::array::from_fn(|i| x[i * columns..][..columns].as_chunks());
    let mut sums = [[[0.0; LANES]; TILE_TOKENS]; TILE_ROWS];
    for step in 0..steps {
        for token in 0..TILE_TOKENS {
            for row in 0..TILE_ROWS {
                add_products::<FMA, LANES>(&mut sums[row][token], &weights[row].0[step], &x[token].0[step]);
            }
        }
    }
    let mut products = [[0.0; TILE_TOKENS]; TILE_ROWS];
    for row in 0..TILE_ROWS {
        for token in 0..TILE_TOKENS {
            products[row][token] = total(&sums[row][token]) + scalar_dot(weights[row].1, x[token].1);
        }
    }
    products
}
