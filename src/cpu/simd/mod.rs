//! The few operations that each instruction set provides, and the choice among the sets at run time.

#[cfg(target_arch = "aarch64")]
pub mod neon;
#[cfg(any(test, not(any(target_arch = "aarch64", target_feature = "simd128"))))]
pub mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_feature = "simd128")]
pub mod wasm;
#[cfg(target_arch = "x86_64")]
pub mod x86;

use super::buffers::zeroed;
use crate::format::blocks::{UNIT, half_at};
use bytemuck::Pod;

/// A float for each of four units.
pub type Four = [f32; 4];

/// Which weights a set multiplies as four bytes in a word. The others it takes as pairs of i16.
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "each target has only some of the sets")]
pub enum Quads {
    None,
    /// Codes from 0 to 31. The sums have 16 bits, which hold those of 16 such codes, or of 32 that are under 16.
    Small,
    Unsigned,
    Signed,
}

/// Only [`vectorized`] names an implementation, and only once it has found the processor to have those instructions.
pub trait Simd {
    /// Two registers or more, so that four sums of this width keep the multipliers busy.
    const LANES: usize;
    const HAS_FMA: bool;
    const QUADS: Quads;

    type Floats: Pod;
    /// 32 bits for each lane: two or four codes, or sums of their products.
    type Words: Pod;
    /// Whole numbers that add up to the dot product of each half of a unit.
    type UnitDots: Pod;

    /// False where the instructions for [`Self::QUADS`] turn out to be missing.
    #[inline(always)]
    fn has_quads() -> bool {
        true
    }

    fn splat(value: f32) -> Self::Floats;
    fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul_add(a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats;

    /// Adds to each lane the dot product of the codes with that lane's. Those of `x` are from -127 to 127.
    fn add_dots<const PAIRS: bool>(sums: Self::Words, codes: i32, x: Self::Words) -> Self::Words;
    fn to_floats<const PAIRS: bool>(sums: Self::Words) -> Self::Floats;

    /// The codes are signed bytes, and with `UNSIGNED` none is negative. No `x` is -128.
    fn unit_dots<const UNSIGNED: bool>(codes: [u8; UNIT], x: &[i8; UNIT]) -> Self::UnitDots;

    /// The dot products of the units' first halves, and of their second halves. They are exact.
    fn by_halves(units: [Self::UnitDots; 4]) -> [Four; 2];

    /// It rounds as [`Self::mul_add`] does.
    #[inline(always)]
    fn mul_add_four(a: Four, b: Four, mut sums: Four) -> Four {
        for at in 0..4 {
            sums[at] = if Self::HAS_FMA { a[at].mul_add(b[at], sums[at]) } else { a[at] * b[at] + sums[at] };
        }
        sums
    }

    /// The bytes are signed.
    #[inline(always)]
    fn four_of_bytes([a, b, c, d]: [u8; 4]) -> Four {
        [f32::from(a as i8), f32::from(b as i8), f32::from(c as i8), f32::from(d as i8)]
    }

    /// The f16 at the start of each block.
    #[inline(always)]
    fn four_of_halves([a, b, c, d]: [&[u8]; 4]) -> Four {
        [half_at(a, 0), half_at(b, 0), half_at(c, 0), half_at(d, 0)]
    }

    /// The f16 at `offset`.
    #[inline(always)]
    fn half_at(block: &[u8], offset: usize) -> f32 {
        half_at(block, offset)
    }

    /// A hint that this will be read soon. Any address will do.
    #[inline(always)]
    fn prefetch(_: *const u8) {}
}

/// Defines a function whose body is compiled for each instruction set, and that picks one at run time.
/// In the body, `S` is that set's [`Simd`]. Only what is inlined into the body is compiled with its instructions.
macro_rules! vectorized {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {
        $(#[$doc])*
        $visibility fn $name($($argument: $type),*) $(-> $result)? {
            use $crate::cpu::simd;

            #[inline(always)]
            #[allow(clippy::extra_unused_type_parameters)]
            fn body<S: simd::Simd>($($argument: $type),*) $(-> $result)? $body

            #[cfg(target_arch = "x86_64")]
            {
                #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512vl,avx512vnni")]
                fn with_avx512($($argument: $type),*) $(-> $result)? {
                    body::<simd::x86::Avx512>($($argument),*)
                }
                #[target_feature(enable = "avx2,fma,f16c")]
                fn with_avx2($($argument: $type),*) $(-> $result)? {
                    body::<simd::x86::Avx2>($($argument),*)
                }
                if simd::x86::has_avx512() {
                    // SAFETY: the features were detected just above.
                    return unsafe { with_avx512($($argument),*) };
                }
                if simd::x86::has_avx2() {
                    // SAFETY: the features were detected just above.
                    return unsafe { with_avx2($($argument),*) };
                }
            }
            #[cfg(target_arch = "aarch64")]
            if std::arch::is_aarch64_feature_detected!("dotprod") {
                #[target_feature(enable = "dotprod")]
                fn with_dot($($argument: $type),*) $(-> $result)? {
                    body::<simd::neon::Neon<true>>($($argument),*)
                }
                // SAFETY: the feature was detected just above.
                return unsafe { with_dot($($argument),*) };
            }
            body::<simd::Baseline>($($argument),*)
        }
    };
}

/// Adding it rounds a number to a whole one, which is then in the sum's low bits.
pub const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// Repeats the block for each value. The wasm build is optimised for size, and would unroll no loop.
macro_rules! unrolled {
    ($index:ident in [$($value:literal),*] $block:block) => {
        $({
            let $index: usize = $value;
            $block
        })*
    };
}

pub(super) use {unrolled, vectorized};

/// What every processor of the target has.
#[cfg(target_arch = "aarch64")]
pub type Baseline = neon::Neon<false>;
#[cfg(target_feature = "simd128")]
pub type Baseline = wasm::Simd128;
#[cfg(not(any(target_arch = "aarch64", target_feature = "simd128")))]
pub type Baseline = portable::Portable;

vectorized! {
    /// [`Simd::LANES`] of the set that this processor uses.
    pub fn lanes() -> usize {
        S::LANES
    }
}

/// Zeroed memory that can be read as any set's vectors.
#[derive(Clone, Default)]
pub struct Aligned {
    lines: Vec<CacheLine>,
    words: usize,
}

#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u32; 16]);

impl Aligned {
    /// A word is 32 bits.
    pub fn new(words: usize) -> Self {
        Self { lines: zeroed(words.div_ceil(16)), words }
    }

    #[inline(always)]
    pub fn view<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&bytemuck::cast_slice::<_, u32>(&self.lines)[..self.words])
    }

    #[inline(always)]
    pub fn view_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u32>(&mut self.lines)[..self.words])
    }
}
