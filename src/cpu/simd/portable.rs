//! Plain arrays, for a processor with none of the other sets.

use super::{Four, Quads, Simd};
use crate::format::blocks::UNIT;
use bytemuck::cast;
use std::array::from_fn;

/// Tests give it the width and the unsigned quads of AVX-512, which their machine may lack.
pub struct Portable<const LANES: usize = 8, const HAS_QUADS: bool = false>;

impl<const LANES: usize, const HAS_QUADS: bool> Simd for Portable<LANES, HAS_QUADS>
where
    [f32; LANES]: bytemuck::Pod,
    [i32; LANES]: bytemuck::Pod,
{
    const LANES: usize = LANES;
    const HAS_FMA: bool = false;
    const QUADS: Quads = if HAS_QUADS { Quads::Unsigned } else { Quads::None };

    type Floats = [f32; LANES];
    type Words = [i32; LANES];
    type UnitDots = [i32; 2];

    #[inline(always)]
    fn splat(value: f32) -> Self::Floats {
        [value; LANES]
    }

    #[inline(always)]
    fn mul(a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn mul_add(a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane] + sum[lane])
    }

    #[inline(always)]
    fn add_dots<const PAIRS: bool>(sums: Self::Words, codes: i32, x: Self::Words) -> Self::Words {
        let dot = |x: i32| match PAIRS {
            true => dot_of(cast::<_, [i16; 2]>(codes), cast::<_, [i16; 2]>(x)),
            false => dot_of(cast::<_, [u8; 4]>(codes), cast::<_, [i8; 4]>(x)),
        };
        from_fn(|lane| sums[lane] + dot(x[lane]))
    }

    #[inline(always)]
    fn to_floats<const PAIRS: bool>(sums: Self::Words) -> Self::Floats {
        sums.map(|sum| sum as f32)
    }

    fn unit_dots<const UNSIGNED: bool>(codes: [u8; UNIT], x: &[i8; UNIT]) -> [i32; 2] {
        let [codes, x]: [[[i8; 16]; 2]; 2] = [cast(codes), cast(*x)];
        from_fn(|half| dot_of(codes[half], x[half]))
    }

    fn by_halves(units: [[i32; 2]; 4]) -> [Four; 2] {
        from_fn(|half| units.map(|unit| unit[half] as f32))
    }
}

#[inline(always)]
fn dot_of<const N: usize>(a: [impl Into<i32>; N], b: [impl Into<i32>; N]) -> i32 {
    a.into_iter().zip(b).map(|(a, b)| a.into() * b.into()).sum()
}
