//! The sizes of vectors and tiles, and sums that need no vector loop.

/// Rows of weights, and of input, whose products are summed together.
pub const TILE_ROWS: usize = 3;
pub const TILE_TOKENS: usize = 4;

pub const LANES: usize = 8;
pub type Lanes = [f32; LANES];

#[inline(always)]
pub fn total(lanes: &Lanes) -> f32 {
    let half: [f32; 4] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 4]);
    (half[0] + half[2]) + (half[1] + half[3])
}

#[inline(always)]
pub fn scalar_dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
