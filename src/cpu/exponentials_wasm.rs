//! `exponentials.rs` in wasm SIMD.

use super::math::{ERFC_FIT, LN_2};
use super::simd::{ROUNDER, Simd, unrolled, wasm};
use bytemuck::cast;
use std::arch::wasm32::*;
use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

#[inline(always)]
fn mul_add<const FUSED: bool>(a: v128, b: v128, sum: f32) -> v128 {
    if FUSED { wasm::mul_add(a, b, f32x4_splat(sum)) } else { f32x4_add(f32x4_mul(a, b), f32x4_splat(sum)) }
}

/// Unless it is fused, the results are those of `math::exp` in every bit.
#[inline(always)]
fn exp<const FUSED: bool>(x: v128) -> v128 {
    let shifted = mul_add::<FUSED>(x, f32x4_splat(LOG2_E), ROUNDER);
    let exponent = f32x4_sub(shifted, f32x4_splat(ROUNDER));
    let rest = f32x4_sub(x, f32x4_mul(exponent, f32x4_splat(LN_2[0])));
    let rest = f32x4_sub(rest, f32x4_mul(exponent, f32x4_splat(LN_2[1])));
    let mut series = f32x4_splat(1.0 / 5040.0);
    unrolled!(factorial in [720, 120, 24, 6, 2, 1, 1] {
        series = mul_add::<FUSED>(series, rest, 1.0 / factorial as f32);
    });
    let result = f32x4_mul(series, i32x4_shl(i32x4_add(shifted, i32x4_splat(127)), 23));
    let result = v128_andnot(result, f32x4_lt(x, f32x4_splat(-87.0)));
    v128_bitselect(f32x4_splat(f32::INFINITY), result, f32x4_gt(x, f32x4_splat(88.0)))
}

#[allow(clippy::extra_unused_type_parameters)]
pub fn exact_gelu<S: Simd>(values: &mut [f32]) {
    let (quads, rest) = values.as_chunks_mut::<4>();
    gelu_of_quads(quads);
    // The last values take the same instructions, so that no result depends on its place in the step.
    let mut padded = [[0.0; 4]];
    padded[0][..rest.len()].copy_from_slice(rest);
    gelu_of_quads(&mut padded);
    rest.copy_from_slice(&padded[0][..rest.len()]);
}

fn gelu_of_quads(quads: &mut [[f32; 4]]) {
    // V8 loads a number in one instruction, and builds a constant vector in four.
    let fit = std::hint::black_box(&ERFC_FIT);
    let one = f32x4_splat(1.0);
    for quad in quads {
        let x: v128 = cast(*quad);
        let size = f32x4_mul(f32x4_abs(x), f32x4_splat(FRAC_1_SQRT_2));
        let t = f32x4_div(one, mul_add::<true>(size, f32x4_splat(0.5), 1.0));
        let mut series = f32x4_splat(fit[0]);
        unrolled!(term in [1, 2, 3, 4, 5, 6, 7, 8, 9] {
            series = mul_add::<true>(series, t, fit[term]);
        });
        let tail = f32x4_mul(f32x4_mul(f32x4_splat(0.5), t), exp::<true>(f32x4_sub(series, f32x4_mul(size, size))));
        *quad = cast(f32x4_mul(x, v128_bitselect(tail, f32x4_sub(one, tail), f32x4_lt(x, f32x4_splat(0.0)))));
    }
}

pub fn weigh<S: Simd>(scores: &mut [f32], highest: &mut [f32], totals: &mut [f32]) {
    let scores = scores.as_chunks_mut::<4>().0;
    let quads = highest.as_chunks_mut::<4>().0.iter_mut().zip(totals.as_chunks_mut::<4>().0);
    for (quad, (highest, totals)) in quads.enumerate() {
        let places = (quad..scores.len()).step_by(S::LANES / 4);
        let mut most: v128 = cast(*highest);
        for place in places.clone() {
            most = f32x4_pmax(most, cast(scores[place]));
        }
        let mut total: v128 = cast(*totals);
        for place in places {
            let weights = exp::<false>(f32x4_sub(cast(scores[place]), most));
            scores[place] = cast(weights);
            total = f32x4_add(total, weights);
        }
        (*highest, *totals) = (cast(most), cast(total));
    }
}
